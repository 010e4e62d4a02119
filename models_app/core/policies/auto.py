"""The policy that needs no tuning."""

from dataclasses import dataclass

import numpy as np

from models_app.core.arms import ArmStats, Floats, Mask
from models_app.core.evidence.belief import Belief, OnTrial
from models_app.core.policies.base import SharingPolicy
from models_app.core.posteriors import Beta, Normal, pooled_outcomes

# docs/measurements.md says how these were chosen and what they were then tested on.
BORROWED_SUCCESSES = 10.0
BORROWED_PULLS = 2.0
BOLDNESS = 3.0
EARLY_BOLDNESS = 12.0
EARLY_SUCCESSES = 100.0
SATURATION = 4.0
CAUTION = 1.25
#: Among many arms an early leader is seldom the best. Between these counts, early boldness falls by the root.
FEW_ARMS, MANY_ARMS = 10, 100
#: Suspects keep between these shares of the traffic, for their test. Broken arms get a little, to recover by.
SUSPECTS_LEAST, SUSPECTS_MOST, BROKEN_SHARE = 0.2, 1 / 3, 0.015


@dataclass(frozen=True, kw_only=True)
class Auto(SharingPolicy):
    """Maillard sampling, tuned to act early on weak evidence without ever ruling an arm out.

    With n an arm's pulls and x = n·KL(its mean, the leader's) the evidence against it, its share is

        exp(−boldness·x / (1 + x/SATURATION) − CAUTION·x) / √n

    The first term moves traffic to the leader early, which is where a short test's gain lies. It saturates,
    so that an arm that was merely unlucky is tried again instead of being locked out.

    Boldness starts high, because most tests end before strong evidence arrives. With z the pulls for each arm
    times the overall odds of a success, which is about each arm's successes, it is

        BOLDNESS + EARLY_BOLDNESS / (1 + (z / EARLY_SUCCESSES)²)

    The service and the simulator pass a `Belief`, adjusted for time and visitors. Plain counts work too.

    >>> stats = ArmStats(pulls=[1000, 1000, 50], total_reward=[30, 27, 0])
    >>> Auto().probabilities(stats).round(2).tolist()
    [0.77, 0.13, 0.11]
    """

    reads_belief = True

    def estimates(self, stats: ArmStats) -> Floats:
        if isinstance(stats, Belief):
            return stats.estimates
        if self.reward_type == "binary":
            return Beta.around(stats, *pooled_prior(stats)).mean
        return Normal.of(stats).mean

    def exploit_probabilities(self, stats: ArmStats, eligible: Mask) -> Floats:
        shares = self._shares(stats, eligible)
        if isinstance(stats, Belief) and stats.on_trial:
            return _testing(shares, stats.on_trial, eligible)
        return shares

    def _shares(self, stats: ArmStats, eligible: Mask) -> Floats:
        if isinstance(stats, Belief):
            pulls, evidence, boldness = _weigh_rates(Beta(stats.alpha, stats.beta), stats.signal, eligible)
            # Where successes are common, a few early misses would write a good arm off.
            misses = np.where(eligible, stats.beta / stats.pulls, 1).min(axis=-1, keepdims=True)
            boldness = BOLDNESS + (boldness - BOLDNESS) * misses
        else:
            weigh = _weigh_binary if self.reward_type == "binary" else _weigh_continuous
            pulls, evidence, boldness = weigh(stats, eligible)
        if eligible.shape[-1] > FEW_ARMS:
            crowding = np.clip(eligible.sum(axis=-1, keepdims=True), FEW_ARMS, MANY_ARMS) / FEW_ARMS
            boldness = BOLDNESS + (boldness - BOLDNESS) / np.sqrt(crowding)
        penalty = evidence * (boldness / (1 + evidence / SATURATION) + CAUTION)
        # Rounding can leave even the leader a penalty, where counts are vast.
        penalty = np.where(eligible, penalty, np.inf)
        shares = np.exp(penalty.min(axis=-1, keepdims=True) - penalty) / np.sqrt(pulls)
        return shares / shares.sum(axis=-1, keepdims=True)


def _testing(shares: Floats, on_trial: OnTrial, eligible: Mask) -> Floats:
    """What suspects give up is spread evenly, since the runners-up may have broken with them."""
    suspect, broken = on_trial
    theirs = (shares * suspect).sum(axis=-1, keepdims=True)
    others = eligible & ~broken & ~(suspect & (shares * eligible.sum(axis=-1, keepdims=True) > 1))
    freed = np.maximum(theirs - SUSPECTS_MOST, 0) * others.any(axis=-1, keepdims=True)
    shares = shares * (1 - suspect * freed / (theirs + 1e-300)) + freed * _evenly(others)
    tried = np.maximum(SUSPECTS_LEAST - theirs, 0) * _evenly(eligible & suspect)
    tried = tried + BROKEN_SHARE * _evenly(eligible & broken)
    return shares * (1 - tried.sum(axis=-1, keepdims=True)) + tried


def _evenly(arms: Mask) -> Floats:
    return arms / np.maximum(arms.sum(axis=-1, keepdims=True), 1)


def pooled_prior(stats: ArmStats) -> tuple[Floats, Floats]:
    """A Beta prior at the model's overall rate, stronger at low rates, where one click proves little."""
    successes, failures = pooled_outcomes(stats)
    odds = successes / failures
    borrowed_failures = (BORROWED_SUCCESSES / odds + BORROWED_PULLS) / (1 + odds)
    return borrowed_failures * odds, borrowed_failures


def _weigh_binary(stats: ArmStats, eligible: Mask) -> tuple[Floats, Floats, Floats]:
    prior_alpha, prior_beta = pooled_prior(stats)
    # Pulls × mean² / variance: where successes are rare, about their number for each arm.
    signal = stats.pulls.mean(axis=-1, keepdims=True) * prior_alpha / prior_beta
    return _weigh_rates(Beta.around(stats, prior_alpha, prior_beta), signal, eligible)


def _weigh_rates(belief: Beta, signal: Floats, eligible: Mask) -> tuple[Floats, Floats, Floats]:
    pulls = belief.alpha + belief.beta
    # The leader's odds keep both its rate and 1 − rate exact, however near to 0 or 1 it is.
    odds = np.where(eligible, belief.alpha / belief.beta, 0).max(axis=-1, keepdims=True)
    expected_failures = pulls / (1 + odds)
    evidence = belief.alpha * np.log(belief.alpha / (expected_failures * odds))
    evidence += belief.beta * np.log(belief.beta / expected_failures)
    return pulls, np.maximum(evidence, 0), BOLDNESS + EARLY_BOLDNESS / (1 + (signal / EARLY_SUCCESSES) ** 2)


def _weigh_continuous(stats: ArmStats, eligible: Mask) -> tuple[Floats, Floats, Floats]:
    belief = Normal.of(stats)
    gap = np.where(eligible, belief.mean, -np.inf).max(axis=-1, keepdims=True) - belief.mean
    return belief.weight, belief.weight * gap**2 / (2 * belief.noise), np.asarray(BOLDNESS)
