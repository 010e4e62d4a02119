import pytest
from django.db import connection

from models_app.core import clock
from models_app.core.arm_rows import decisions_made
from models_app.models import AlgorithmModel
from tests.support import wait_out_silence


def answer(api, decisions, outcome):
    outcomes = [{"recommendationId": each["recommendationId"], "outcome": outcome} for each in decisions]
    api.ok("POST", "respond/bulk", {"outcomes": outcomes})


def test_answered_decisions_are_passed_over_without_the_lock_and_their_waits_go(api, monkeypatch):
    api.create("a")
    answer(api, api.score_many(300), "click")
    assert 1 <= Wait.objects.count() <= 2
    monkeypatch.setattr(silence, "lock_models", None)
    assert (wait_out_silence(), api.counts(), Wait.objects.count()) == (0, {"a": (300, 300)}, 0)


def test_an_outcome_that_comes_between_the_look_and_the_lock_counts_once(api, monkeypatch):
    api.create("a")
    decisions, look = api.score_many(3), silence.due_decisions

    def look_and_lose_the_race(*arguments):
        found = look(*arguments)
        api.respond(decisions[0])
        return found

    monkeypatch.setattr(silence, "due_decisions", look_and_lose_the_race)
    assert (wait_out_silence(), api.counts()) == (2, {"a": (3, 1)})


def test_decisions_of_one_millisecond_fall_due_apart_when_impressions_start_their_waits(api):
    api.create("a", requireImpression=True)
    first, second, _ = api.score_many(3)
    model = AlgorithmModel.objects.get()
    assert (decisions_made(model), Wait.objects.count()) == (0, 0)
    answer(api, [first], "impression")
    with clock.shifted(60):
        answer(api, [second], "impression")
    assert decisions_made(model) == 2
    assert [wait_out_silence(seconds) for seconds in (11, 65, 71, 3600)] == [1, 0, 1, 0]
    assert (decisions_made(model), Wait.objects.count()) == (2, 0)


def test_an_outcome_that_leaves_the_due_time_adds_no_wait(api):
    api.create("a")
    answer(api, [api.score()], "impression")
    assert Wait.objects.count() == 1


def test_postgresql_answers_a_known_customers_decision_without_touching_its_indexes(api):
    if connection.vendor != "postgresql":
        pytest.skip("It is about PostgreSQL's heap-only updates.")
    api.create("a")
    with connection.cursor() as cursor:
        cursor.execute("TRUNCATE models_app_decision")  # other tests' dead rows fill its pages
        counts = """SELECT pg_stat_get_xact_tuples_hot_updated('models_app_decision'::regclass)"""
        cursor.execute(counts)
        (before,) = cursor.fetchone()
        answer(api, api.score_many(500, customerId="c"), "click")
        cursor.execute(counts)
        assert cursor.fetchone()[0] - before == 500


def test_waits_that_lie_apart_are_each_counted_once(api):
    api.create("a", rewardWaitSeconds=3600)
    for seconds in (-900, -180, -120, -120, 0):
        with clock.shifted(seconds):
            api.respond(api.score_many(3)[0])
    assert decisions_made(AlgorithmModel.objects.get()) == 15
