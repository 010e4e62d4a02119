"""When a model's outcomes last came, and how long they usually take. Times are in microseconds."""

from collections.abc import Iterator

import numpy as np
from django.db.models import QuerySet

from models_app.core import clock
from models_app.core.accounting import IMPRESSION
from models_app.learning.standings import ModelArms
from models_app.models import AlgorithmModel, Level, Outcome, Tally

_SAMPLE, _SAMPLE_OF_AN_UPLOAD = 1000, 200
_UPLOADS = 7
_SMALLEST_UPLOAD = 20
_MINUTE = Level.MINUTE.span
#: A longer pause than this between rewards separates one upload from the next.
_PAUSE = 2 * _MINUTE


def last_outcome(arms: ModelArms) -> int:
    """When the last reward came, or 0. Other outcomes are ignored: they can go on while rewards are lost."""
    rewarded = Tally.objects.filter(model=arms.model, rewarded__gt=0).order_by("-start").first()
    if rewarded is None or arms.last_outcome_at is None:
        return 0
    return min(clock.to_micros(arms.last_outcome_at), clock.to_micros(rewarded.start) + _MINUTE)


def usual_delay(model: AlgorithmModel, *, of_failures_too: bool = False) -> int:
    """The 90th percentile of the delay from decision to reward, over the latest rewards.

    If outcomes come in uploads, it is the longest such delay among the last few uploads.
    """
    outcomes = Outcome.objects.filter(model=model)
    delay = _delay(outcomes.newest_first()[:_SAMPLE], of_failures_too)
    for start, end in _bursts(model):
        # A sorted file ends with its newest decisions, which say nothing of how long the oldest waited.
        first = outcomes.filter(received_at__gte=start, received_at__lt=end).oldest_first()
        waited = _delay(first[:_SAMPLE_OF_AN_UPLOAD], of_failures_too)
        if waited < end - start:
            break  # live traffic, and no upload
        delay = max(delay, waited)
    return delay


def _bursts(model: AlgorithmModel) -> Iterator[tuple[int, int]]:
    """The start and end of each recent burst of rewards, newest first, until one is too small an upload."""
    tallies = Tally.objects.filter(model=model, rewarded__gt=0).order_by("-start")
    minutes = [(clock.to_micros(at), count) for at, count in tallies.values_list("start", "rewarded")[:300]]
    if not minutes:
        return
    starts, counts = np.array(minutes, dtype=np.int64).T
    pauses = np.flatnonzero(-np.diff(starts) > _PAUSE) + 1
    for run in np.split(np.arange(len(minutes)), pauses)[:_UPLOADS]:
        if counts[run].sum() < _SMALLEST_UPLOAD:
            return
        yield int(starts[run[-1]]), int(starts[run[0]]) + _MINUTE


def _delay(outcomes: QuerySet[Outcome], of_failures_too: bool) -> int:
    delays = [
        clock.to_micros(received) - clock.instant_of(decision_id.hex)
        for received, decision_id, name, matched_by, reason, reward in outcomes.values_list(
            "received_at", "decision_id", "name", "matched_by", "reason", "decision__reward"
        )
        if (reward or of_failures_too) and name != IMPRESSION and matched_by != "new" and not reason
    ]
    return max(int(np.quantile(delays, 0.9)), 0) if delays else 0
