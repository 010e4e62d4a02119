"""Notices a much-served arm whose rewards stop, as when its landing page goes down.

While one arm has nearly all the traffic, that looks the same as a tracking outage. So there are two tests.
The alarm compares the arm with its own past, and makes it a suspect: `auto` then serves the others more. The
second test is sequential (Wald's), on who gets the rewards that do come, and confirms the break or clears it.
Both are log-likelihood ratios.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from models_app.core.arms import Floats, Mask

#: An arm is compared with its rate over this many successes. It needs the fewest, and this share of trials.
_BASELINE, _FEWEST, _LEAST_SHARE = 60, 10, 0.1
#: Shares of an arm's former rate: the most that raises the alarm, and the one that the later tests expect.
_FALL, _BROKEN = 0.3, 0.2
#: The evidence for an alarm, and for calling it off because the others fell too.
_ALARM, _ALL_FELL = 7, 5
#: The evidence that confirms a break. Half of it will do if by then the arm alone has a `_PLAIN` fall.
_CONFIRMED, _PLAIN = 12, 13
#: Losing this much of that evidence makes a broken arm a suspect again, and this much clears any.
_DOUBTED, _CLEARED = 1.5, 3.5
#: With this many successes since the fall, the tracker can follow it without help, unless it is steep.
_ENOUGH, _STEEP = 25, 0.25
#: A leader is taken to have been at least this many times as good as the others, which were seldom served.
_LEAST_LEAD = 1.5
_MOST_RECOVERIES = 3


@dataclass(frozen=True)
class Break:
    """An arm that has fallen. Rates are on the fit's `Scale`, and times in seconds."""

    arm: int
    since: float
    before: float
    trials: float  # since then
    successes: float
    confirmed_at: float  # 0 while it is only suspected
    is_suspect: bool  # not confirmed yet, or with a reward that may mean it is mended

    @property
    def rate(self) -> float:
        return min((self.successes + 0.5) / self.trials, self.before)


class Timeline(NamedTuple):
    """One arm's counts by moment, and all the other arms' together."""

    times: Floats
    trials: Floats
    successes: Floats
    other_trials: Floats
    other_successes: Floats


def find_break(arm: int, line: Timeline, *, may_suspect: bool) -> tuple[Break | None, Mask]:
    """The arm's present break, and the moments at which it was broken or is suspected to be."""
    is_down = np.zeros(len(line.times), dtype=bool)
    for _ in range(_MOST_RECOVERIES):
        line = line._replace(trials=line.trials * ~is_down, successes=line.successes * ~is_down)
        if (alarm := _alarm(line)) is None:
            break
        first, before, lead = alarm
        after = Timeline(*(each[first:] for each in line))
        evidence = np.append(0, _against_the_others(after, lead).cumsum())
        setback = np.maximum.accumulate(evidence) - evidence
        # The test ends when the arm is cleared. What follows says nothing more about this break.
        end = int(np.append(setback >= _CLEARED, True).argmax())
        fall = np.append(0, _has_fallen(after.successes, after.trials * before).cumsum())
        others = _has_fallen(after.other_successes, after.other_trials * before / max(lead, _LEAST_LEAD))
        is_plain = fall[(evidence >= _CONFIRMED / 2).argmax()] >= _PLAIN and others.cumsum().max() < _ALL_FELL
        is_confirmed = evidence[:end] >= (_CONFIRMED / 2 if is_plain else _CONFIRMED)
        if end < len(evidence):
            if not is_confirmed.any():
                break
            is_down[first : first + evidence[:end].argmax()] = True
            continue
        # After a silent spell of all arms, the leader's own rewards clear it long before the test would.
        if not is_confirmed.any() and (not may_suspect or fall.max() - fall[-1] >= _CLEARED):
            break
        is_down[first:] = True
        confirmed_at = float(after.times[is_confirmed.argmax() - 1]) if is_confirmed.any() else 0.0
        counts = float(after.trials.sum()), float(after.successes.sum())
        is_suspect = not confirmed_at or bool(may_suspect and setback[-1] >= _DOUBTED)
        return Break(arm, float(after.times[0]), before, *counts, confirmed_at, is_suspect), is_down
    return None, is_down


def _alarm(line: Timeline) -> tuple[int, float, float] | None:
    """The likeliest moment at which the arm fell alone, its rate before, and that over the others' rate."""
    trials, successes, other_trials, other_successes = (np.append(0, each.cumsum()) for each in line[1:])
    at = np.flatnonzero(line.successes[:-1]) + 1
    at = at[(successes[at] >= _FEWEST) & (trials[at] > 0) & (trials[at] < trials[-1])]
    back = np.maximum(successes.searchsorted(successes[at] - _BASELINE, "right") - 1, 0)
    had, had_trials = successes[at] - successes[back], trials[at] - trials[back] + 1e-9
    has, has_trials = successes[-1] - successes[at], trials[-1] - trials[at]
    before = had / had_trials
    ratio = has / has_trials / before
    fall = np.clip(ratio, 1e-9, _FALL)
    alarm = has * np.log(fall) + (had + has) * np.log(
        (had_trials + has_trials) / (had_trials + fall * has_trials)
    )
    rings = (alarm >= _ALARM) & ((has < _ENOUGH) | (ratio <= _STEEP))
    rings &= had_trials >= _LEAST_SHARE * (had_trials + other_trials[at] - other_trials[back])
    if not rings.any():
        return None
    # The Mantel–Haenszel ratio, which compares rates only within a moment.
    share = line.trials / np.maximum(line.trials + line.other_trials, 1e-200)
    ours, theirs = (line.successes * (1 - share)).cumsum(), (line.other_successes * share).cumsum()
    lead = (ours[at - 1] + 1) / (theirs[at - 1] + 1)
    expected = (other_trials[-1] - other_trials[at]) * before / np.maximum(lead, _LEAST_LEAD)
    rings &= _has_fallen(other_successes[-1] - other_successes[at], expected) < _ALL_FELL
    best = int(np.where(rings, alarm, 0).argmax())
    return (int(at[best]), float(before[best]), float(lead[best])) if rings.any() else None


def _has_fallen(successes: Floats, expected: Floats) -> Floats:
    return (1 - _BROKEN) * expected + np.log(_BROKEN) * successes


def _against_the_others(line: Timeline, lead: float) -> Floats:
    """Each moment's evidence that the arm is now far behind the others, against its still having its `lead`.

    A moment without any reward gives none, so an outage or an unreported mailing cannot confirm a break.
    """
    behind = _BROKEN * min(lead, 1)
    then, now = (ratio * line.trials + line.other_trials + 1e-200 for ratio in (lead, behind))
    return line.successes * np.log(behind / lead) + (line.successes + line.other_successes) * np.log(
        then / now
    )
