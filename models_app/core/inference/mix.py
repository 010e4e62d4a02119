"""Whether offers' totals can be compared, given how they divide into strata such as months or devices."""

from collections.abc import Mapping, Sequence

import numpy as np

#: Totals are uneven where the mix explains over this part of a gap, and this share of the mean besides.
_OF_THE_GAP, _OF_THE_MEAN = 0.25, 0.02

#: Pulls and total reward, by offer and stratum.
Strata = Mapping[tuple[str, str], Sequence[float]]


def is_uneven(strata: Strata) -> bool:
    """Whether some offer owes much of its lead over another to having been shown in the better strata.

    That is judged by indirect standardisation: what each offer would have earned at its strata's own rates.
    Here b is better in each month, and a in total:

    >>> is_uneven({("a", 1): (900, 90), ("b", 1): (100, 12), ("a", 2): (100, 2), ("b", 2): (900, 27)})
    True
    >>> is_uneven({("a", 1): (900, 90), ("b", 1): (900, 120), ("a", 2): (100, 2), ("b", 2): (100, 3)})
    False
    """
    if not (cells := [(*key, *sums) for key, sums in strata.items() if sums[0]]):
        return False
    offers, labels, *counts = zip(*cells, strict=True)
    offer, stratum, (pulls, reward) = _numbered(offers), _numbered(labels), np.array(counts, dtype=float)
    rates, served = np.bincount(stratum, reward) / np.bincount(stratum, pulls), np.bincount(offer, pulls)
    means, by_mix = np.bincount(offer, reward) / served, np.bincount(offer, pulls * rates[stratum]) / served
    excess = (by_mix - _OF_THE_GAP * means)[means.argsort()]
    tolerance = _OF_THE_MEAN * np.abs(reward).sum() / pulls.sum()
    return bool((excess - np.minimum.accumulate(excess)).max() > tolerance)


def _numbered(values: Sequence[str]) -> list[int]:
    numbers: dict[str, int] = {}
    return [numbers.setdefault(value, len(numbers)) for value in values]
