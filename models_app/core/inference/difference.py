"""Two groups compared on one metric, with a 95% interval that holds however often it is looked at.

The verdict, each metric's differences, guardrails, the control group and a challenger all come here. The
boundary is Robbins's normal mixture (1970): the lead of one of two equal groups ever crosses it, in either
direction, with a chance of at most 5%.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, stdtrit

from models_app.core.arms import Floats, Mask

ERROR_RATE = 0.05
#: A gap of this part of its reach is not clear, but would pass a test that is looked at only once.
SUSPECT = 0.6
#: The mixture is at least as wide as the variance of this much weight, which makes the interval tightest, for
#: its data, at about eight times that. For a rate it is also as wide as a few successes.
MIXTURE_WEIGHT, _MIXTURE_SUCCESSES = 30.0, 3.0


class Difference(NamedTuple):
    """One group's mean minus another's, give or take `reach`, which is infinite while nothing is known.

    For groups of m and n decisions, `weight` is mn / (m + n), and `noise` / `weight` is the value's variance.
    """

    value: Floats
    reach: Floats
    weight: Floats
    noise: Floats

    @classmethod
    def of(
        cls,
        lead: Floats,
        variance: Floats,
        weight: Floats,
        *,
        continuous: bool,
        decisions: ArrayLike = np.inf,
        freedom: ArrayLike = np.inf,
        mixture_weight: float = MIXTURE_WEIGHT,
    ) -> "Difference":
        """`lead` is the difference times its weight, and `variance` the lead's, were the groups equal.

        A clear gap between the groups is part of that variance, and is taken out given their `decisions`.
        `freedom` is for a variance that was estimated from few customers (Student's allowance).

        >>> found = Difference.of(*np.array([50.0, 120.0, 2500.0]), continuous=False)
        >>> round(float(found.value), 4), round(float(found.reach), 4)
        (0.02, 0.0138)
        """
        limit = boundary(variance, weight, continuous, mixture_weight)
        if np.any(beyond := np.maximum(lead**2 - limit**2, 0) / np.maximum(decisions, 1)):
            variance = np.maximum(variance - beyond, limit**2 / np.maximum(decisions, 1) * (beyond > 0))
            limit = np.minimum(limit, boundary(variance, weight, continuous, mixture_weight))
        if np.isfinite(freedom).any():
            errors = np.clip(
                limit / np.sqrt(variance + (1e-200 if continuous else _MIXTURE_SUCCESSES)), 1, 35
            )
            limit = limit * -stdtrit(np.minimum(freedom, 1e9), ndtr(-errors)) / errors
        per = 1 / np.maximum(weight, 1e-9)
        return cls(lead * per, np.where(weight > 0, limit * per, np.inf), weight, variance * per)

    @classmethod
    def weighted(cls, parts: Sequence[tuple[float, "Difference"]]) -> "Difference":
        """A weighted sum of several metrics' differences. Reaches add, which allows for any correlation."""
        return cls(
            np.sum([weight * part.value for weight, part in parts], axis=0),
            np.sum([abs(weight) * part.reach for weight, part in parts], axis=0),
            np.min([part.weight for _, part in parts], axis=0),
            np.sum([weight**2 * part.noise for weight, part in parts], axis=0),
        )

    def only_where(self, known: Mask) -> "Difference":
        return self._replace(reach=np.where(known, self.reach, np.inf))


def boundary(
    variance: Floats, weight: Floats, continuous: bool, mixture_weight: float = MIXTURE_WEIGHT
) -> Floats:
    """The lead beyond which two groups clearly differ."""
    least = 1e-200 if continuous else _MIXTURE_SUCCESSES
    width = np.maximum(mixture_weight * variance / np.maximum(weight, 1e-9), least)
    return np.asarray(np.sqrt((variance + width) * np.log((variance / width + 1) / ERROR_RATE**2)))
