"""Whether offers' totals can be compared, given how they divide into strata such as months or devices."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import chdtrc

from models_app.core.arms import Floats, Indices

#: A smaller stratum has no rate to speak of: it would only repeat its own rows' rewards.
_FEWEST_PULLS = 30
#: How seldom chance may give such an allocation, and such differences between the strata's rates.
_ALLOCATION_CHANCE, _RATES_CHANCE = 0.001, 0.01
#: Totals are uneven where the mix explains over this part of a gap, and this share of the mean besides.
_OF_THE_GAP, _OF_THE_MEAN = 0.25, 0.02
_ROUNDS = 200

#: Pulls and total reward, by offer and stratum.
Strata = Mapping[tuple[str, str], Sequence[float]]


def is_uneven(strata: Strata, *, are_times: bool = False) -> bool:
    """Whether some offer owes much of its lead over another to having been shown in the better strata.

    A stratum with only one offer may just describe that offer, as an ad's id does, so it is left out unless
    the strata `are_times`. Here b is better in each month, and a in total:

    >>> is_uneven({("a", 1): (900, 90), ("b", 1): (100, 12), ("a", 2): (100, 2), ("b", 2): (900, 27)})
    True
    >>> is_uneven({("a", 1): (900, 90), ("b", 1): (900, 120), ("a", 2): (100, 2), ("b", 2): (100, 3)})
    False
    """
    if not (cells := [(*key, sums[0], sums[1]) for key, sums in strata.items() if sums[0]]):
        return False
    offers, labels, *counts = zip(*cells, strict=True)
    offer, stratum, (pulls, reward) = _numbered(offers), _numbered(labels), np.array(counts, dtype=float)
    is_large, is_shared = np.bincount(stratum, pulls) >= _FEWEST_PULLS, np.bincount(stratum) > 1
    is_used = (is_large & (is_shared | are_times))[stratum]
    if not is_used.any():
        return False
    table = _Table(_numbered(offer[is_used]), _numbered(stratum[is_used]), pulls[is_used], reward[is_used])
    if not table.is_unbalanced() or (bonus := table.bonus()) is None:
        return False
    served = np.bincount(offer, pulls)
    means = np.bincount(offer, reward) / served
    by_mix = np.bincount(offer[is_used], table.pulls * bonus, len(served)) / served
    excess = (by_mix - _OF_THE_GAP * means)[means.argsort()]
    tolerance = _OF_THE_MEAN * np.abs(reward).sum() / pulls.sum()
    return bool((excess - np.minimum.accumulate(excess)).max() > tolerance)


class _Table:
    """Offers by strata. Each array has an entry for each cell that has pulls."""

    def __init__(self, offer: Indices, stratum: Indices, pulls: Floats, reward: Floats) -> None:
        self.offer, self.stratum, self.pulls, self.rate = offer, stratum, pulls, reward / pulls

    def is_unbalanced(self) -> bool:
        """Pearson's test: whether the offers' shares differ between the strata by more than chance."""
        offers, strata = np.bincount(self.offer, self.pulls), np.bincount(self.stratum, self.pulls)
        expected = offers[self.offer] * strata[self.stratum] / self.pulls.sum()
        statistic = (self.pulls**2 / expected).sum() - self.pulls.sum()
        freedom = (len(offers) - 1) * (len(strata) - 1)
        return bool(freedom and chdtrc(freedom, statistic) < _ALLOCATION_CHANCE)

    def bonus(self) -> Floats | None:
        """What each cell's stratum adds to its rate. None if the strata differ no more than by chance.

        A rate is fitted as the stratum's plus the offer's, so that a stratum is not credited with having had
        the better offer. What the table cannot tell apart goes to the strata, which are fitted first.
        """
        of_offer = np.zeros(len(self.rate))
        for _ in range(_ROUNDS):
            of_stratum = self._mean_by(self.stratum, self.rate - of_offer)
            of_offer = self._mean_by(self.offer, self.rate - of_stratum)
        bonus = of_stratum - np.average(of_stratum, weights=self.pulls)
        mean = np.average(np.abs(self.rate), weights=self.pulls)
        # Totals do not give the spread of amounts, so its deviation is taken to be their mean.
        variance = mean * (1 - mean) if ((self.rate >= 0) & (self.rate <= 1)).all() else mean**2
        explained = self.pulls @ (bonus - self._mean_by(self.offer, bonus)) ** 2
        differ = variance and chdtrc(self.stratum.max(), explained / variance) < _RATES_CHANCE
        return bonus if differ else None

    def _mean_by(self, group: Indices, values: Floats) -> Floats:
        return np.asarray((np.bincount(group, self.pulls * values) / np.bincount(group, self.pulls))[group])


def _numbered(values: Sequence[str] | Indices) -> Indices:
    numbers = {value: number for number, value in enumerate(dict.fromkeys(values))}
    return np.array([numbers[value] for value in values], dtype=np.intp)
