"""How often differences, guardrails and `side_effect` are wrong, on seeded simulated traffic.

    python -m benchmarks.metrics [coverage] [guardrails] [width] [--runs N] [--jobs N] [--peer-python PYTHON]

Every run is looked at after each 250 decisions. `width` needs a Python that has GrowthBook's gbstats.
Exits with 1 if a target is missed.

`coverage` plays five policies under drift, delays, returning customers and heavy amounts. A miss, a false
`side_effect` and withholding an arm that is exactly at its limit should each come in at most 5% of runs. With
`maxWorse` 0.5 in an even split, an arm with 3% of unsubscribes against 1% should be withheld within 5,000 of
its decisions in 90% of runs.

`width` compares mean widths in an even split, on the same sums, with gbstats' default tuning. Attributes are
not used to narrow the interval. After 1,000 decisions at 1%, each arm has only about five successes. The
allowance for slow rewards was adjusted on the two conditions with a delay, so they do not test it
independently.
"""

import argparse
import json
import subprocess
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.traffic import Look, Run, Scenario, simulate
from models_app.core.arms import ArmStats, Floats
from models_app.core.clock import SECOND
from models_app.core.evidence.cells import Cells
from models_app.core.evidence.fitting import Prepared
from models_app.core.evidence.periods import Circumstances, PeriodCells
from models_app.core.evidence.trials import Records
from models_app.core.inference.comparing import Measured
from models_app.core.inference.findings.harms import side_effect, unguarded_harms
from models_app.core.inference.guardrails import find_breaches
from models_app.core.inference.periods.metrics import Metrics, MetricSums
from models_app.core.inference.periods.pairs import LEAD, WEIGHT, Pairs
from models_app.core.inference.periods.sides import BUCKETS
from models_app.core.inference.standing import Standing
from models_app.core.metrics import Metric
from models_app.core.settings import Settings
from models_app.health.metrics import metric_health

EVERY, CHUNK = 250, 50
POLICIES = ("fixed_split", "find_best", "auto", "epsilon_greedy", "thompson_bandit")
BASE = Scenario(rates=(0.05, 0.07), decisions=10_000)
CONDITIONS = {
    "steady": BASE,
    "abrupt drift": replace(BASE, drift="abrupt"),
    "slow rewards": replace(BASE, rates=(0.05, 0.15), delay=2000),
    "very slow rewards": replace(BASE, rates=(0.3, 0.1), delay=8000),
    "returning customers": replace(BASE, regulars=500),
    "heavy amounts": replace(BASE, revenue=True),
}


def summed(run: Run, values: Callable[[Look, int], Floats]) -> Iterator[tuple[Look, MetricSums]]:
    """At each look, the sums of a metric, whose `values` are asked for by period."""
    done, total = 0, MetricSums.empty()
    for look in run.looks(EVERY):
        keys, parts = look.standing.keys, []
        for period in look.periods[done:]:
            d, customer = look.decisions(period), run.customer[period * look.size : look.now][: look.size]
            d = d.measuring(values(look, period), d.known, among=d.known)
            parts.append(MetricSums.of(d, Pairs.of(d, keys), np.where(customer < 0, -1, customer % BUCKETS)))
        if (final := look.final - done) > 0:
            done, total, parts = (
                look.final,
                MetricSums.total([total, *parts[:final]], keys, keys),
                parts[final:],
            )
        yield look, MetricSums.total([total, *parts], keys, keys)


def rewards(look: Look, period: int) -> Floats:
    return look.run.seen(period * look.size, min((period + 1) * look.size, look.now), look.now)[1]


def from_array(values: Floats) -> Callable[[Look, int], Floats]:
    return lambda look, period: values[period * look.size : look.now][: look.size]


def standing_of(look: Look, cells: dict[int, Cells] | None = None) -> Standing:
    """The first arm is the baseline. With `cells`, which it adds to, it knows of rewards still on the way."""
    standing = replace(look.standing, baseline=0)
    if cells is not None:
        for period in look.periods[max(look.final - 1, 0) :]:
            d = look.decisions(period)
            paid_at = np.where(d.reward > 0, from_array(look.run.reported_at)(look, period) * SECOND, 0)
            more = Circumstances([1] * len(paid_at), [0] * len(paid_at), [None] * len(paid_at), paid_at)
            cells[period] = Cells.from_bytes(PeriodCells.of(d, more, ()).plain)
        keys, joined = standing.keys, Cells.joined(list(cells.values()))
        opening = ArmStats(*np.zeros((2, len(keys))))
        fit = Prepared(Records(keys, joined, opening, continuous=standing.continuous))
        if fit.needs_fit:
            arrived = fit.delays.surely_arrived(
                fit.pending, fit.counted[0], fit.signal.item() * len(keys), look.now
            )
            vars(standing)["arrived"] = lambda since: arrived[:-1]
    return standing


def intervals(run: Run, *, with_delays: bool) -> Iterator[tuple[Look, MetricSums, tuple[float, float]]]:
    metric, cells = (
        Metric.automatic("amount" if run.scenario.revenue else "rate", "click"),
        dict[int, Cells](),
    )
    for look, sums in summed(run, rewards):
        standing = standing_of(look, cells if with_delays else None)
        health = metric_health(standing, run.scenario.settings, Measured(metric, sums), 0)
        if difference := health.arms["arm1"].difference:
            yield look, sums, difference.interval


def ever_misses(run: Run) -> bool:
    """The truth is the gap in mean rewards, once all have come, at the times that the two were compared."""
    truths = {}
    if run.scenario.drift != "steady":
        for look, sums in summed(run, from_array(run.expected)):
            truths[look.now] = -sums.pairs.sums[LEAD, 0, 1] / max(sums.pairs.sums[WEIGHT, 0, 1], 1e-9)
    steady = (run.scenario.rates[1] - run.scenario.rates[0]) * (50 if run.scenario.revenue else 1)
    found = intervals(run, with_delays=run.scenario.delay > 0)  # slow to work out, and it only ever widens
    return any(not low <= truths.get(look.now, steady) <= high for look, _, (low, high) in found)


def harms(run: Run, rates: tuple[float, ...], salt: int) -> Iterator[tuple[Look, MetricSums]]:
    """A second outcome, which each arm brings at its rate, and which drifts as the reward does."""
    level = run.expected / np.array(run.scenario.rates)[run.arm]
    rng = np.random.default_rng([salt, *np.flatnonzero(run.reward)[:9].tolist()])
    return summed(run, from_array(1.0 * (rng.random(len(level)) < level * np.array(rates)[run.arm])))


def is_withheld(run: Run, *, rates: tuple[float, ...]) -> bool:
    metric = Metric.of("unsubscribe", {"guardrail": {"maxWorse": 0.5}})
    return any(
        breach.is_clear
        for look, sums in harms(run, rates, 0)
        for breach in find_breaches(
            standing_of(look), [metric], Metrics({metric.key: sums}), look.standing.active
        )
    )


def has_side_effect(run: Run) -> bool:
    """Three kinds of harm are the same for all arms."""
    metrics = [Metric.automatic("rate", name) for name in ("unsubscribe", "complaint", "refund")]
    each = (harms(run, (rate,) * 3, salt) for salt, rate in enumerate((0.01, 0.002, 0.02)))
    for found in zip(*each, strict=True):
        standing, measured = (
            standing_of(found[0][0]),
            list(map(Measured, metrics, (sums for _, sums in found))),
        )
        worse = unguarded_harms(standing, Settings(), measured)
        if any(side_effect(standing, Settings(), worse, standing.means == standing.means.max())):
            return True
    return False


def _count(check: Callable[[Run], bool], scenario: Scenario, seed: int) -> int:
    return sum(map(check, simulate(scenario, CHUNK, seed, propensities=False)))


def width_ratios(scenario: Scenario, runs: int, peer_python: str) -> Floats:
    """Our width over gbstats's on the same sums, by run, after 1,000, 10,000 and all of the decisions."""
    found = [
        (high - low, sums.totals.rows[:3].T.tolist())
        for seed in range(runs // CHUNK)
        for run in simulate(scenario, CHUNK, seed, propensities=False)
        for look, sums, (low, high) in intervals(run, with_delays=True)
        if look.now in (1000, 10_000, scenario.decisions)
    ]
    command = [peer_python, str(Path(__file__).parent / "rivals" / "gbstats_widths.py")]
    sent = json.dumps([sums for _, sums in found])
    theirs = json.loads(
        subprocess.run(command, input=sent, capture_output=True, text=True, check=True).stdout
    )
    return (np.array([width for width, _ in found]) / theirs).reshape(runs, 3)


THREE = replace(BASE, rates=(0.04, 0.05, 0.06))
#: Each row's check, its scenario, and the least and the most of the runs in which the check may hold.
GUARDRAILS: dict[str, tuple[Callable[[Run], bool], Scenario, float, float]] = {
    "3% against 1%, withheld within 5,000 of its decisions": (
        partial(is_withheld, rates=(0.01, 0.03)), replace(BASE, policy="fixed_split"), 0.9, 1,
    ),
    **{
        f"{policy}, {drift}: either of two arms at the very edge withheld": (
            partial(is_withheld, rates=(0.01, 0.015, 0.015)),
            replace(THREE, policy=policy, drift=drift), 0, 0.05,
        )
        for policy, drift in (("fixed_split", "steady"), ("auto", "abrupt"))
    },
    **{
        f"{policy}: false side_effect": (has_side_effect, replace(THREE, policy=policy), 0, 0.05)
        for policy in ("fixed_split", "auto")
    },
}  # fmt: skip
SPLIT = replace(BASE, policy="fixed_split", decisions=20_000)
WIDTHS = {
    "1% and 1.2%": replace(SPLIT, rates=(0.01, 0.012)),
    "5% and 7%": SPLIT,
    "30% and 65%": replace(SPLIT, rates=(0.3, 0.65)),
    "heavy amounts": replace(SPLIT, revenue=True),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["coverage", "guardrails"])
    parser.add_argument("--runs", type=int, default=200, help=f"a multiple of {CHUNK}")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--peer-python")
    options, met = parser.parse_args(), []
    with ProcessPoolExecutor(options.jobs) as pool:

        def cell(check: Callable[[Run], bool], scenario: Scenario, least: float, most: float) -> str:
            share = (
                sum(pool.map(partial(_count, check, scenario), range(options.runs // CHUNK))) / options.runs
            )
            met.append(least <= share <= most)
            return f"{share:.1%}" + " MISSED" * (not met[-1])

        if "coverage" in options.tables:
            print(f"| The interval ever misses | {' | '.join(POLICIES)} |\n|---|{'---|' * len(POLICIES)}")
            for label, scenario in CONDITIONS.items():
                cells = (cell(ever_misses, replace(scenario, policy=each), 0, 0.05) for each in POLICIES)
                print(f"| {label} | {' | '.join(cells)} |", flush=True)
        for label, row in GUARDRAILS.items() if "guardrails" in options.tables else ():
            print(f"| {label} | {cell(*row)} |", flush=True)
        if "width" in options.tables:
            measure = partial(width_ratios, runs=options.runs, peer_python=options.peer_python)
            for label, ratios in zip(WIDTHS, pool.map(measure, WIDTHS.values()), strict=True):
                met.append(ratios.mean(axis=0).max() <= 1.1)
                cells = (f"{mean:.2f}×" for mean in ratios.mean(axis=0))
                print(f"| {label} | {' | '.join(cells)} |" + " MISSED" * (not met[-1]), flush=True)
    return 0 if all(met) else 1


if __name__ == "__main__":
    raise SystemExit(main())
