"""The chance that each of several independent variables is the largest.

P(i) = ∫ fᵢ(x) · Π_{j≠i} Fⱼ(x) dx, by Gauss–Legendre panels that are as narrow as the narrowest
variable still alive there. Each Fⱼ comes from integrating fⱼ over the same nodes, so only densities are
evaluated: the incomplete beta function would cost far more, and more again as the counts grow.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import legendre

from models_app.core.arms import Floats, Indices

# A variable's tail is dropped where its density has fallen by exp(-TAIL).
TAIL = 18.0
# Dropped tails can still win, very rarely, and a logged propensity of 0 would break every estimator.
LEAST = 1e-12

_BLOCK = 1 << 16
_NODES, _WEIGHTS = legendre.leggauss(10)
# Values at the nodes, times this, give the integral from each node to the panel's upper end.
_ABOVE = -legendre.legval(_NODES, legendre.legint(np.linalg.inv(legendre.legvander(_NODES, 9)), lbnd=1))

Density = Callable[[Indices, Floats], Floats]


def chance_of_largest(
    density: Density,
    lower: Floats,
    upper: Floats,
    scale: Floats,
    widest: Callable[[float], float] = lambda _: math.inf,
) -> Floats:
    """Integrates variables that lie in [lower, upper] and are smooth over `scale`.

    `density(which, x)` gives a row for each chosen variable. `widest(x)` limits the panel that starts at x.
    """
    count = len(upper)
    order = upper.argsort()[::-1]
    tops = upper[order]
    edges = _edges(float(lower.max()), tops, np.minimum.accumulate(scale[order]), widest)
    half = (edges[:-1] - edges[1:]) / 2
    nodes = (edges[1:] + half)[:, None] + half[:, None] * _NODES
    chances, passed = np.zeros(count), np.zeros(count)

    # Work down from the top in blocks, which bounds memory and skips what cannot be the largest.
    panels = max(1, _BLOCK // (count * len(_NODES)))
    for start in range(0, len(half), panels):
        x = nodes[start : start + panels]
        alive = order[: np.count_nonzero(tops > x[-1, 0])]
        if not len(alive):
            continue
        values = density(alive, x.ravel()).reshape(-1, *x.shape) * half[start : start + panels, None]
        flat = values.reshape(-1, len(_NODES))
        masses = (flat @ _WEIGHTS).reshape(len(alive), -1)
        through = masses.cumsum(axis=1) + passed[alive, None]
        below = (1 - through + masses)[..., None] - (flat @ _ABOVE).reshape(values.shape)
        np.maximum(below, 1e-30, out=below)
        all_below = below.prod(axis=0)
        values /= below
        chances[alive] += values.reshape(len(alive), -1) @ (all_below * _WEIGHTS).ravel()
        passed[alive] = through[:, -1]
        if all_below[-1, 0] < LEAST:
            break
    np.maximum(chances, LEAST, out=chances)
    return chances / chances.sum()


def _edges(start: float, tops: Floats, scales: Floats, widest: Callable[[float], float]) -> Floats:
    """Panel edges, highest first. `scales[i]` is the finest among the variables that reach `tops[i]`."""
    # The largest of many variables is more concentrated than any one of them.
    fineness = 1 / max(1.0, math.log10(len(tops))) ** 0.7
    edges = [x := start]
    for top, scale in zip(tops[::-1].tolist(), scales[::-1].tolist(), strict=True):
        while x < top:
            x += fineness * min(2.5 * scale, widest(x))
            edges.append(x)
    return np.array(edges[::-1])
