"""Run-length encodes which decisions got outcomes, in a few rows a period, so that gaps can be found."""

import numpy as np

from models_app.core.arms import Floats, Indices, Mask

#: The columns of a stretch of consecutive decisions: its first and last time, its length, and how many
#: of them had an outcome. A stretch is silent if none did.
FIRST, LAST, DECISIONS, RESPONDED = range(4)


def stretches_of(time: Floats, responded: Mask) -> Floats:
    return condense(np.column_stack([time, time, np.ones(len(time)), responded]))


def condense(stretches: Floats, keep: int = 3) -> Floats:
    """Merges stretches, except for the `keep` longest silences and a silence at either end.

    A silence at an end may continue in the neighbouring period.
    """
    if not len(stretches):
        return stretches
    stretches = join_alike(stretches, stretches[:, RESPONDED] == 0)
    silent = stretches[:, RESPONDED] == 0
    apart = np.zeros(len(stretches), dtype=bool)
    apart[np.argsort(-stretches[:, DECISIONS] * silent)[:keep]] = True
    apart[[0, -1]] = True
    return join_alike(stretches, apart & silent)


def join_silences(stretches: Floats) -> Floats:
    """Joins silences that touch, and leaves every other stretch as it is."""
    if not len(stretches):
        return stretches
    return join_alike(stretches, stretches[:, RESPONDED].cumsum() * 2 + (stretches[:, RESPONDED] == 0))


def join_alike(stretches: Floats, label: Floats | Indices | Mask) -> Floats:
    """Joins neighbouring stretches that have the same label."""
    firsts = np.flatnonzero(np.concatenate([[True], label[1:] != label[:-1]]))
    joined = np.add.reduceat(stretches, firsts)
    joined[:, FIRST] = stretches[firsts, FIRST]
    joined[:, LAST] = np.maximum.reduceat(stretches[:, LAST], firsts)
    return np.asarray(joined)
