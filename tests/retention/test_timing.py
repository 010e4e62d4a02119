"""Rows go on time when nothing but the refresh's own timers wakes the worker."""

import pytest
from django.db.models import Min

from models_app.core import clock
from models_app.models import Decision, Diagnosis, FeedEntry, Outcome, RefusedOutcome, ScoreKey
from models_app.models.due import Due
from models_app.worker.schedule import refresh_due_models
from tests.retention.conftest import HOUR
from tests.support import pass_time

pytestmark = pytest.mark.slow

DAY = 24 * HOUR
TIMES = {Decision: "decided_at", Outcome: "received_at", FeedEntry: "at", RefusedOutcome: "received_at"}


def now():
    return clock.now() / clock.SECOND


def next_refresh():
    """The worker looks once a second, for a model that is due and has had its rest."""
    rests_until = Diagnosis.objects.values_list("rests_until", flat=True).first() or 0
    return max(Due.objects.aggregate(at=Min("at"))["at"], rests_until, clock.now()) / clock.SECOND + 1


def ages(table):
    return [now() - getattr(row, TIMES[table]).timestamp() for row in table.objects.all()]


@pytest.mark.parametrize(
    ("retention", "gap", "visits", "size"),
    [
        pytest.param(20, 4, 15, 2, id="20 s, steady"),
        pytest.param(100, 15, 12, 400, id="100 s, several periods"),
        pytest.param(100, 130, 3, 1, id="100 s, sparse"),
        pytest.param(HOUR, 200, 8, 2, id="an hour, steady"),
        pytest.param(2 * DAY, 590, 8, 2, id="2 days, steady"),
        pytest.param(7 * DAY, 3 * DAY, 2, 1, id="7 days, sparse"),
    ],
)
def test_rows_go_within_a_tenth_of_the_retention_and_a_minute_and_at_most_an_hour(
    api, retention, gap, visits, size
):
    pass_time(HOUR - 59)  # to the start of an hour, so that a period is as long as it can be
    api.create("a", attributionSeconds=retention, retentionSeconds=retention)
    oldest_allowed = retention + min(retention / 10 + 60, HOUR)
    planned, made, last = [now() + gap * n for n in range(visits)], [], None
    while planned or any(table.objects.exists() for table in (*TIMES, ScoreKey)):
        pass_time(max(min([next_refresh(), *planned[:1]]) - now(), 0))
        assert max((age for table in TIMES for age in ages(table)), default=0) <= oldest_allowed
        if planned and planned[0] <= now():
            made.append(planned.pop(0))
            if last and gap < retention:  # it comes after its decision, so it can outlive it
                api.respond(last), api.respond(last)
            if size > 1:
                api.score_many(size - 1)
            last = api.score(idempotencyKey=len(made))
        else:
            refresh_due_models()
        assert Decision.objects.count() >= size * sum(now() - at < retention for at in made)
    assert api.counts() == {"a": (visits * size, visits - 1 if gap < retention else 0)}
