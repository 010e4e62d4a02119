"""How soon `find_best` names a winner, how often it names a false one, and how right `kaireon plan` is.

    python -m benchmarks.experiments [winners] [false-winners] [plan] [--runs N] [--seed S]

Exits with 1 if a target is missed.

A policy learns every 25 decisions of the first 5,000, and every 250 after. `find_best` and `auto` act on the
latest fit and the counts since. They are fitted after each period, or each 1% of the run if that is longer.
The verdict's sums come from each period's counts, whereas the service also splits a period in which the
shares jump. Outcomes come at once, and no customer comes back. The weights of `find_best` were chosen on nine
other sets of 3 to 20 rates.

In `plan`, both sides are simulations, so some of each error is chance. With many offers, the plan plays fewer
runs, down to six. It is tried for five policies on five inputs that it was not tuned to, and should be within
20%. It only approximates Thompson and `auto`.
"""

import argparse
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from benchmarks.traffic import BATCH, DRIFTS
from models_app.core import ArmStats, Policy, make_policy
from models_app.core.arms import Floats, Indices
from models_app.core.evidence.belief import Belief
from models_app.core.evidence.quick_fit import fit_counts
from models_app.core.evidence.scale import Scale
from models_app.core.inference.difference import boundary
from models_app.core.inference.periods.decisions import arm_keys, period_size
from models_app.core.inference.periods.pairs import (
    LEAD,
    POOLED_VARIANCE,
    WEIGHT,
    Pairs,
    contender_count,
    head_to_head,
)
from models_app.core.inference.standing import Standing
from models_app.core.inference.verdict import judge
from models_app.core.policies import POLICIES
from models_app.core.simulation.planning import plan

LOOK, LENGTH = 250, 50_000
#: A policy learns after each `BATCH` of this many decisions, and later at each look.
EARLY = 5_000
#: A fit comes after each period, or when the test has grown by this factor if that is later.
FIT_GROWTH = 1.01
#: Rates, and the share of runs in which `find_best` must name the best.
WINNERS = {
    (0.04, 0.05, 0.06): 0.9,
    (0.06, 0.05, 0.045, 0.04, 0.04, 0.035, 0.03, 0.03): 0.75,
}
EQUAL = ((0.05,) * 2, (0.05,) * 3, (0.05, 0.05, 0.03, 0.03), (0.05,) * 8, (0.4,) * 2)
#: Rate, lift and offers.
PLANS = ((0.03, 0.5, 2), (0.12, 0.3, 3), (0.2, 0.4, 5), (0.5, 0.2, 4), (0.1, 0.8, 10))

Row = tuple[list[str], bool]


class Tests:
    """Runs of one test, side by side. A run leaves when it has a winner."""

    def __init__(self, policy: Policy, arms: int, runs: int) -> None:
        self.policy, self.arms, self.running = policy, arms, np.arange(runs)
        #: Pulls and successes, by run and arm: in all, when last fitted, and at the end of each period.
        self.totals = self.seen = np.zeros((2, runs, arms))
        self.history = [self.totals]
        self.fitted: Belief | None = None
        self.closed = np.zeros((4, runs, arms, arms))

    def serve(self, decisions: int, rates: Floats, rng: np.random.Generator) -> None:
        stats = ArmStats(*self.totals)
        believed = self.fitted.plus(*(self.totals - self.seen)) if self.fitted else stats
        served = self.policy.allocate(believed, rng, decisions, rough=True)
        self.totals = self.totals + np.array([served, rng.binomial(served, rates)])

    def fit(self) -> None:
        self.seen = self.history[-1]
        self.fitted = fit_counts([ArmStats(*each) for each in self.history], continuous=False)

    def look(self, *, close: bool) -> dict[int, int]:
        """The arm that the verdict names in each run that has one."""
        sides = (self.totals - self.history[-1])[[0, 1, 1]]
        sums = head_to_head(sides[..., None], sides[..., None, :])
        if contender_count(self.arms) < self.arms:
            for row in range(len(self.running)):
                sums[:, row, np.delete(np.arange(self.arms), self._standing(row).contenders)] = 0
        sums += self.closed
        if close:
            self.closed = sums
            self.history = [*self.history, self.totals] if self.policy.reads_belief else [self.totals]
        # The verdict is slow, so it is asked only where an arm is near enough to winning.
        near = sums[LEAD] > 0.9 * boundary(sums[POOLED_VARIANCE], sums[WEIGHT], False)
        named = {}
        for row in np.flatnonzero((near | np.eye(self.arms, dtype=bool)).all(axis=2).any(axis=1)).tolist():
            standing = self._standing(row)
            if offer := judge(standing, Pairs(standing.keys, standing.keys, sums[:, row])).offer_id:
                named[int(self.running[row])] = int(offer)
        if named:
            self._keep(np.flatnonzero(~np.isin(self.running, list(named))))
        return named

    def _standing(self, row: int) -> Standing:
        arms, stats = np.arange(self.arms), ArmStats(*self.totals[[0, 1, 1], row])
        offers, opening = list(map(str, arms)), np.zeros((3, self.arms))
        return Standing(self.policy, offers, arm_keys(arms, 0), arms >= 0, stats, opening)

    def _keep(self, rows: Indices) -> None:
        self.running, self.history = self.running[rows], [each[:, rows] for each in self.history]
        self.totals, self.seen, self.closed = self.totals[:, rows], self.seen[:, rows], self.closed[:, rows]
        if belief := self.fitted:
            scale = Scale.binary(ArmStats(*self.totals))
            self.fitted = Belief(belief.alpha[rows], belief.beta[rows], belief.signal[rows], scale)


def first_winners(
    policy: Policy,
    rates: Sequence[float],
    runs: int,
    seed: int,
    *,
    length: int = LENGTH,
    drift: str = "steady",
    enough: float = 1,
) -> tuple[Indices, Floats]:
    """For each run, the first arm to be named and after how many decisions, or else -1 and infinity.

    It stops when more than the share `enough` of the runs have a winner.
    """
    tests, rng = Tests(policy, len(rates), runs), np.random.default_rng(seed)
    winner, when = np.full(runs, -1), np.full(runs, np.inf)
    made, fit_at = 0, 0.0
    while made < length and len(tests.running) >= max((1 - enough) * runs - 1, 1):
        batch = BATCH if made < EARLY else LOOK
        tests.serve(batch, np.array(rates) * DRIFTS[drift](np.array(made / length)), rng)
        made += batch
        closes = made % period_size(len(rates)) == 0
        if closes or made % LOOK == 0:
            for run, arm in tests.look(close=closes).items():
                winner[run], when[run] = arm, made
        if closes and policy.reads_belief and made >= fit_at and tests.running.size:
            tests.fit()
            fit_at = made * FIT_GROWTH
    return winner, when


def winners(runs: int, seed: int) -> Iterator[Row]:
    yield ["Rates", "Policy", "Named the best", "Named another", "Median decisions"], True
    for rates, target in WINNERS.items():
        for name in ("find_best", "fixed_split"):
            winner, when = first_winners(make_policy(name), rates, runs, seed)
            right, median = (winner == np.argmax(rates)).mean(), np.quantile(when, 0.5, method="higher")
            shares = f"{right:.1%}", f"{(winner >= 0).mean() - right:.1%}"
            after = f"{median:,.0f}" if median <= LENGTH else f"over {LENGTH:,}"
            yield [", ".join(map(str, rates)), name, *shares, after], name != "find_best" or right >= target


def false_winners(runs: int, seed: int) -> Iterator[Row]:
    """The best arms are equal, so any winner is false."""
    yield ["Rates", *DRIFTS], True
    for rates in EQUAL:
        play = partial(first_winners, make_policy("find_best"), rates, runs)
        shares = [(play(seed + at, drift=drift)[0] >= 0).mean() for at, drift in enumerate(DRIFTS)]
        yield [", ".join(map(str, rates)), *(f"{share:.1%}" for share in shares)], max(shares) <= 0.05


def plans(runs: int, seed: int) -> Iterator[Row]:
    yield ["Rate, lift, offers", "Policy", "Median: plan, simulated", "Four in five: plan, simulated"], True
    for rate, lift, offers in PLANS:
        for name in POLICIES:
            (estimate,) = plan(rate, lift, offers, None, [name]).estimates
            planned = np.array([estimate.median.decisions, estimate.four_in_five.decisions])
            rates = [rate * (1 + lift), *[rate] * (offers - 1)]
            _, when = first_winners(make_policy(name), rates, runs, seed, length=3 * planned[1], enough=0.8)
            found = np.quantile(when, (0.5, 0.8), method="higher")
            cells = (f"{a:,}, {b:,.0f} ({a / b - 1:+.0%})" for a, b in zip(planned, found, strict=True))
            yield [f"{rate}, {lift}, {offers}", name, *cells], bool(np.abs(planned / found - 1).max() <= 0.2)


TABLES = {"winners": winners, "false-winners": false_winners, "plan": plans}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(TABLES), help=", ".join(TABLES))
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--seed", type=int, default=1)
    arguments, met = parser.parse_args(), True
    for table in arguments.tables:
        print(f"\n{table}")
        for cells, passed in TABLES[table](arguments.runs, arguments.seed):
            met &= bool(passed)
            print(f"| {' | '.join(cells)} |{'' if passed else ' MISSED'}", flush=True)
    return 0 if met else 1


if __name__ == "__main__":
    raise SystemExit(main())
