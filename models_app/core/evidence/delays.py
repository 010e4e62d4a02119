"""How long rewards take to be received, and so how much of a pull a young decision is."""

from dataclasses import dataclass

import numpy as np

from models_app.core.arms import Floats
from models_app.core.evidence.cells import Cells

# A wave takes time to send and its outcomes to upload, so delays this close to an age count as within it.
_LEEWAY = 1.1
# The longest delays rest on the few oldest decisions. This keeps one of them from counting for many.
_LEAST_SHARE_WATCHED = 0.1
_SHARES = np.linspace(0.05, 1, 20)


@dataclass(frozen=True)
class Delays:
    """The delays within which 5%, 10%, … 100% of rewards are received. Empty before the first."""

    seconds: Floats

    def within(self, share: float) -> float | None:
        """The seconds that this share of rewards takes."""
        return float(np.interp(share, _SHARES, self.seconds)) if len(self.seconds) else None


def ripeness(cells: Cells) -> tuple[Floats, Delays]:
    """The share of each cell's rewards that should have arrived by the time of the latest outcome.

    Only decisions at least as old as a delay could have shown it, so each reward counts against those.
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
    # A moment's own successes may show that it is further along.
    successes = np.bincount(moment[paid], cells.pulls[paid], len(pulls))
    shown = np.maximum(successes - 2 * np.sqrt(successes), successes / 4) / (pulls * rate[-1])
    quantiles = np.quantile(cells.delay[paid], _SHARES, weights=weight, method="inverted_cdf")
    return np.clip(shown, arrived, 1)[moment], Delays(quantiles)


def _by_uploads(decided: Floats, heard: Floats) -> tuple[Floats, Floats]:
    """When each moment first had a chance to be reported, and when each reward's upload began.

    Where outcomes come in a nightly file, the evening's decisions are as fully reported as the morning's. So
    ages and delays count from the next upload. Where outcomes flow in, that is next to the decision itself.
    """
    times = np.unique(heard)
    # What is received soon after a long quiet is one upload.
    ends = times + (_LEEWAY - 1) * np.diff(times, prepend=decided[0])
    begins = np.append(True, times[1:] > np.maximum.accumulate(ends)[:-1])
    began = times[begins][begins.cumsum() - 1]
    following = began.take(times.searchsorted(decided), mode="clip")
    return np.maximum(decided, following), began[times.searchsorted(heard)]
