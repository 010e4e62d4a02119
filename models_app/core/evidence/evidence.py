"""What a fit learned about one model, and the belief that it gives once the live counts are added."""

from dataclasses import dataclass

import numpy as np

from models_app.core.arms import ArmStats, Floats, Indices
from models_app.core.evidence.belief import Belief
from models_app.core.evidence.delays import Delays
from models_app.core.evidence.effects import Effects
from models_app.core.evidence.scale import Scale
from models_app.core.evidence.shifts import Shifts
from models_app.core.inference.periods.decisions import Keys

# An arm that has lost both these shares of the pulls, or of the squared rewards, has been repaired.
_OF_ITS_OWN, _OF_THE_MODEL = 0.1, 0.01


@dataclass(frozen=True)
class Evidence:
    """Arrays by arm follow the sorted `keys`, and end with one more arm: any that the fit has not seen."""

    keys: Keys
    odds: Floats
    information: Floats
    signal: Floats
    scale: Scale
    continuous: bool
    counted: Floats  # the arms' pulls, rewards, squares and largest rewards, as far as the fit read
    pending: Floats  # the part of those pulls that it left out, as their rewards may be on the way
    excess: Floats  # the rewards and squares in those that lie beyond the cap
    cap: float
    recent: Floats  # what one of the arm's recent trials became, like for like: trials, and extra successes
    prior_weight: Floats  # the share of an arm's past that still counts, which its prior fades with
    average: Floats  # what to add to an arm's log-odds, for its mean rate over all visitors
    effects: Effects | None
    delays: Delays
    shifts: Shifts

    def places(self, keys: Keys) -> Indices:
        places = self.keys.searchsorted(keys)
        return np.where(self.keys.take(places, mode="clip") == keys, places, len(self.keys))

    def describes(self, places: Indices, stats: ArmStats) -> bool:
        """False once every arm is reset, or a good part of one is retracted. A new fit is then due."""
        before = self.counted[:3:2, places]
        lost = before - (stats.pulls, stats.squares)
        shrunk = (
            lost > np.maximum(_OF_ITS_OWN * before, _OF_THE_MODEL * before.sum(axis=1, keepdims=True)) + 1e-9
        )
        return bool((places < len(self.keys)).any() and not shrunk.any())

    def belief(self, places: Indices, stats: ArmStats, *, own_level: bool = True) -> Belief:
        """For the average decision, from arms' capped totals as they are now."""
        scale = Scale(self.scale.low, self.scale.span, self.scale.worth[places])
        belief = Belief.around(self.odds[places], self.information[places], self.signal, scale)
        pulls, reward, *_ = self.counted[:, places]
        pulls, reward = (
            np.maximum(stats.pulls - pulls, 0),
            stats.total_reward - reward + self.excess[0, places],
        )
        if not own_level:  # late rewards are added in full, so the pulls that they belong to must be too
            pulls = pulls + self.pending[places]
        if pulls.any() or (not own_level and reward.any()):
            (trials, successes), (worth, extra) = scale.as_trials(pulls, reward), self.recent[:, places]
            belief = belief.plus(trials * worth, successes + trials * extra, own_level=own_level)
        if stats.prior_alpha.any():
            weight = self.prior_weight[places]
            prior = scale.as_trials(
                weight * (stats.prior_alpha + stats.prior_beta), weight * stats.prior_alpha
            )
            belief = belief.plus(*prior, own_level=False)
        return belief

    def for_visitors(self, belief: Belief, places: Indices, stratum: float, codes: Floats | None) -> Belief:
        """For one eligible set and, with `codes`, a row for each visitor with those encoded attributes."""
        if self.effects is None:
            return belief
        group, doubt = self.effects.group[places], self.effects.stratum_variance(stratum)
        if codes is None:
            return belief if doubt is None else belief.shifted(0.0, doubt[group])
        offsets, variances = self.effects.of_visitors(self.effects.columns(codes))
        return belief.shifted(
            offsets[:, group], (variances if doubt is None else variances + doubt)[:, group]
        )


def capped(stats: ArmStats, peaks: Floats, cap: float, counted: Floats, excess: Floats) -> ArmStats:
    """Arms' totals without what lies beyond the cap: the `excess` that a fit found, and a newer giant.

    `counted` is what that fit read. An arm's peak outlives a retraction, so the squares must agree.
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
    )
