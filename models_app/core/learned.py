"""What a model knows now: the worker's latest fit, plus whatever its arms' live counts have gained since.

The estimates and `auto` take a waiting decision as a failure from the moment it is served. If they saw only
pulls, an arm would have its successes at once and its failures a wait later, and the arm that is being served
would run away. Epsilon-greedy and Thompson go by pulls, as documented.

A model with an objective acts on the fits of its metrics instead. Arms keep no live counts of those.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from models_app.core import ArmStats, Policy, clock, make_policy
from models_app.core.arm_rows import ArmRow, arm_stats, decisions_served
from models_app.core.arms import Floats, Indices, Mask
from models_app.core.evidence.attributes import encode_all
from models_app.core.evidence.belief import Belief
from models_app.core.evidence.delays import QUICK_REWARDS
from models_app.core.evidence.evidence import Evidence, capped
from models_app.core.evidence.periods import stratum_of
from models_app.core.evidence.quick_fit import fit_counts
from models_app.core.evidence.storage import Fits
from models_app.core.evidence.watching import Break
from models_app.core.horizon import Planned
from models_app.core.inference.periods.decisions import arm_keys
from models_app.core.metrics import REWARD
from models_app.core.policies.base import Sampler
from models_app.core.settings import Settings

#: A fit this old, with newer outcomes that it has not seen, means that the worker is not running.
_STALE_FIT_AGE = 10 * clock.SECOND
#: By chance, one arm in a thousand has no value when this many are expected.
_VALUES_OVERDUE = 7


class StoredFit(Protocol):
    @property
    def fitted_at(self) -> int: ...

    def fits(self) -> Fits: ...


class Learned:
    """One model's estimates for the given arms, computed lazily. `stats` holds those arms' raw totals."""

    def __init__(
        self,
        policy: Policy,
        config: Settings,
        arms: Sequence[ArmRow],
        stats: ArmStats,
        stamp: StoredFit | None,
        other_decisions: int = 0,
    ) -> None:
        """`other_decisions` are those of the model's arms that are not among `arms`."""
        self.other_decisions = other_decisions
        self.policy, self.config, self.arms, self.stats, self.stamp = policy, config, arms, stats, stamp
        self._last_sampler: tuple[object, tuple[ArmStats, Sampler]] | None = None

    @cached_property
    def served(self) -> ArmStats:
        """`stats`, with each waiting decision added as a pull that earned nothing."""
        stats, pulls = self.stats, self.stats.pulls + [arm.waiting for arm in self.arms]
        priors = stats.prior_alpha, stats.prior_beta
        return ArmStats(pulls, stats.total_reward, stats.total_squares, *priors, stats.total_pulls)

    @cached_property
    def _stored(self) -> tuple[Evidence, Indices] | None:
        evidence = self._fits.get(REWARD)
        if evidence is None or evidence.continuous != self.config.continuous:
            return None
        return evidence.reading_only(self.config.personalize_by), self._indices_in(evidence)

    @cached_property
    def _fits(self) -> Fits:
        return self.stamp.fits() if self.stamp else {}

    @cached_property
    def parts(self) -> list[tuple[float, "Learned"]]:
        """What is known of each metric in the objective, with its weight.

        It is empty until each metric of which more is wanted has had a value. Otherwise the cheapest offer
        would take all the traffic while the first ratings are still on their way.
        """
        parts, plain = [], replace(self.config, objective=None) if self.config.objective else self.config
        for metric, weight in self.config.objective_metrics:
            if (evidence := self._fits.get(metric.key)) and evidence.counted[2].any():
                parts.append((weight, self._by_fit(evidence, plain, with_priors=False)))
            elif weight > 0:
                return []
        return parts

    def _valued(self) -> tuple[Floats, Floats]:
        """For each part of the objective and each arm, the decisions, and those of them that had a value."""
        fits = [part.fit for _, part in self.parts if part.fit]
        decisions = np.array([evidence.counted[0, indices] for evidence, indices in fits])
        return decisions, decisions - [part.set_aside.pulls for _, part in self.parts]

    @cached_property
    def unmeasured(self) -> Mask:
        """The arms that lack a metric of the objective, though they should have had several values by now."""
        if not self.parts:
            return np.zeros(len(self.arms), dtype=bool)
        decisions, valued = self._valued()
        usual = valued.sum(axis=1, keepdims=True) / np.maximum(decisions.sum(axis=1, keepdims=True), 1)
        return np.asarray(((valued == 0) & (usual * decisions >= _VALUES_OVERDUE)).any(axis=0))

    def weighed(self, beliefs: Sequence[Belief]) -> Belief:
        """The belief about the objective, from one for each of its `parts`.

        An `unmeasured` arm is put last. It would stay uncertain for good, and so be explored without end.
        """
        weights = (weight for weight, _ in self.parts)
        belief = Belief.weighted(list(zip(weights, beliefs, strict=True)), len(self.arms))
        return belief.with_last(self.unmeasured) if self.unmeasured.any() else belief

    @property
    def has_evidence(self) -> bool:
        """Whether a fit stands behind the estimates."""
        return bool(self.parts if self.config.objective else self.fit)

    def _indices_in(self, evidence: Evidence) -> Indices:
        return evidence.indices_of(arm_keys([a.id for a in self.arms], [a.epoch for a in self.arms]))

    @cached_property
    def fit(self) -> tuple[Evidence, Indices] | None:
        """The stored fit and each arm's index in it. None if there is none, or a repair has outdated it."""
        if self._stored is None:
            return None
        evidence, indices = self._stored
        # Arms that are all unknown to it have been reset, unless they are new ones that features can place.
        knows_any = (indices < len(evidence.keys)).any()
        are_new = evidence.features is not None and not any(arm.epoch for arm in self.arms)
        return self._stored if (knows_any or are_new) and evidence.describes(indices, self.served) else None

    @cached_property
    def offers(self) -> Indices | None:
        """The levels of the arms' features, if the fit has features and some arms are newer than it."""
        if self.fit is None or (features := self.fit[0].features) is None:
            return None
        evidence, indices = self.fit
        if not len(new := np.flatnonzero(indices == len(evidence.keys))):
            return None
        levels = features.levels[:, indices]
        levels[:, new] = features.levels_of([self.arms[at].features for at in new.tolist()])
        return levels

    @cached_property
    def breaks(self) -> dict[int, Break]:
        """By position, the active arms that the fit found broken, or suspects to be."""
        if self.config.objective or self.fit is None or not self.fit[0].breaks:
            return {}
        # An arm can be in several. A confirmed break comes first, and then that of a value, which is later.
        breaks = sorted(self.fit[0].breaks, key=lambda each: bool(each.confirmed_at))
        found = {arm: each for each in breaks for arm in each.arms.tolist()}
        placed = enumerate(self.fit[1].tolist())
        return {at: found[index] for at, index in placed if index in found and self.arms[at].competes}

    @cached_property
    def set_aside(self) -> ArmStats:
        """The part of `served` that teaches nothing, since the fit found it to be heavy visitors'."""
        if self.fit is None or (unweighed := self.fit[0].unweighed) is None:
            return ArmStats(*np.zeros((2, len(self.arms))))
        return ArmStats(unweighed.decisions[self.fit[1]], unweighed.reward[self.fit[1]])

    @cached_property
    def decisions_made(self) -> int:
        """How far the test is along its length: the pulls and waiting decisions of all the model's arms.

        Opening balances are left out. So are heavy visitors' decisions, which must not use up a test.
        """
        served = decisions_served(self.arms) + self.other_decisions
        return max(served - int(self.set_aside.pulls.sum()), 0)

    @cached_property
    def cap(self) -> float:
        """The largest reward that one decision counts for in learning. Infinite if there is no cap."""
        setting = self.config.reward_cap
        if setting is None or not self.config.continuous:
            return math.inf
        if setting != "auto":
            return float(setting)
        return self._stored[0].cap if self._stored else math.inf

    @cached_property
    def totals(self) -> ArmStats:
        """The counts that the policy uses when it is not following a fit, with the reward cap applied."""
        return self._capped(self.served if self.policy.reads_belief else self.stats)

    def _capped(self, stats: ArmStats) -> ArmStats:
        if self.cap == math.inf:
            return stats
        counted, excess = np.zeros((4, len(self.arms))), np.zeros((2, len(self.arms)))
        if self.fit:
            evidence, indices = self.fit
            counted, excess = evidence.counted[:, indices], evidence.excess[:, indices]
        return capped(stats, np.array([arm.peak_reward for arm in self.arms]), self.cap, counted, excess)

    @cached_property
    def _belief(self) -> Belief:
        assert self.fit is not None
        assert self.stamp is not None
        evidence, indices = self.fit
        fitted_at = self.stamp.fitted_at
        has_newer_outcomes = any((arm.last_learned_at or 0) > fitted_at for arm in self.arms)
        is_stale = has_newer_outcomes and clock.now() - fitted_at >= _STALE_FIT_AGE
        served = self._capped(self.served)
        return evidence.belief(
            indices,
            served,
            own_level=not is_stale,
            waiting=served.pulls - self.stats.pulls,
            offers=self.offers,
        )

    @cached_property
    def overall(self) -> Belief:
        """The belief about each arm for the average visitor, whichever policy the model uses."""
        if self.config.objective:
            return self.weighed([part.overall for _, part in self.parts])
        if self.fit is None:
            return fit_counts([self._capped(self.served)], self.config.continuous)
        return self._belief.shifted(self.fit[0].average[self.fit[1]])

    def known(self, eligible: Mask) -> Mask:
        """Narrows `eligible` to arms with pulls or a prior or, under an objective, a value of each part."""
        if self.config.objective:
            return eligible & (self._valued()[1].all(axis=0) if self.parts else False)
        return eligible & (self.stats.pulls + self.stats.prior_alpha > 0)

    def best(self, eligible: Mask) -> int | None:
        """The eligible arm with the highest `overall` estimate. None if none has pulls or a prior."""
        known = self.known(eligible)
        return int(np.where(known, self.overall.estimates, -np.inf).argmax()) if known.any() else None

    def leader(self, eligible: Mask) -> int | None:
        """Like `best`, but ranked by the policy's own estimates."""
        known = self.known(eligible)
        if not known.any():
            return None
        return int(np.where(known, self.policy.estimates(self.acted_on), -np.inf).argmax())

    @cached_property
    def follows_fit(self) -> bool:
        return self.policy.reads_belief and bool(self.config.objective or self.fit)

    @cached_property
    def personalized_by(self) -> tuple[str, ...]:
        """The visitor attributes that affect choices now. A newly configured one waits for the next fit."""
        if not (self.config.personalize_by and self.follows_fit):
            return ()
        if self.config.objective:
            return tuple(dict.fromkeys(name for _, part in self.parts for name in part.personalized_by))
        effects = self.fit and self.fit[0].effects
        return tuple(factor.name for factor in effects.factors) if effects else ()

    @property
    def acted_on(self) -> ArmStats:
        """The policy's input for the average visitor: the fit's belief, or else the totals."""
        return self._planned(self.overall) if self.follows_fit else self.totals

    def among(self, positions: Indices) -> "Learned":
        """A copy restricted to the arms at these positions. It keeps the model's total pulls, for decay."""
        arms = [self.arms[at] for at in positions]
        stats = arm_stats(arms, int(self.stats.total_pulls) - sum(arm.pulls for arm in arms))
        others = self.other_decisions + decisions_served(self.arms) - decisions_served(arms)
        return Learned(self.policy, self.config, arms, stats, self.stamp, others)

    @cached_property
    def challenger(self) -> "Learned | None":
        """The same arms and evidence, as the policy of the held-out side sees them."""
        if (rival := self.config.challenger) is None:
            return None
        policy = make_policy(rival.model_type, rival.settings.as_json())
        return Learned(policy, rival.settings, self.arms, self.stats, self.stamp, self.other_decisions)

    def by_other_fits(self, fits: Fits) -> "Learned":
        """A copy that uses the given fits and the arms' priors, and ignores counts newer than those."""
        if not self.config.objective:
            return self._by_fit(fits[REWARD], self.config, with_priors=True)
        other = Learned(self.policy, self.config, self.arms, self.stats, self.stamp)
        other._fits = fits
        return other

    def _by_fit(self, evidence: Evidence, config: Settings, *, with_priors: bool) -> "Learned":
        other = Learned(self.policy, config, self.arms, self.stats, self.stamp)
        evidence, zeros = evidence.reading_only(config.personalize_by), 0 * self.stats.pulls
        priors = (self.stats.prior_alpha, self.stats.prior_beta) if with_priors else ()
        indices = self._indices_in(evidence)
        other.fit = evidence, indices
        other._belief = evidence.belief(indices, ArmStats(zeros, zeros, zeros, *priors), offers=other.offers)
        return other

    def for_visitors(self, set_id: int | None, attributes: list[Any] | None = None) -> ArmStats:
        """The policy's input for one eligible set. With `attributes`, it has a row for each visitor."""
        return self._planned(self.believed(set_id, attributes)) if self.follows_fit else self.totals

    def sampler(
        self, set_id: int | None, eligible: Mask, attributes: list[Any] | None
    ) -> tuple[ArmStats, Sampler]:
        """`for_visitors`, and the policy's choice by that. The last is kept, unless it was personal."""
        key = None if attributes else (set_id, eligible.tobytes())
        if self._last_sampler and self._last_sampler[0] == key:
            return self._last_sampler[1]
        stats = self.for_visitors(set_id, attributes)
        found = stats, self.policy.sampler(stats, eligible)
        if key:
            self._last_sampler = key, found
        return found

    def _planned(self, belief: Belief) -> Belief:
        """Tells the policy how many decisions remain, if `finishWhen` limits them and rewards come fast."""
        length = (self.config.finish_when or {}).get("decisions")
        delay = self.fit[0].delays.within(0.9) if length and self.fit else None
        plans = self.policy.seeks_reward and not self.config.objective
        if not plans or length is None or delay is None or delay > QUICK_REWARDS:
            return belief
        return Planned(belief, max(length - self.decisions_made, 0))

    def believed(self, set_id: int | None, attributes: list[Any] | None) -> Belief:
        """The fit's belief for one eligible set and these visitors' attributes. It needs a fit."""
        if self.config.objective:
            return self.weighed([part.believed(set_id, attributes) for _, part in self.parts])
        assert self.fit is not None
        codes = encode_all(attributes, self.personalized_by) if attributes and self.personalized_by else None
        return self.fit[0].for_visitors(self._belief, self.fit[1], stratum_of(set_id), codes, self.offers)
