"""A model's arms as they stand now, with the figures that the verdict and the findings share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from models_app.core import clock
from models_app.core.arm_rows import decisions_served
from models_app.core.arms import ArmStats, Floats, Indices, Mask
from models_app.core.inference.intervals import mean_intervals
from models_app.core.inference.periods.decisions import Keys
from models_app.core.inference.periods.pairs import contender_count
from models_app.core.learned import Learned
from models_app.core.metrics import Metric
from models_app.core.policies import Policy

#: Standard errors by which one arm's estimate must pass another's, to be clearly ahead.
_CLEAR_LEAD = 2.5


@dataclass(frozen=True)
class Standing:
    """A model's policy, arms and counts at one moment. Every array is in the order of the sorted `keys`.

    `opening` holds the opening balance's pulls, rewards and squared rewards, the last NaN if not given.
    """

    policy: Policy
    offers: Sequence[str]
    keys: Keys
    active: Mask  # the arms that compete: see `ArmRow.competes`
    stats: ArmStats
    opening: Floats
    learned: Learned | None = None
    personalized: bool = False
    retired: Sequence[int] = ()  # indices. Other arms that are not `active` are dated, withheld or used up.
    opening_is_uneven: bool = False  # the opening totals are known not to be like for like: see `mix.py`
    baseline: int | None = None  # the index of the arm that the others are compared with

    @property
    def textbook(self) -> bool:
        """Whether the policy chooses by plain totals, as epsilon-greedy and Thompson sampling do."""
        return self.policy.seeks_reward and not self.policy.reads_belief

    @property
    def objective(self) -> list[tuple[Metric, float]]:
        return self.learned.config.objective_metrics if self.learned else []

    @property
    def seeks_amounts(self) -> bool:
        """Whether the estimates are amounts, and not rates."""
        return self.learned.config.seeks_amounts if self.learned else self.continuous

    @property
    def continuous(self) -> bool:
        return self.policy.reward_type == "continuous"

    @property
    def total_pulls(self) -> int:
        return int(self.stats.total_pulls)

    @cached_property
    def epsilon(self) -> float:
        return float(self.policy.exploration(self.stats))

    @cached_property
    def means(self) -> Floats:
        """Each arm's mean reward, or 0 if it has no pulls."""
        return self.stats.total_reward / np.maximum(self.stats.pulls, 1)

    @cached_property
    def estimates(self) -> Floats:
        """Each arm's current reward, adjusted for time and visitor mix. Without a fit, its plain mean."""
        return self.learned.overall.estimates if self.learned and self.learned.has_evidence else self.means

    @cached_property
    def described(self) -> Mask:
        """The arms whose features give them an estimate, with or without pulls of their own."""
        if (learned := self.learned) is None or not any(arm.features for arm in learned.arms):
            return np.zeros(len(self.keys), dtype=bool)
        fits = [part.fit for _, part in learned.parts] if self.objective else [learned.fit]
        has_learned = bool(fits) and all(fit and fit[0].features for fit in fits)
        return np.array([has_learned and bool(arm.features) for arm in learned.arms])

    @cached_property
    def restricted(self) -> Mask:
        """The arms that an audience or a limit may be keeping from visitors. Limits bind only once served."""
        if (learned := self.learned) is None:
            return np.zeros(len(self.keys), dtype=bool)
        return np.array(
            [
                bool(
                    arm.audience
                    or ((arm.limits or learned.config.limits) and (arm.epoch or decisions_served([arm])))
                )
                for arm in learned.arms
            ],
            dtype=bool,
        )

    def arrived(self, since: int) -> Floats:
        """The share of each arm's rewards that has surely come. `since` is the first decision's time."""
        if self.learned is None or self.learned.fit is None:
            return np.ones(len(self.keys))
        evidence, indices = self.learned.fit
        rewards, age = evidence.signal.item() * len(evidence.keys), (clock.now() - since) / clock.SECOND
        return evidence.delays.surely_arrived(evidence.pending, evidence.counted[0], rewards, age)[indices]

    def clearly_ahead_of(self, arm: int, strictness: float = 1) -> int | None:
        """The best active arm whose adjusted rate is significantly above `arm`'s, if there is one."""
        if self.learned is None or not self.learned.has_evidence:
            return None
        odds, variance = self.learned.overall.odds, 1 / self.learned.overall.information
        ahead = self.active & (
            odds - odds[arm] > _CLEAR_LEAD * strictness * np.sqrt(variance + variance[arm])
        )
        return int(np.where(ahead, odds, -np.inf).argmax()) if ahead.any() else None

    @property
    def acted_on(self) -> ArmStats:
        """The policy's input: a belief for `auto`, and the totals of capped rewards for the others."""
        return self.learned.acted_on if self.learned else self.stats

    @cached_property
    def probabilities(self) -> Floats:
        """Each arm's chance of being served. Like score, this leaves retired arms out of pooled priors."""
        chances = np.zeros(len(self.keys))
        if not self.active.any():
            return chances
        if not (self.learned and self.retired):
            return self.policy.probabilities(self.acted_on, self.active)
        kept = np.delete(np.arange(len(self.keys)), self.retired)
        chances[kept] = self.policy.probabilities(self.learned.among(kept).acted_on, self.active[kept])
        return chances

    @property
    def typical_reward(self) -> float:
        start, stats = 0 if self.continuous else 0.5, self.learned.served if self.learned else self.stats
        return float((stats.total_reward.sum() + start) / (stats.pulls.sum() + 1))

    def intervals(self, awaiting: Floats | None = None) -> tuple[Floats, Floats]:
        """Each arm's 95% interval, as (low, high). NaN where the variance of amounts is unknown."""
        squares = np.where(np.isnan(self.opening[2]), np.nan, self.stats.total_squares)  # type: ignore[arg-type]
        waiting = np.zeros(len(self.keys)) if awaiting is None else awaiting
        stats = self.stats
        return mean_intervals(stats.pulls, stats.total_reward, squares, waiting, continuous=self.continuous)

    @cached_property
    def contenders(self) -> Indices:
        """The arms that may be named winner: all, or in a large model the active ones with the best bounds.

        Other arms fill any places that are left, since they may be brought back. The baseline is always one.
        """
        count = contender_count(len(self.keys))
        if count == len(self.keys):
            return np.arange(count)
        pulls = self.stats.pulls
        spread = np.sqrt(self.stats.total_squares.sum() / max(pulls.sum(), 1))  # type: ignore[union-attr]
        floor = np.where(pulls > 0, self.means - 2 * spread / np.sqrt(pulls + 1), -np.inf)
        if self.learned and self.objective:
            floor = self.learned.overall.odds - 2 / np.sqrt(self.learned.overall.information)
        best = np.lexsort([-floor, ~self.active])[:count]
        return np.union1d(best, best[:0] if self.baseline is None else [self.baseline])
