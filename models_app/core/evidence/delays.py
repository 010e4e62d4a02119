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

    def arrived(self, seconds: float) -> float:
        """The share of rewards that are received within this long."""
        return float((self.seconds <= seconds).mean()) if len(self.seconds) else 0.0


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
    age = (cells.heard.max() - cells.time[starts]) * _LEEWAY + 1e-3
    paid = paid[np.argsort(cells.delay[paid])]
    delay, so_far = cells.delay[paid], np.append(0, pulls.cumsum())
    watched = np.maximum(so_far[(-age).searchsorted(-delay, "right")], _LEAST_SHARE_WATCHED * so_far[-1])
    rate = np.append(0, (cells.pulls[paid] / watched).cumsum())
    arrived = rate[delay.searchsorted(age, "right")] / rate[-1]
    # Outcomes that are uploaded in batches come all at once, so a moment may show that it is further along.
    successes = np.bincount(moment[paid], cells.pulls[paid], len(pulls))
    shown = np.maximum(successes - 2 * np.sqrt(successes), successes / 4) / (pulls * rate[-1])
    quantiles = delay.take(rate[1:].searchsorted(_SHARES * rate[-1]), mode="clip")
    return np.clip(shown, arrived, 1)[moment], Delays(quantiles)
