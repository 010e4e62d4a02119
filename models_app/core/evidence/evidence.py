"""What a fit learned about one model, and the belief that it gives once the live counts are added."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from models_app.core.arms import ArmStats, Floats, Indices
from models_app.core.evidence.belief import Belief, OnTrial
from models_app.core.evidence.delays import Delays
from models_app.core.evidence.effects import Effects
from models_app.core.evidence.features import FeatureEffects
from models_app.core.evidence.scale import Scale
from models_app.core.evidence.shifts import Shifts
from models_app.core.evidence.watching import Break
from models_app.core.inference.periods.decisions import Keys

# A fit is outdated once an arm's pulls or squared rewards have fallen, as after a retraction, by more than
# both of these shares: of the arm's own total, and of the model's.
_OF_ITS_OWN, _OF_THE_MODEL = 0.1, 0.01
#: The successes, beyond half of the usual ones, that show a suspect to be working.
_EARNING = 2


@dataclass(frozen=True)
class Unweighed:
    """The part of the arms' counts that a fit did not learn from, since heavy visitors made it."""

    decisions: Floats
    reward: Floats
    squares: Floats
    recent_share: float  # of the model's newest decisions


@dataclass(frozen=True)
class Evidence:
    """The result of a fit. Arrays by arm follow the sorted `keys`, with one more entry for unseen arms."""

    keys: Keys
    odds: Floats  # each arm's log-odds of a reward
    information: Floats  # the precision of those log-odds
    signal: Floats
    scale: Scale
    continuous: bool
    counted: Floats  # the arms' pulls, rewards, squares and largest rewards, as far as the fit read
    pending: Floats  # the part of those pulls that it left out, as their rewards may be on the way
    excess: Floats  # the parts of those rewards and squares that lie above the cap
    cap: float
    #: Adjusts counts that are newer than the fit for the arm's recent mix of visitors. For each new trial, it
    #: has the trials to count and the successes to add.
    recent: Floats
    prior_weight: Floats  # the share of an arm's past that still counts, which its prior fades with
    average: Floats  # what to add to an arm's log-odds, for its mean rate over all visitors
    effects: Effects | None
    delays: Delays
    shifts: Shifts
    unweighed: Unweighed | None
    breaks: tuple[Break, ...]

    @property
    def features(self) -> FeatureEffects | None:
        return self.effects.features if self.effects else None

    def indices_of(self, keys: Keys) -> Indices:
        """The index of each of these arms in the arrays by arm."""
        indices = self.keys.searchsorted(keys)
        return np.where(self.keys.take(indices, mode="clip") == keys, indices, len(self.keys))

    def reading_only(self, names: Collection[str]) -> "Evidence":
        """For a policy that chooses by fewer attributes than the fit knows, as beside a challenger."""
        if self.effects is None or all(factor.name in names for factor in self.effects.factors):
            return self
        if (effects := self.effects.only(names)).factors:
            return replace(self, effects=effects)
        # One offer for everyone must have the best mean over all visitors, not be best for the middle one.
        return replace(self, effects=effects, odds=self.odds + self.average, average=0 * self.average)

    def describes(self, indices: Indices, stats: ArmStats) -> bool:
        """Whether the fit still holds for these arms. It does not once much of one is retracted."""
        before = self.counted[:3:2, indices]
        lost = before - (stats.pulls, stats.squares)
        shrunk = (
            lost > np.maximum(_OF_ITS_OWN * before, _OF_THE_MODEL * before.sum(axis=1, keepdims=True)) + 1e-9
        )
        return not shrunk.any()

    def belief(
        self,
        indices: Indices,
        stats: ArmStats,
        *,
        own_level: bool = True,
        waiting: Floats | float = 0.0,
        offers: Indices | None = None,
    ) -> Belief:
        """The belief for an average decision: the fit, plus what the capped totals have gained since.

        `waiting` is the part of each arm's pulls that is still within its wait. `offers` has the levels of
        the arms' features, if some arms are newer than the fit: those start where their like stand.
        """
        scale = Scale(self.scale.low, self.scale.span, self.scale.worth[indices])
        belief = Belief.around(self.odds[indices], self.information[indices], self.signal, scale)
        if self.features and offers is not None:
            belief = belief.shifted(
                *(each * (indices == len(self.keys)) for each in self.features.of_offers(offers))
            )
        pulls, reward, *_ = self.counted[:, indices]
        pulls, reward = (
            np.maximum(stats.pulls - pulls, 0),
            stats.total_reward - reward + self.excess[0, indices],
        )
        on_trial = self._on_trial(indices, *scale.as_trials(pulls, reward)) if self.breaks else None
        if not own_level:
            # New rewards are added in full, so the pulls that they came from must be too. But most of a
            # mailing's rewards may still be on the way, so only add as many pulls as the rewards account for.
            unsure = self.pending[indices] + np.minimum(waiting, pulls)
            pulls = np.maximum(pulls - waiting, 0)
            expected, unexplained = unsure @ belief.estimates, reward.sum() - pulls @ belief.estimates
            pulls = pulls + unsure * (np.clip(unexplained / expected, 0, 1) if expected > 0 else 1)
        if self.unweighed and self.unweighed.recent_share:
            # Counts do not say whose they are, so they wait for the next fit. If that is overdue, they are
            # taken at the other visitors' share, or the model would stop learning.
            trust = 0 if own_level else 1 - self.unweighed.recent_share
            pulls, reward = pulls * trust, reward * trust
        if pulls.any() or (not own_level and reward.any()):
            (trials, successes), (worth, extra) = scale.as_trials(pulls, reward), self.recent[:, indices]
            belief = belief.plus(trials * worth, successes + trials * extra, own_level=own_level)
        if stats.prior_alpha.any():
            weight = self.prior_weight[indices]
            prior = scale.as_trials(
                weight * (stats.prior_alpha + stats.prior_beta), weight * stats.prior_alpha
            )
            belief = belief.plus(*prior, own_level=False)
        belief.on_trial = on_trial
        return belief

    def _on_trial(self, indices: Indices, trials: Floats, successes: Floats) -> OnTrial:
        """A suspect that has earned as usual since the fit is cleared, which needs no worker."""
        found = OnTrial(*np.zeros((2, len(indices)), dtype=bool))
        for each in self.breaks:
            arms = np.isin(indices, each.arms)
            if not each.is_suspect:
                found.broken[arms] = True
            elif successes[arms].sum() < _EARNING + each.before * trials[arms].sum() / 2:
                found.suspect[arms] = True
        return OnTrial(found.suspect & ~found.broken, found.broken)

    def for_visitors(
        self,
        belief: Belief,
        indices: Indices,
        stratum: float,
        codes: Floats | None,
        offers: Indices | None = None,
    ) -> Belief:
        """Adjusts a belief to one eligible set. With `codes`, visitors' attributes, it has a row for each."""
        if effects := self.effects:
            if (doubt := effects.stratum_variance(stratum)) is not None:
                doubt = doubt[effects.group[indices]]
            if codes is not None:
                offsets, variances = effects.of_visitors(
                    effects.marks(effects.columns(codes)), indices, offers
                )
                belief = belief.shifted(offsets, variances if doubt is None else variances + doubt)
            elif doubt is not None:
                belief = belief.shifted(0.0, doubt)
        return belief


def capped(stats: ArmStats, peaks: Floats, cap: float, counted: Floats, excess: Floats) -> ArmStats:
    """The arms' totals without the rewards above the cap.

    It takes off the `excess` that the last fit found, and the excess of an arm's largest reward (`peaks`) if
    that came after the fit, whose totals are `counted`. A peak is not lowered when its decision is retracted,
    so it is taken off only if the arm's squared rewards have grown to match.
    """
    squares = stats.squares
    is_new = (peaks > np.maximum(cap, 1.5 * counted[3])) & (squares - counted[2] >= 0.9 * peaks * peaks)
    kept = np.minimum(peaks, cap)
    return ArmStats(
        stats.pulls,
        stats.total_reward - excess[0] - is_new * (peaks - kept),
        np.maximum(squares - excess[1] - is_new * (peaks * peaks - kept * kept), 0),
        stats.prior_alpha,
        stats.prior_beta,
        stats.total_pulls,
        stats.weight,
    )
