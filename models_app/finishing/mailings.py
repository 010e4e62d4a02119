"""Tells a mailing from web traffic, and says when its clicks are over. Times are in microseconds."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from django.db.models import QuerySet

from models_app.core import clock
from models_app.learning.period_queries import first_id_at
from models_app.models import AlgorithmModel, ListedOutcome, Outcome

_MINUTE, _HOUR = 60 * clock.SECOND, 3600 * clock.SECOND
#: This many decisions within a minute are a burst.
_BURST = 100
#: Visitors see an offer as it is scored, and readers much later. So this many rewards within the wait, among
#: the latest, show web traffic. Fewer may be somebody's trials.
_PROMPT_REWARDS, _LATEST_REWARDS = 3, 1000
#: With fewer rewards than this, a mailing may not have gone out yet.
_FEWEST_REWARDS = 5
#: An uploaded list holds all the outcomes, so this need only outlast the pauses while it is stored.
_QUIET_AFTER_UPLOAD = 10 * clock.SECOND


class Mailing(NamedTuple):
    sent: int
    start: int  # no decision of it is older


def scored_mailing(model: AlgorithmModel, times: Sequence[int]) -> Mailing | None:
    """The latest mailing among decisions made at these times, newest first.

    That is a burst of decisions, unless rewards come promptly or traffic is steady. Without a wait, only
    answered decisions are pulls, so there is nothing to await.
    """
    spans = zip(times, times[_BURST - 1 :], strict=False)
    sent = next((last for last, first in spans if last - first <= _MINUTE), None)
    wait = model.settings.reward_wait_seconds
    if sent is None or wait is None or _has_prompt_rewards(model, wait) or _has_steady_traffic(model):
        return None
    return Mailing(sent, start=sent - _HOUR)


def awaited_until(model: AlgorithmModel, mailing: Mailing) -> int:
    """When the mailing's rewards are over, if no more come. At the latest, when its attribution ends.

    Clicks thin out as a mailing ages. So they are over once none has come for as long as the last one took,
    and for an hour at least, since link scanners click well before any reader.
    """
    limit = mailing.sent + model.settings.rules().attribution
    rewards = _rewards(model).filter(
        received_at__gte=mailing.sent, decision_id__gte=first_id_at(mailing.start)
    )
    latest = list(rewards.values_list("id", "received_at")[:_FEWEST_REWARDS])
    if len(latest) < _FEWEST_REWARDS:
        return limit
    outcome_id, last = latest[0][0], clock.to_micros(latest[0][1])
    is_uploaded = ListedOutcome.objects.filter(outcome_id=outcome_id).exists()
    quiet = _QUIET_AFTER_UPLOAD if is_uploaded else max(last - mailing.sent, _HOUR)
    return min(last + quiet, limit)


def _rewards(model: AlgorithmModel) -> QuerySet[Outcome]:
    """The outcomes that earned something, newest first."""
    return Outcome.objects.newest_first().filter(model=model, worth__gt=0, decision__reward__gt=0)


def _has_prompt_rewards(model: AlgorithmModel, wait_seconds: float) -> bool:
    latest = _rewards(model).values_list("decision_id", "received_at")[:_LATEST_REWARDS]
    delays = (clock.to_micros(at) - clock.instant_of(id_.hex) for id_, at in latest)
    return sum(delay <= wait_seconds * clock.SECOND for delay in delays) >= _PROMPT_REWARDS


def _has_steady_traffic(model: AlgorithmModel) -> bool:
    """Whether there were decisions in every ten minutes of the last hour."""
    now = clock.now()
    edges = map(first_id_at, range(now - _HOUR, now + 1, 10 * _MINUTE))
    return all(model.decisions.filter(id__range=span).exists() for span in pairwise(edges))
