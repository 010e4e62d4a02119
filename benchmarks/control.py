"""How often a control group's interval ever misses the truth, and how soon it excludes zero.

python -m benchmarks.control [--runs 300] [--decisions 100000]

The traffic is simulated. `auto` chooses among four arms, of which the first is the control. Each run is
looked at after every 400 decisions. The truth at a look is what the bandit's decisions so far were expected
to earn, less what the control was expected to earn from the same visitors at the same times.

`auto` reads plain counts here. Customers differ in how often they come (log-normal, σ 1.5) and in their own
rate (σ 0.8). The textbook interval, printed for contrast, takes decisions as independent and is meant for one
look.
"""

import argparse
from dataclasses import dataclass

import numpy as np

from models_app.core import ArmStats
from models_app.core.inference.control import compare_weighted
from models_app.core.inference.intervals import Z95
from models_app.core.inference.periods.sides import BUCKETS, Sides
from models_app.core.policies.auto import Auto
from models_app.core.policies.base import pick

LOOK = 400
BETTER, EQUAL, WORSE = (1, 0.9, 1.1, 1.3), (1, 1, 1, 1), (1, 0.7, 0.7, 0.7)


@dataclass(frozen=True)
class Scenario:
    arms: tuple[float, ...] = BETTER  # against a rate of 5%
    drift: bool = False  # all rates swing ±60% and fall to a third, and half-way the arms change places
    customers: int = 0  # who come back, a few of them very often, and whose own rates differ. 0 is anonymous.
    order_spread: float = 0  # σ of a log-normal order. 0 is a click.
    share: float = 0.1
    exploration: float = 0.01


SCENARIOS = {
    "equal arms": Scenario(EQUAL),
    "clicks": Scenario(),
    "clicks, half held out": Scenario(share=0.5),
    "clicks, 1% held out": Scenario(share=0.01),
    "the bandit is behind": Scenario(WORSE, exploration=1),
    "drift": Scenario(drift=True),
    "20,000 customers": Scenario(customers=20_000),
    "500 customers": Scenario(customers=500),
    "revenue, σ 1": Scenario(order_spread=1),
    "revenue, σ 2": Scenario(order_spread=2),
    "all three, equal arms": Scenario(EQUAL, drift=True, customers=20_000, order_spread=1.5),
    "all three": Scenario(drift=True, customers=20_000, order_spread=1.5),
}


@dataclass(frozen=True)
class Run:
    missed: bool
    naive_missed: bool  # by the textbook interval, which takes decisions as independent and one look
    clear_at: float  # the decisions by which it first excluded zero


def play(scenario: Scenario, decisions: int, seed: int) -> Run:
    rng, looks = np.random.default_rng(seed), decisions // LOOK
    people = scenario.customers or decisions
    customer = np.arange(decisions)
    keenness, spending = np.ones(people), np.ones(people)
    if scenario.customers:
        visits = rng.lognormal(0, 1.5, people)
        customer = rng.choice(people, decisions, p=visits / visits.sum())
        keenness = rng.lognormal(-0.32, 0.8, people)
        spending = rng.lognormal(-0.125, 0.5, people) if scenario.order_spread else spending
    held_out, bucket = rng.random(people) < scenario.share, rng.integers(BUCKETS, size=people)

    policy, arms = Auto(min_epsilon=scenario.exploration), len(scenario.arms)
    counts, sides, moments = np.zeros((2, arms)), Sides.total([], 0), np.zeros((2, 3))
    gained, missed, naive_missed, clear_at = 0.0, False, False, np.inf
    for look, who in enumerate(customer[: looks * LOOK].reshape(looks, LOOK)):
        rates, held = _rates(scenario, look / looks), held_out[who]
        arm = np.where(held, 0, pick(policy.probabilities(ArmStats(*counts)), rng.random(LOOK)))
        chance, control_chance = (np.minimum(rates[each] * keenness[who], 1) for each in (arm, 0))
        success, spread = rng.random(LOOK) < chance, scenario.order_spread
        reward = success * spending[who] * rng.lognormal(-(spread**2) / 2, spread, LOOK)
        counts += np.bincount(arm, minlength=arms), np.bincount(arm, success, arms)
        gained += (chance - control_chance) @ spending[who]
        sides = Sides.total([sides, Sides.of(0, held, bucket[who], reward)], 0)
        moments += np.array([np.bincount(held, reward**power, 2) for power in range(3)]).T
        comparison = compare_weighted([(1.0, sides)])
        if lift := comparison.lift:
            truth, (size, total, squares) = gained / comparison.bandit_decisions, moments.T
            missed |= not lift.low <= truth <= lift.high
            naive_missed |= (
                abs(lift.value - truth) > Z95 * ((squares - total**2 / size) / size**2).sum() ** 0.5
            )
            if not lift.low <= 0 <= lift.high:
                clear_at = min(clear_at, (look + 1) * LOOK)
    return Run(missed, bool(naive_missed), clear_at)


def _rates(scenario: Scenario, progress: float) -> np.ndarray:
    rates = 0.05 * np.array(scenario.arms)
    if not scenario.drift:
        return rates
    level = 1.7 * 3**-progress * (1 + 0.6 * np.sin(2 * np.pi * 14 * progress))
    return level * (rates if progress < 0.5 else rates[[0, 3, 1, 2]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--decisions", type=int, default=100_000)
    parser.add_argument("--only", default="", help="a part of the scenarios' names")
    options = parser.parse_args()
    print("| Scenario | Ever missed | Textbook interval | Excluded zero | Half of the runs by |")
    print("|---|---|---|---|---|")
    for name in filter(lambda name: options.only in name, SCENARIOS):
        runs = [play(SCENARIOS[name], options.decisions, seed) for seed in range(options.runs)]
        shares = np.mean([(run.missed, run.naive_missed, run.clear_at < np.inf) for run in runs], axis=0)
        median = np.median([run.clear_at for run in runs])
        cells = [name, *(f"{share:.1%}" for share in shares), f"{median:,.0f}" if median < np.inf else "–"]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
