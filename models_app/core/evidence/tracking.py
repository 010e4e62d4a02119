"""Follows the arms' log-odds through time, with a bank of Kalman filters.

Each filter assumes its own speeds for drift that all arms share and drift of each arm alone, and the data
weigh the filters (Blom and Bar-Shalom's interacting multiple models). When the leader's rate falls, the bank
cannot tell whether all fell, so the arms' differences become uncertain, and `auto` explores until it can.

Time is counted in ticks of information, about four successes an arm, so nothing here depends on how fast
traffic comes or how rare successes are. A covariance is kept as a diagonal plus one common factor, which
makes a step's cost linear in the arms.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from models_app.core.arms import Floats
from models_app.core.evidence.scale import log_odds, usual_rate

# Candidate standard deviations of drift per tick, shared by all arms or an arm's own, with their priors.
SHARED = {0.0: 0.33, 0.03: 0.33, 0.2: 0.32, 1.0: 0.02}
OWN = {0.005: 0.94, 0.04: 0.03, 0.25: 0.03, 1.5: 0.001}
SWITCHING = 0.03  # the probability per tick of redrawing which filter is the true one
SETTLING = 1000  # the age in ticks at which the switching rate and the slowest drift's variance halve
_LARGEST_OWN_STEP, _LARGEST_SHARED_STEP = 0.7, 1.5
_ARMS_OF_PRIOR = 5  # the weight, in well-measured arms, of the prior on how much arms differ
_CELLS_AT_ONCE = 1000  # runs × arms: few enough to stay in the processor's cache
_SUCCESSES_A_TICK, _FEWEST_PULLS_A_TICK = 3.75, 250


class Steps(NamedTuple):
    """Adjusted counts by step, run and arm, oldest first, and each step's length by step and run."""

    trials: Floats
    successes: Floats
    ticks: Floats


class Start(NamedTuple):
    """What is known before any step, by run. `offsets` also has a column for each arm."""

    rate: Floats  # over all arms
    offsets: Floats  # of the arms' log-odds from that, by their features
    variance: Floats  # of the arms around those, or NaN to learn it from the steps


class _Normal(NamedTuple):
    """By filter, arm and run. The covariance is diag(own) + common·commonᵀ."""

    mean: Floats
    own: Floats
    common: Floats


def ticks_of(pulls: Floats, information: Floats, arms: int) -> Floats:
    """How many ticks of filter time this data makes. A tick grows with only √arms, as most are idle."""
    return np.minimum(
        information / (_SUCCESSES_A_TICK * np.sqrt(4 * max(arms, 2))), pulls / _FEWEST_PULLS_A_TICK
    )


def step_of(age: Floats, arms: int) -> Floats:
    """The step that each age in ticks falls in, from 0 for now. Steps are a tick long, then grow with age."""
    detail = 8 if arms <= 300 else 3
    return np.floor(np.minimum(age, detail) + detail * np.log(np.maximum(age / detail, 1)))


def arm_variance(rate: Floats) -> Floats:
    """The prior variance of arms' log-odds around the overall `rate`. Worth ten successes at low rates."""
    return 1 / np.maximum(10 * (1 - rate) ** 2 + 2 * rate * (1 - rate), 1)


def track(steps: Steps, start: Start) -> tuple[Floats, Floats]:
    """Each arm's current log-odds and their precision, by run and arm."""
    size = max(_CELLS_AT_ONCE // steps.trials.shape[2], 1)
    parts = [
        _track(Steps(*(each[:, runs] for each in steps)), Start(*(each[runs] for each in start)))
        for runs in (slice(first, first + size) for first in range(0, len(start.rate), size))
    ]
    odds, information = map(np.concatenate, zip(*parts, strict=True))
    return odds, information


def _track(steps: Steps, start: Start) -> tuple[Floats, Floats]:
    rate, offsets, spread = start
    kinds = np.array([(*shared, *own) for shared, own in product(SHARED.items(), OWN.items())])
    shared, shared_prior, own, own_prior = kinds.T[:, :, None, None]
    prior = shared_prior * own_prior
    spread = np.where(np.isnan(spread), _learned_variance(steps, arm_variance(rate)), spread)
    # Runs go last, so that sums over a few arms are vectorised along the many runs.
    all_trials, all_successes = (np.ascontiguousarray(counts.transpose(0, 2, 1)) for counts in steps[:2])
    ones = np.ones((len(kinds), *all_trials.shape[1:]))
    state = _Normal(ones * (log_odds(rate, np.ones(1)) + offsets.T), ones * spread, ones)
    weights = prior * ones[:, :1]
    anchor, age = ones[0], np.zeros(len(rate))
    for trials, successes, ticks in zip(all_trials, all_successes, steps.ticks, strict=True):
        age = age + ticks
        restless = ticks / (1 + age / SETTLING)
        switching = -np.expm1(-SWITCHING * restless)
        anchor = trials + 1e-9
        shared_noise = np.minimum(shared**2 * ticks, _LARGEST_SHARED_STEP**2)
        state, weights = _switch(state, weights, prior * switching, 1 - switching, shared_noise, anchor)
        own_noise = np.minimum(own**2 * np.where(own > own.min(), ticks, restless), _LARGEST_OWN_STEP**2)
        # Cap the variance, so that an arm that is not served never gets more uncertain than a new one.
        state = state._replace(own=np.minimum(state.own, spread) + own_noise)
        state, fit = _observe(state, trials, successes)
        weights = weights * np.exp(fit - fit.max(axis=0)) + 1e-200
        weights /= weights.sum(axis=0)
    mean, variance, common = _blend(state, weights, anchor)
    tied = common * common / variance
    return mean[0].T, ((1 - tied / (1 + _over_arms(tied))) / variance)[0].T


def _learned_variance(steps: Steps, expected: Floats) -> Floats:
    """The variance between each run's arms, estimated by a few rounds of expectation–maximisation."""
    trials = steps.trials.sum(axis=0).T
    successes = np.clip(steps.successes.sum(axis=0).T, 0, trials)
    usual = usual_rate(trials.sum(axis=0), successes.sum(axis=0))
    borrowed = 0.5 / (usual * (1 - usual))
    rates = (successes + borrowed * usual) / (trials + borrowed)
    odds, information, variance = log_odds(rates, np.ones(1)), trials * rates * (1 - rates), expected
    for _ in range(4):
        trust = information * variance / (1 + information * variance)
        centre = (trust * odds).sum(axis=0) / (trust.sum(axis=0) + 1e-12)
        seen = ((trust * (odds - centre)) ** 2).sum(axis=0)
        variance = (seen + _ARMS_OF_PRIOR * expected) / (
            np.maximum(trust.sum(axis=0) - 1, 0) + _ARMS_OF_PRIOR
        )
    return variance


def _over_arms(values: Floats) -> Floats:
    return values.sum(axis=1, keepdims=True)


def _one_factor(parts: list[Floats], own: Floats, anchor: Floats) -> tuple[Floats, Floats]:
    """Approximates a covariance that has several common factors by a diagonal and one factor.

    It keeps each arm's variance, and its covariance with the mean of the arms weighted by `anchor`. `parts`
    are stacks of factors, along their first axis.
    """
    factors, share = np.concatenate(parts), anchor / anchor.sum(axis=0)
    along = (factors * share).sum(axis=2, keepdims=True)
    common = (factors * along).sum(axis=0) / np.sqrt((along * along).sum(axis=0) + 1e-200)
    return own + np.maximum((factors * factors).sum(axis=0) - common * common, 0), common


def _blend(state: _Normal, weights: Floats, anchor: Floats) -> _Normal:
    """Collapses the weighted filters into one normal distribution, by matching moments."""
    mean, root = (weights * state.mean).sum(axis=0, keepdims=True), np.sqrt(weights)
    own = (weights * state.own).sum(axis=0, keepdims=True)
    parts = [(root * state.common)[:, None], (root * (state.mean - mean))[:, None]]
    return _Normal(mean, *_one_factor(parts, own, anchor))


def _switch(
    state: _Normal, weights: Floats, arriving: Floats, staying: Floats, shared_noise: Floats, anchor: Floats
) -> tuple[_Normal, Floats]:
    """The mixing step: blends some of the whole bank into each filter, and adds the shared drift."""
    whole, weights_after = _blend(state, weights, anchor), weights * staying + arriving
    new = arriving / weights_after
    old, apart = 1 - new, whole.mean - state.mean
    factors = (
        np.sqrt(old) * state.common,
        np.sqrt(new) * whole.common,
        np.sqrt(old * new) * apart,
        np.broadcast_to(np.sqrt(shared_noise), apart.shape),
    )
    own, common = _one_factor([factor[None] for factor in factors], old * state.own + new * whole.own, anchor)
    return _Normal(state.mean + new * apart, own, common), weights_after


def _observe(state: _Normal, trials: Floats, successes: Floats) -> tuple[_Normal, Floats]:
    """The posterior by Laplace's method, and each filter's log-likelihood."""
    mean, own, common = state
    rate = expit(mean)
    # The first slope is the chord to the observed rate. A tangent would overshoot after a large change.
    seen = (np.clip(successes, 0, trials) + 0.5 * rate) / (trials + 0.5)
    gap = log_odds(seen, np.ones(1)) - mean
    slope = trials * np.divide(seen - rate, gap, out=rate * (1 - rate), where=np.abs(gap) > 1e-4)
    surprise = successes - trials * rate
    for last in (False, True):
        kept = 1 / (1 + own * slope)
        tied = common * kept
        precision = 1 + _over_arms(tied * common * slope)
        move = kept * own * surprise + tied * (_over_arms(tied * surprise) / precision)
        if not last:
            rate = expit(mean + move)
            slope = trials * rate * (1 - rate)
            surprise = successes - trials * rate + slope * move
    odds = mean + np.clip(move, -8, 8)
    likelihood = successes * odds - trials * np.log1p(np.exp(odds))
    fit = _over_arms(likelihood - (surprise - slope * move) * move / 2 + np.log(kept) / 2)
    return _Normal(np.clip(odds, -25, 25), own * kept, tied / np.sqrt(precision)), fit - np.log(precision) / 2
