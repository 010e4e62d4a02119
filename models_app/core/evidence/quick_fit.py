"""A fit from totals alone, for a model that has no stored fit and for simulations of many runs."""

from collections.abc import Sequence

import numpy as np

from models_app.core.arms import ArmStats
from models_app.core.evidence.belief import Belief
from models_app.core.evidence.scale import Scale, usual_rate
from models_app.core.evidence.tracking import Start, Steps, step_of, ticks_of, track
from models_app.core.evidence.trials import signal_of, with_priors


def fit_counts(history: Sequence[ArmStats], continuous: bool) -> Belief:
    """Assumes that visitors are alike and that rewards come at once.

    `history` has the totals after each moment, by arm or by run and arm. The first is the opening balance.
    """
    totals, arms = with_priors(history[-1]), history[-1].pulls.shape[-1]
    scale = Scale.continuous(totals, signed=True) if continuous else Scale.binary(totals)
    trials, successes = scale.as_trials(totals.pulls, totals.total_reward)
    rate = usual_rate(trials.sum(axis=-1), successes.sum(axis=-1))
    pulls = np.diff([stats.pulls for stats in history], axis=0, prepend=0)
    counts = scale.as_trials(pulls, np.diff([stats.total_reward for stats in history], axis=0, prepend=0))
    ticks = ticks_of(pulls.sum(axis=-1), counts[0].sum(axis=-1) * rate * (1 - rate), arms).reshape(
        len(pulls), -1
    )
    ticks[0] = 0
    step = step_of(ticks[::-1].mean(axis=1).cumsum()[::-1], arms)
    step[0] = np.inf
    firsts = np.flatnonzero(np.diff(step, prepend=-1))
    by_run = (each.reshape(len(pulls), -1, arms) for each in counts)
    start = Start(rate.reshape(-1), np.zeros((rate.size, arms)), np.full(rate.size, np.nan))
    tracked = track(Steps(*(np.add.reduceat(each, firsts) for each in (*by_run, ticks))), start)
    odds, information = (each.reshape(trials.shape) for each in tracked)
    belief = Belief.around(odds, information, signal_of(trials, rate[..., None]), scale)
    if not totals.prior_alpha.any():
        return belief
    return belief.plus(
        *scale.as_trials(totals.prior_alpha + totals.prior_beta, totals.prior_alpha), own_level=False
    )
