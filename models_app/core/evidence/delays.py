"""Estimates reward delays, so that a recent decision, whose reward may yet come, counts as part of a pull."""

from dataclasses import dataclass

import numpy as np

from models_app.core.arms import Floats
from models_app.core.evidence.cells import Cells

# A mailing takes time to send and its outcomes to upload, so ages are stretched by this factor.
_LEEWAY = 1.1
# A reward is weighted by 1 / the decisions old enough to show its delay. This floor on that count, as a share
# of all decisions, keeps one very late reward from dominating.
_LEAST_SHARE_WATCHED = 0.1
#: Fewer rewards than this say little about the delays, unless those are under this share of the test's age.
_FEWEST_REWARDS, _QUICK = 40, 0.05
#: So few rewards can all be quick by chance.
_LUCKY_REWARDS = 2
_CENSORED = 0.5
#: Rewards that come within this many seconds are quick: they can steer the very traffic that earns them.
QUICK_REWARDS = 300
_SHARES = np.linspace(0.05, 1, 20)


@dataclass(frozen=True)
class Delays:
    """The delays within which 5%, 10%, … 100% of rewards arrive. Empty until there is a reward."""

    seconds: Floats

    def within(self, share: float) -> float | None:
        """The seconds within which `share` of rewards arrive. None until there is a reward."""
        return float(np.interp(share, _SHARES, self.seconds)) if len(self.seconds) else None

    def surely_arrived(self, pending: Floats, decisions: Floats, rewards: float, age: float) -> Floats:
        """A cautious share of each arm's rewards that have come, in a test that is `age` seconds old.

        `pending` are the decisions that the fit left out. While delays run to most of the test's age, longer
        ones cannot have been seen yet, and nothing is sure.
        """
        slowest = (self.within(0.9) or 0) / max(age, 1e-9)
        # The decisions since the latest reward are pending too, however quick rewards are.
        usual = 2 / max(rewards, 1)
        is_censored = slowest > _CENSORED and pending.sum() > (usual + _QUICK) * decisions.sum()
        if (
            is_censored
            or round(rewards) <= _LUCKY_REWARDS
            or (rewards < _FEWEST_REWARDS and slowest > _QUICK)
        ):
            return np.zeros(len(pending))
        return np.clip(1 - 2 * (pending / np.maximum(decisions, 1) - usual), 0, 1)


def arrived_shares(cells: Cells) -> tuple[Floats, Delays]:
    """The share of each cell's rewards that should have arrived by the latest outcome, and the delays.

    Delays are right-censored: only decisions at least as old as a delay could have shown it. So each reward
    is weighted by 1 / the number of such decisions.
    """
    paid = np.flatnonzero(cells.reward)
    if not len(paid):
        return np.ones(len(cells)), Delays(np.zeros(0))
    starts = np.append(True, cells.time[1:] != cells.time[:-1])
    moment = starts.cumsum() - 1
    pulls = np.bincount(moment, cells.pulls)
    first_chance, received = _by_uploads(cells.time[starts], cells.heard[paid])
    age = (cells.heard.max() - first_chance) * _LEEWAY + 1e-3
    delay = np.clip(received - first_chance[moment[paid]], 0, cells.delay[paid])
    order = np.argsort(delay)
    paid, delay, so_far = paid[order], delay[order], np.append(0, pulls.cumsum())
    watched = np.maximum(so_far[(-age).searchsorted(-delay, "right")], _LEAST_SHARE_WATCHED * so_far[-1])
    weight = cells.pulls[paid] / watched
    rate = np.append(0, weight.cumsum())
    arrived = rate[delay.searchsorted(age, "right")] / rate[-1]
    # Decisions that already have more successes than `arrived` predicts count as further along.
    successes = np.bincount(moment[paid], cells.pulls[paid], len(pulls))
    shown = np.maximum(successes - 2 * np.sqrt(successes), successes / 4) / (pulls * rate[-1])
    quantiles = np.quantile(cells.delay[paid], _SHARES, weights=weight, method="inverted_cdf")
    return np.clip(shown, arrived, 1)[moment], Delays(quantiles)


def _by_uploads(decided: Floats, heard: Floats) -> tuple[Floats, Floats]:
    """The start of the first upload after each decision time, and of the upload that brought each reward.

    When outcomes come in a nightly file, the evening's decisions are as fully reported as the morning's, so
    ages and delays count from the next upload. When outcomes stream in, that is almost the decision's time.
    """
    times = np.unique(heard)
    # Outcomes that arrive close together after a long gap are treated as one upload.
    ends = times + (_LEEWAY - 1) * np.diff(times, prepend=decided[0])
    begins = np.append(True, times[1:] > np.maximum.accumulate(ends)[:-1])
    began = times[begins][begins.cumsum() - 1]
    following = began.take(times.searchsorted(decided), mode="clip")
    return np.maximum(decided, following), began[times.searchsorted(heard)]
