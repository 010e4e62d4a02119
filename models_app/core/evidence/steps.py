"""Buckets counts by time into the Kalman filter's steps. Older steps are longer, so there are never many."""

from typing import NamedTuple

import numpy as np

from models_app.core.arms import Floats, Indices
from models_app.core.evidence.scale import log_odds, odds_shift, rebase_counts, usual_rate
from models_app.core.evidence.sums import sum_by, table
from models_app.core.evidence.tracking import Steps, step_of

_MOMENT_PRIOR_SUCCESSES, _ARM_PRIOR_SUCCESSES = 3.0, 2.0


class Moments(NamedTuple):
    """Parallel arrays with an entry per cell. `moment` numbers the distinct times, in order."""

    moment: Indices
    arm: Indices
    trials: Floats
    successes: Floats


def in_steps(cells: Moments, ticks: Floats, arms: int, rate: float) -> Steps:
    """One model's counts by step and arm, after an empty first step. `ticks` has each moment's length."""
    moment, arm, trials, successes = cells
    back = step_of(ticks[::-1].cumsum()[::-1] - ticks / 2, arms)
    step_by_moment = (np.diff(back, prepend=np.inf) < 0).cumsum()
    step, shape = step_by_moment[moment], (step_by_moment.max(initial=0) + 1, arms)
    step_trials, step_successes = (table(step, arm, counts, shape) for counts in (trials, successes))
    # A long step spans good and bad times. Take out each moment's shared shift, so that an arm does not gain
    # from having been served more in the good ones.
    totals = sum_by(moment, trials), sum_by(moment, successes)
    borrowed = _ARM_PRIOR_SUCCESSES / (rate * (1 - rate))
    for _ in range(2):
        usual = usual_rate(step_trials.sum(axis=1), step_successes.sum(axis=1))[:, None]
        rates = (np.clip(step_successes, 0, step_trials) + borrowed * usual) / (step_trials + borrowed)
        shift = odds_shift(*totals, sum_by(moment, trials * rates[step, arm]), _MOMENT_PRIOR_SUCCESSES)
        # Borrowing misjudges a step's level where arms are far apart. Only departures from it are taken out.
        level = sum_by(step_by_moment, shift * totals[0]) / (sum_by(step_by_moment, totals[0]) + 1e-200)
        shift -= level[step_by_moment]
        moved = rebase_counts(trials, successes, log_odds(rates, np.ones(1))[step, arm], shift[moment])
        step_trials, step_successes = (table(step, arm, counts, shape) for counts in moved)
    return Steps(step_trials, step_successes, sum_by(step_by_moment, ticks, shape[0]))
