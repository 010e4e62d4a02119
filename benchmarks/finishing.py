"""Replays real headline tests under `auto`: when does `finishWhen` end them, and at what cost?

    python -m benchmarks.finishing upworthy_tests.csv.gz

The file is that of headlines.py. A variant's observed rate is taken as its truth, and traffic is simulated.

Clicks come at once. The two constants of core/horizon.py were chosen on every second test. The gain shares,
and all figures for a known length, are from the other tests.
"""

import argparse
from collections.abc import Iterator

import numpy as np

from benchmarks.headlines import Test, gain_share, read_tests
from models_app.core.arms import ArmStats, Floats
from models_app.core.evidence.belief import Belief
from models_app.core.evidence.quick_fit import fit_counts
from models_app.core.evidence.scale import Scale
from models_app.core.finishing import expected_loss
from models_app.core.horizon import Planned
from models_app.core.policies.auto import Auto

#: A test learns this many times, and is fitted anew after every tenth. Live counts are added between fits.
BATCHES, BATCHES_A_FIT = 200, 10
LENGTH = 20_000


def by_size(tests: list[Test]) -> Iterator[tuple[list[int], Floats]]:
    """The indices and the rates of the tests with each number of arms."""
    for size in sorted({len(test.rates) for test in tests}):
        indices = [index for index, test in enumerate(tests) if len(test.rates) == size]
        yield indices, np.array([tests[index].rates for index in indices])


def play(rates: Floats, lengths: Floats, told: bool, seed: int) -> Iterator[tuple[ArmStats, Belief]]:
    """Runs tests side by side. After each fit, gives their totals and what is believed."""
    rng, policy = np.random.default_rng([seed, rates.shape[1]]), Auto()
    totals = ArmStats(*np.zeros((2, *rates.shape)))
    history, fitted = [totals], fit_counts([totals], False)
    for batch in range(1, BATCHES + 1):
        since = totals.pulls - history[-1].pulls, totals.total_reward - history[-1].total_reward
        has_fit = history[-1].total_reward.any()
        belief = fitted.plus(*since) if has_fit else fit_counts([totals], False)
        done = totals.pulls.sum(axis=1)
        chances = policy.probabilities(Planned(belief, (lengths - done)[:, None]) if told else belief)
        served = rng.multinomial((lengths * batch // BATCHES - done).astype(int), np.minimum(chances, 1))
        totals = ArmStats(totals.pulls + served, totals.total_reward + rng.binomial(served, rates))
        if batch % BATCHES_A_FIT == 0:
            history.append(totals)
            fitted = fit_counts(history, False)
            yield totals, fitted


def conclude(tests: list[Test], limits: list[float], told: bool) -> None:
    """For each limit, the decisions after which each test ends, and the true loss of what it ships."""
    ended, lost = np.full((2, len(limits), len(tests)), np.nan)
    for indices, rates in by_size(tests):
        every, plain = np.ones(rates.shape[1], bool), Scale.binary(ArmStats(rates[0], rates[0]))
        for totals, fitted in play(rates, np.full(len(rates), LENGTH), told, seed=0):
            for run, index in enumerate(indices):
                if np.isnan(ended[:, index]).any() and totals.total_reward[run].any():
                    belief = Belief(fitted.alpha[run], fitted.beta[run], fitted.signal[run], plain)
                    best = int(belief.estimates.argmax())
                    now = np.isnan(ended[:, index]) & (expected_loss(belief, best, every) <= np.array(limits))
                    ended[now, index] = totals.pulls[run].sum()
                    lost[now, index] = 1 - rates[run, best] / rates[run].max()
    for limit, when, loss in zip(limits, ended, lost, strict=True):
        done = ~np.isnan(when)
        print(
            f"expectedLoss {limit}: {done.mean():.1%} finished by {LENGTH:,} decisions, half of those by "
            f"{np.median(when[done]):,.0f}. True mean loss {loss[done].mean():.3f}",
            flush=True,
        )


def regrets(tests: list[Test], told: bool, repeats: int) -> Floats:
    """Each test's regret, over as many decisions as it had impressions."""
    found = np.zeros((len(tests), repeats))
    for indices, rates in by_size(tests):
        lengths = np.repeat([tests[index].horizon for index in indices], repeats)
        rates = np.repeat(rates, repeats, axis=0)
        *_, (totals, _) = play(rates, lengths, told, seed=1)
        found[indices] = (
            (totals.pulls * (rates.max(axis=1)[:, None] - rates)).sum(axis=1).reshape(-1, repeats)
        )
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("path")
    parser.add_argument("--loss", type=float, action="append", help="a limit to finish at (default: 0.05)")
    parser.add_argument("--repeats", type=int, default=4)
    options = parser.parse_args()
    tests = read_tests(options.path)
    print(f"{len(tests):,} tests")
    held_out, limits = tests[1::2], options.loss or [0.05]
    for told, name in ((False, "length unknown"), (True, "length known")):
        print(name.capitalize())
        conclude(held_out if told else tests, limits, told)
        share = gain_share(regrets(held_out, told, options.repeats), held_out)
        print(f"Gain share on the held-out half: {share}", flush=True)


if __name__ == "__main__":
    main()
