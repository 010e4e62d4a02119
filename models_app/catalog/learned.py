"""What a model knows now: its latest fit, joined to its arms' live counts."""

import logging
import math
import threading
from collections import OrderedDict
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from models_app.catalog.arm_queries import ArmRow, arm_stats
from models_app.core import ArmStats, Policy, clock
from models_app.core.arms import Indices, Mask
from models_app.core.evidence import storage
from models_app.core.evidence.attributes import encode_all
from models_app.core.evidence.belief import Belief
from models_app.core.evidence.evidence import Evidence, capped
from models_app.core.evidence.fitting import fit_counts
from models_app.core.evidence.periods import stratum_of
from models_app.core.horizon import QUICK_REWARDS, Planned
from models_app.core.inference.periods.decisions import arm_keys
from models_app.core.policies.auto import Auto
from models_app.core.settings import Settings
from models_app.db import sql
from models_app.models import Fit

logger = logging.getLogger(__name__)

#: A worker would have fitted again by now, so newer outcomes are taken as they are.
_ABANDONED = 10 * clock.SECOND
_KEPT_BYTES = 32 << 20
_OVERHEAD_BYTES = 5000


class FitStamp(NamedTuple):
    """Names a stored fit. Score reads it with the model, and the fit itself only when this has changed."""

    model_id: int
    fitted_at: int


class _Cache:
    """This process's copies of the fits that it has used lately."""

    def __init__(self) -> None:
        self._fits: OrderedDict[int, tuple[int, Evidence | None, int]] = OrderedDict()
        self._lock, self._bytes = threading.Lock(), 0

    def get(self, stamp: FitStamp) -> Evidence | None:
        with self._lock:
            kept = self._fits.get(stamp.model_id)
            if kept and kept[0] == stamp.fitted_at:
                self._fits.move_to_end(stamp.model_id)
                return kept[1]
        rows = sql.select("SELECT evidence FROM models_app_fit WHERE model_id = $bigint", stamp.model_id)
        return self._keep(stamp, rows[0][0] if rows else b"")

    def preload(self, stamps: Sequence[FitStamp]) -> None:
        with self._lock:
            missing = {
                stamp.model_id: stamp
                for stamp in stamps
                if self._fits.get(stamp.model_id, (None,))[0] != stamp.fitted_at
            }
        for model_id, data in Fit.objects.filter(model__in=missing).values_list("model_id", "evidence"):
            self._keep(missing[model_id], data)

    def _keep(self, stamp: FitStamp, data: bytes | memoryview) -> Evidence | None:
        evidence, size = _decode(data), len(data) + _OVERHEAD_BYTES
        with self._lock:
            self._bytes += size - self._fits.pop(stamp.model_id, (0, None, 0))[2]
            self._fits[stamp.model_id] = (stamp.fitted_at, evidence, size)
            while self._bytes > _KEPT_BYTES and len(self._fits) > 1:
                self._bytes -= self._fits.popitem(last=False)[1][2]
        return evidence


def _decode(data: bytes | memoryview) -> Evidence | None:
    try:
        return storage.from_bytes(data) if data else None
    except Exception:
        logger.exception("A stored fit cannot be read, so its model uses plain counts until the next.")
        return None


_cache = _Cache()


def preload_fits(models: Sequence["Learned"]) -> None:
    """Reads the fits that this process lacks in one query, where each model would take its own."""
    _cache.preload([each.stamp for each in models if each.stamp])


class Learned:
    """Nothing is read or worked out until it is asked for. `stats` are these arms' plain totals."""

    def __init__(
        self,
        policy: Policy,
        config: Settings,
        arms: Sequence[ArmRow],
        stats: ArmStats,
        stamp: FitStamp | None,
    ) -> None:
        self.policy, self.config, self.arms, self.stats, self.stamp = policy, config, arms, stats, stamp

    @cached_property
    def _stored(self) -> tuple[Evidence, Indices] | None:
        evidence = _cache.get(self.stamp) if self.stamp else None
        if evidence is None or evidence.continuous != self.config.continuous:
            return None
        return evidence, evidence.places(arm_keys([a.id for a in self.arms], [a.epoch for a in self.arms]))

    @cached_property
    def fit(self) -> tuple[Evidence, Indices] | None:
        """The evidence and the arms' places in it, unless a repair has outdated it."""
        stored = self._stored
        return stored if stored and stored[0].describes(stored[1], self.stats) else None

    @cached_property
    def cap(self) -> float:
        """The most that one decision teaches. Infinite if there is no limit."""
        setting = self.config.reward_cap
        if setting is None or not self.config.continuous:
            return math.inf
        if setting != "auto":
            return float(setting)
        return self._stored[0].cap if self._stored else math.inf

    @cached_property
    def totals(self) -> ArmStats:
        """The arms' totals, with the cap applied."""
        if self.cap == math.inf:
            return self.stats
        counted, excess = np.zeros((4, len(self.arms))), np.zeros((2, len(self.arms)))
        if self.fit:
            evidence, places = self.fit
            counted, excess = evidence.counted[:, places], evidence.excess[:, places]
        return capped(self.stats, np.array([arm.peak_reward for arm in self.arms]), self.cap, counted, excess)

    @cached_property
    def _belief(self) -> Belief:
        assert self.fit is not None
        assert self.stamp is not None
        evidence, places = self.fit
        fitted_at = self.stamp.fitted_at
        heard = any((arm.last_learned_at or 0) > fitted_at for arm in self.arms)
        return evidence.belief(
            places, self.totals, own_level=not heard or clock.now() - fitted_at < _ABANDONED
        )

    @cached_property
    def overall(self) -> Belief:
        """Like for like, over all visitors, whatever the policy."""
        if self.fit is None:
            return fit_counts([self.totals], self.config.continuous)
        return self._belief.shifted(self.fit[0].average[self.fit[1]])

    def known(self, eligible: Mask) -> Mask:
        """Those of these arms that have pulls or a prior."""
        return eligible & (self.stats.pulls + self.stats.prior_alpha > 0)

    def best(self, eligible: Mask) -> int | None:
        """The known arm among these with the best like-for-like estimate."""
        known = self.known(eligible)
        return int(np.where(known, self.overall.estimates, -np.inf).argmax()) if known.any() else None

    @cached_property
    def follows_fit(self) -> bool:
        return isinstance(self.policy, Auto) and self.fit is not None

    @cached_property
    def personalized_by(self) -> tuple[str, ...]:
        """The attributes that change choices now. A change of the setting waits for the next fit."""
        if not (self.config.personalize_by and self.follows_fit and self.fit and self.fit[0].effects):
            return ()
        names = tuple(factor.name for factor in self.fit[0].effects.factors)
        return names if set(names) <= set(self.config.personalize_by) else ()

    @property
    def acted_on(self) -> ArmStats:
        """What the policy goes by, for visitors as a whole."""
        return self._planned(self.overall) if self.follows_fit else self.totals

    def among(self, positions: Indices) -> "Learned":
        """What is known from these arms alone. The model's total pulls stay."""
        arms = [self.arms[at] for at in positions]
        stats = arm_stats(arms, int(self.stats.total_pulls) - sum(arm.pulls for arm in arms))
        return Learned(self.policy, self.config, arms, stats, self.stamp)

    def by_another_fit(self, evidence: Evidence) -> "Learned":
        """What that fit says by itself, with the arms' priors and none of their newer counts."""
        other, none = (
            Learned(self.policy, self.config, self.arms, self.stats, self.stamp),
            0 * self.stats.pulls,
        )
        places = evidence.places(arm_keys([a.id for a in self.arms], [a.epoch for a in self.arms]))
        priors = ArmStats(none, none, none, self.stats.prior_alpha, self.stats.prior_beta)
        other.fit, other._belief = (evidence, places), evidence.belief(places, priors)
        return other

    def for_visitors(self, set_id: int | None, attributes: list[Any] | None = None) -> ArmStats:
        """What the policy goes by in one eligible set. With `attributes`, a row for each visitor."""
        return self._planned(self.believed(set_id, attributes)) if self.follows_fit else self.totals

    def _planned(self, belief: Belief) -> Belief:
        """For the decisions that are left, if the model's rule says how many it will make."""
        length = (self.config.finish_when or {}).get("decisions")
        delay = self.fit[0].delays.within(0.9) if length and self.fit else None
        if length is None or delay is None or delay > QUICK_REWARDS:
            return belief
        made = sum(arm.pulls - arm.opening_pulls for arm in self.arms)
        return Planned(belief, max(length - made, 0))

    def believed(self, set_id: int | None, attributes: list[Any] | None) -> Belief:
        """The fit's belief about those visitors."""
        assert self.fit is not None
        codes = None if attributes is None else encode_all(attributes, self.personalized_by)
        return self.fit[0].for_visitors(self._belief, self.fit[1], stratum_of(set_id), codes)
