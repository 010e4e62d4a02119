"""What a model's fit says, in plain figures for Model Health and the findings."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from models_app.core.arms import Floats
from models_app.core.evidence.delays import Delays
from models_app.core.finishing import best_guess, loss_of_one_offer
from models_app.core.inference.findings.evidence import Shift, clear_shifts
from models_app.health.features import FeatureHealth, feature_health
from models_app.learning.segments import Segments, stored_labels
from models_app.learning.standings import ModelArms
from models_app.models import Fit

#: A set of eligible offers counts as large if it has this share of the decisions.
_LARGE_SET = 0.02


class Best(NamedTuple):
    offer_id: str
    expected_loss: float  # as a share of the best arm's reward


@dataclass(frozen=True)
class Insights:
    """Figures from a model's fit, or from its plain counts until it has a valid one.

    Arrays are in the order of `arms.rows`.
    """

    arms: ModelArms
    stored: Fit | None = None  # the model's `Fit` row, if the caller has read it already

    @cached_property
    def estimates(self) -> Floats:
        """Each arm's expected reward now, if all arms had the same visitors."""
        return self.arms.learned.overall.estimates if self.arms.rows else np.zeros(0)

    @cached_property
    def probability_best(self) -> Floats:
        active = self.arms.standing.active
        return self.arms.learned.overall.probability_best(active) if active.any() else np.zeros(len(active))

    @cached_property
    def _best_index(self) -> int | None:
        return best_guess(self.arms.learned, self.arms.standing.active)

    @property
    def best_offer(self) -> str | None:
        """`best` without its loss, which is slower to work out."""
        return None if self._best_index is None else self.arms.rows[self._best_index].offer_id

    @cached_property
    def best(self) -> Best | None:
        active, learned = self.arms.standing.active, self.arms.learned
        if (index := self._best_index) is None:
            return None
        loss = loss_of_one_offer(
            learned, index, active, opening_is_uneven=self.arms.standing.opening_is_uneven
        )
        return Best(self.arms.rows[index].offer_id, loss)

    @property
    def cap(self) -> float | None:
        return self.arms.learned.cap if self.arms.learned.cap < math.inf else None

    @property
    def beyond_cap(self) -> Floats:
        """The part of each arm's total reward that lies above the reward cap, and is not learned from."""
        return self.arms.learned.stats.total_reward - self.arms.learned.totals.total_reward

    @property
    def delays(self) -> Delays:
        fit = self.arms.learned.fit
        return fit[0].delays if fit else Delays(np.zeros(0))

    @property
    def shifts(self) -> list[Shift]:
        """Active arms that clearly moved against the others, the clearest first."""
        fit = self.arms.learned.fit
        return clear_shifts(self.arms.standing, fit[0].shifts, fit[1]) if fit else []

    @property
    def stratum_levels(self) -> list[float]:
        """The odds of a reward in each large set of eligible offers, against the average visitor's."""
        fit = self.arms.learned.fit
        if fit is None or (effects := fit[0].effects) is None:
            return []
        return np.exp(effects.stratum_offsets[effects.stratum_shares > _LARGE_SET]).tolist()

    @property
    def slot_visibility(self) -> list[float]:
        """What the average offer earns in each slot, against the first."""
        fit = self.arms.learned.fit
        if fit is None or fit[0].effects is None:
            return [1.0]
        odds = np.average(fit[0].odds, weights=fit[0].information)
        rates = expit(odds + fit[0].effects.slot_offsets)
        return (rates / rates[0]).tolist()

    @cached_property
    def _row(self) -> Fit:
        return self.stored or Fit.objects.filter(model=self.arms.model).defer("evidence").first() or Fit()

    @cached_property
    def segments(self) -> list[Segments]:
        """The stored segments among the offers that are active, largest gain first. A reset ends them."""
        found = [Segments.from_dict(each) for each in self._row.segments]
        active = {row.offer_id for row in self.arms.rows if row.competes}
        if self.arms.standing.objective:
            return []
        if not found or self.arms.learned.fit is None or self._row.segmented_at < self.arms.last_reset:
            return []
        left = [each.among(active) for each in found if len(active.intersection(each.offers)) > 1]
        return sorted(left, key=lambda each: -each.gain)

    @property
    def features(self) -> list[FeatureHealth]:
        return feature_health(self.arms, stored_labels(self._row))

    @property
    def differences(self) -> list[Segments]:
        """The attributes that clearly change the best offer."""
        return [each for each in self.segments if each.clear]

    @property
    def unused_differences(self) -> list[Segments]:
        """`differences`, or nothing if `personalizeBy` has changed since they were found.

        An attribute's gain is measured on top of the personalised ones, so it holds only for those.
        """
        used = {each.attribute for each in self.segments if each.personalized and not each.is_pair}
        return self.differences if used == set(self.arms.learned.config.learned_attributes) else []

    @property
    def attribute_names(self) -> list[str]:
        return list(self._row.attribute_names)
