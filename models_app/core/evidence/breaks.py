"""Tests whether much-served arms have broken, as when a landing page goes down.

While they have nearly all the traffic, that looks the same as a tracking outage. So there are two steps.

1. An alarm compares the arms with their own past. It makes them suspects, and `auto` then serves others more.
2. A sequential test (Wald's) looks at who gets the rewards that do come. It confirms the break or clears it.

All evidence here is a log-likelihood ratio.
"""

from typing import NamedTuple

import numpy as np

from models_app.core.arms import Floats, Indices, Mask

#: The rate before a fall is taken over this many successes, or over the last few of them if that is lower.
_BASELINE, _LAST_FEW = 60, 15
#: Arms are watched once they have had this many successes, and while they have this share of the trials.
_FEWEST, _LEAST_SHARE = 10, 0.1
#: Shares of the former rate: the most that raises an alarm, and the one that the tests take as broken.
_FALL, _BROKEN = 0.3, 0.2
#: The tracker follows a fall by itself after this many more successes, unless the fall is to this share.
_ENOUGH, _STEEP = 25, 0.25
#: Seldom-served arms are taken to earn at most this share of what the leaders did.
_MOST_OF_OTHERS = 2 / 3
#: The evidence that raises an alarm, and the evidence that the other arms fell too, which calls it off.
_ALARM, _ALL_FELL = 7, 5
#: The sequential test confirms at the first. The second will do if the alarm has grown to the third by then.
_CONFIRMED, _CONFIRMED_EARLY, _LOUD_ALARM = 12, 6, 13
#: When the test loses this much from its peak, broken arms are suspects again. The second clears any.
_DOUBTED, _CLEARED = 1.5, 3.5
_MOST_RECOVERIES = 3


class Timeline(NamedTuple):
    """Some arms' counts by moment."""

    trials: Floats
    successes: Floats

    def since(self, moment: int) -> "Timeline":
        return Timeline(self.trials[moment:], self.successes[moment:])

    def before_each(self) -> "Timeline":
        """The sums before each moment, and last the totals."""
        return Timeline(*(np.append(0, each.cumsum()) for each in self))

    def fall_from(self, rate: float) -> Floats:
        """The evidence before each moment that the rate is no longer this one, but broken."""
        trials, successes = self.before_each()
        return _fall(successes, trials * rate)


class Alarms(NamedTuple):
    """The moments at which the arms may have fallen, in order."""

    moment: Indices
    baseline_from: Indices  # the first moment of the rate `before`
    before: Floats
    evidence: Floats


class Fall(NamedTuple):
    moment: int
    before: float
    after: Timeline
    confirmed_in: int | None  # the moment
    is_suspect: bool  # not confirmed yet, or with a reward that may mean that it is mended


def find_alarms(own: Timeline, all_trials: Floats) -> Alarms:
    """Tries each moment after a success. The test allows for the noise in the rate before."""
    (trials, successes), everyone = own.before_each(), np.append(0, all_trials.cumsum())
    at = np.flatnonzero(own.successes[:-1]) + 1
    at = at[(successes[at] >= _FEWEST) & (trials[at] < trials[-1])]
    back = np.maximum(successes.searchsorted(successes[at] - [[_BASELINE], [_LAST_FEW]], "right") - 1, 0)
    before = ((successes[at] - successes[back]) / (trials[at] - trials[back] + 1e-9)).min(axis=0)
    had, has, back = successes[at] - successes[back[0]], successes[-1] - successes[at], back[0]
    expected = (trials[-1] - trials[at]) * before
    fall = np.clip(has / expected, 1e-9, _FALL)
    evidence = has * np.log(fall) + (had + has) * np.log((had + expected) / (had + fall * expected))
    rings = (evidence >= _ALARM) & ((has < _ENOUGH) | (has <= _STEEP * expected))
    rings &= trials[at] - trials[back] >= _LEAST_SHARE * (everyone[at] - everyone[back])
    return Alarms(at[rings], back[rings], before[rings], evidence[rings])


def find_fall(
    own: Timeline, others: Timeline, all_trials: Floats, *, may_suspect: bool, most_lead: float
) -> tuple[Fall | None, Mask]:
    """The arms' present fall, and the moments at which they were broken or are suspected to be."""
    is_down = np.zeros(len(all_trials), dtype=bool)
    for _ in range(_MOST_RECOVERIES):
        own = Timeline(*(each * ~is_down for each in own))
        if (alarm := _alone(find_alarms(own, all_trials), own, others)) is None:
            break
        moment, before, lead = alarm
        after = own.since(moment)
        test = _Test(after, others.since(moment), before, min(lead, most_lead))
        if test.is_cleared:
            if test.confirmed_after is None:
                break
            is_down[moment : moment + test.evidence.argmax()] = (
                True  # It was mended, and may have broken again.
            )
            continue
        if test.confirmed_after is None:
            if not may_suspect or test.earns_again:
                break
            fall = Fall(moment, before, after, None, True)
        else:
            fall = Fall(
                moment, before, after, moment + test.confirmed_after - 1, may_suspect and test.is_doubted
            )
        is_down[moment:] = True
        return fall, is_down
    return None, is_down


def _alone(alarms: Alarms, own: Timeline, others: Timeline) -> tuple[int, float, float] | None:
    """The loudest alarm at which the others did not fall too: its moment, the rate before, and its lead."""
    at, share = alarms.moment, own.trials / np.maximum(own.trials + others.trials, 1e-200)
    # The lead is the Mantel–Haenszel ratio of the two rates, which compares them only within a moment.
    ours, theirs = (own.successes * (1 - share)).cumsum(), (others.successes * share).cumsum()
    lead = (ours[at - 1] + 1) / (theirs[at - 1] + 1)
    trials, successes = (each[-1] - each[at] for each in others.before_each())
    all_fell = _fall(successes, trials * _rate_of_others(alarms.before, lead)) >= _ALL_FELL
    # A rate from before all fell says nothing about a later fall.
    counts = alarms.baseline_from >= np.maximum.accumulate(at * all_fell)
    if not counts.any():
        return None
    best = int((alarms.evidence * counts).argmax())
    return int(at[best]), float(alarms.before[best]), float(lead[best])


def _rate_of_others(before: Floats | float, lead: Floats | float) -> Floats:
    return np.asarray(before * np.minimum(1 / lead, _MOST_OF_OTHERS))


def _fall(successes: Floats, expected: Floats) -> Floats:
    return (1 - _BROKEN) * expected + np.log(_BROKEN) * successes


class _Test:
    """The sequential test: are the arms now far behind the others, or do they still have their `lead`?

    A moment without any reward gives no evidence, so an outage or an unreported mailing confirms nothing.
    """

    def __init__(self, own: Timeline, others: Timeline, before: float, lead: float) -> None:
        behind = _BROKEN * min(lead, 1)
        then, now = (ratio * own.trials + others.trials + 1e-200 for ratio in (lead, behind))
        steps = own.successes * np.log(behind / lead) + (own.successes + others.successes) * np.log(
            then / now
        )
        evidence = np.append(0, steps.cumsum())
        setback = np.maximum.accumulate(evidence) - evidence
        self.is_cleared, self.is_doubted = bool(setback.max() >= _CLEARED), bool(setback[-1] >= _DOUBTED)
        #: Before each moment, until the arms were cleared.
        self.evidence = evidence[: np.append(setback >= _CLEARED, True).argmax()]
        alarm = own.fall_from(before)
        #: After an outage, the leaders' own rewards show that they work long before this test would.
        self.earns_again = bool(alarm.max() - alarm[-1] >= _CLEARED)
        # An outage makes any alarm loud, so there must have been none.
        had_outage = others.fall_from(float(_rate_of_others(before, lead))).max() >= _ALL_FELL
        is_loud = alarm[(evidence >= _CONFIRMED_EARLY).argmax()] >= _LOUD_ALARM and not had_outage
        enough = self.evidence >= (_CONFIRMED_EARLY if is_loud else _CONFIRMED)
        #: The number of moments that it took.
        self.confirmed_after = int(enough.argmax()) if enough.any() else None
