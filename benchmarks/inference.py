"""How often the verdict, the lift and the findings are wrong, on seeded simulated traffic.

    python -m benchmarks.inference [false-winners] [winners] [lift] [warnings] [--jobs N]

Exits with 1 if a target is missed.

A policy learns every 25 decisions, and `auto` reads plain counts. The conditions are:

- falling, rising: every rate moves steadily between 2 and 0.4 times its value.
- abrupt: every rate jumps between those, seven times in a run.
- delayed: successes come up to 1,000 decisions late, and silence counts after 200.
- changing eligibility: each arm is eligible 60% of the time, and customers who may see the first arm convert
  a fifth as often.
- revenue: a success is worth a log-normal amount with σ = 1.5.
"""

import argparse
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from statistics import median

from benchmarks.traffic import Scenario, first_winners, lift_coverage, simulate, warnings

POLICIES = {
    "ε-greedy": ("epsilon_greedy", {}),
    "Thompson": ("thompson_bandit", {}),
    "auto": ("auto", {}),
    "even split": ("epsilon_greedy", {"epsilon": 1, "decayRate": 0}),
}
CLOSE = (0.04, 0.05, 0.06)
CHUNK = 100  # runs that are held in memory at once

Cell = tuple[str, bool]


def with_revenue(rows: dict[str, Scenario]) -> dict[str, Scenario]:
    return rows | {f"{name}, revenue": replace(scenario, revenue=True) for name, scenario in rows.items()}


def conditions(base: Scenario) -> dict[str, Scenario]:
    return {
        "steady": base,
        "falling": replace(base, drift="falling"),
        "rising": replace(base, drift="rising"),
        "abrupt": replace(base, drift="abrupt"),
        "delayed": replace(base, delay=1000, wait=200),
        "changing eligibility": replace(base, segments=True),
    }


def false_winners(scenario: Scenario) -> Cell:
    """200 runs, looked at every 250 decisions. The best arms are equal, so any winner is false."""
    named = [win for seed in range(2) for win in first_winners(scenario, CHUNK, seed)]
    share = sum(win is not None for win in named) / len(named)
    return f"{share:.1%}", share <= 0.05


def intervals_apart(scenario: Scenario) -> Cell:
    """False winners by the textbook rule of separate intervals, to show that these runs can mislead."""
    named = 0
    for run in simulate(scenario, CHUNK, 0, propensities=False):
        ends = (look.standing.intervals() for look in run.looks(250))
        named += any(low.max() > high.min() for low, high in ends)
    return f"{named / CHUNK:.0%}", True


def winners(scenario: Scenario) -> Cell:
    """100 runs: how many name the best arm, and the median number of decisions that takes."""
    named = first_winners(scenario, CHUNK, 0, every=100)
    best = f"arm{scenario.rates.index(max(scenario.rates))}"
    right = [win[1] for win in named if win and win[0] == best]
    wrong = sum(win is not None for win in named) - len(right)
    after = f" after {median(right):,.0f}" if right else ""
    return f"{len(right)}%{after}" + (f", {wrong}% wrong" if wrong else ""), wrong <= 5


def coverage(scenario: Scenario) -> Cell:
    """How often the lift's interval holds the true lift, in 1,000 runs."""
    share = sum(lift_coverage(scenario, CHUNK, seed) for seed in range(10)) / 10
    return f"{share:.1%}", share >= 0.9


def false_warnings(scenario: Scenario) -> Cell:
    """How often a healthy model gets a warning, in 50 runs that are looked at every 500 decisions."""
    looks = warnings(scenario, 50, 0)
    share = sum(map(bool, looks)) / len(looks)
    codes = ", ".join(Counter(code for look in looks for code in look))
    return f"{share:.1%}" + (f" ({codes})" if codes else ""), share < 0.05


EQUAL = with_revenue(conditions(Scenario())) | {
    "long wait, falling": Scenario(drift="falling", delay=1000, wait=1000),
    "rate 0.4, abrupt": Scenario(rates=(0.4, 0.4), drift="abrupt"),
    "five arms, changing eligibility": Scenario(rates=(0.2,) * 5, segments=True),
    "two best of 50 arms": Scenario(rates=(0.4, 0.4, *[0.02] * 48), decisions=10_000),
}
HEALTHY = Scenario(rates=CLOSE, decisions=30_000)
TABLES: dict[str, tuple[Callable[[Scenario], Cell], dict[str, Scenario]]] = {
    "false-winners": (false_winners, EQUAL),
    "intervals-apart": (intervals_apart, {name: EQUAL[name] for name in ("steady", "falling", "rising")}),
    "winners": (
        winners,
        {
            "0.30, 0.65, 0.18": Scenario(rates=(0.3, 0.65, 0.18)),
            "0.30, 0.65, 0.18, revenue": Scenario(rates=(0.3, 0.65, 0.18), revenue=True, decisions=50_000),
            "0.04, 0.05, 0.06": Scenario(rates=CLOSE, decisions=50_000),
        },
    ),
    "lift": (
        coverage,
        with_revenue(conditions(Scenario(rates=CLOSE, decisions=3_000)))
        | {
            "0.30, 0.65, 0.18": Scenario(rates=(0.3, 0.65, 0.18), decisions=3_000),
            "long wait": Scenario(rates=CLOSE, decisions=3_000, wait=2_500),
            "0.95, 0.50, 0.10": Scenario(rates=(0.95, 0.5, 0.1), decisions=3_000),
            "ten equal arms": Scenario(rates=(0.05,) * 10, decisions=3_000),
        },
    ),
    "warnings": (
        false_warnings,
        with_revenue({"0.04, 0.05, 0.06": HEALTHY, "delayed": replace(HEALTHY, delay=1000, wait=200)})
        | {
            "0.30, 0.65, 0.18": replace(HEALTHY, rates=(0.3, 0.65, 0.18)),
            "changing eligibility": replace(HEALTHY, segments=True, decisions=10_000),
            "ten equal arms": replace(HEALTHY, rates=(0.05,) * 10),
        },
    ),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(TABLES), help=", ".join(TABLES))
    parser.add_argument("--jobs", type=int, default=2)
    arguments, met = parser.parse_args(), True
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for table in arguments.tables:
            measure, rows = TABLES[table]
            # An even split rightly draws the epsilon_high warning.
            names = [name for name in POLICIES if (table, name) != ("warnings", "even split")]
            print(f"\n| {table} | {' | '.join(names)} |\n|---|{'---|' * len(names)}")
            for label, scenario in rows.items():
                each = [
                    replace(scenario, policy=POLICIES[name][0], config=POLICIES[name][1]) for name in names
                ]
                cells = list(pool.map(measure, each))
                met &= all(passed for _, passed in cells)
                shown = [text if passed else f"{text} MISSED" for text, passed in cells]
                print(f"| {label} | {' | '.join(shown)} |", flush=True)
    return 0 if met else 1


if __name__ == "__main__":
    raise SystemExit(main())
