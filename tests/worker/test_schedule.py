"""Which models the worker refreshes, in what order, and that none waits for ever."""

import re
from contextlib import suppress
from itertools import count
from types import SimpleNamespace

import pytest
from django.db import OperationalError, connection
from django.test.utils import CaptureQueriesContext

from models_app.catalog.due import note_change
from models_app.core import clock
from models_app.models import AlgorithmModel, Diagnosis, Due, FeedEntry, RefusedOutcome
from models_app.tasks import SWEEPS
from models_app.worker import schedule
from models_app.worker.refresh import DAILY, refresh
from tests.refreshing import run_worker
from tests.simulated import EVEN, bandit, decide, serve
from tests.support import pass_time, wait_out_silence

pytestmark = pytest.mark.django_db


def refreshed(work=refresh, seconds=60):
    """The keys that one run refreshes, in order. `work` stands in for the refresh."""
    keys = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(schedule, "refresh", lambda model, time: (keys.append(model.key), work(model, time)))
        run_worker(seconds)
    return keys


def take_the_marks(model, _):
    Diagnosis.objects.get_or_create(model=model)
    Due.objects.filter(model=model).delete()


def follow_the_timers(most=8):
    """Refreshes the one model whenever it asks, until it asks for a day's peace."""
    for _ in range(most):
        run_worker()
        ahead = min(Due.objects.values_list("at", flat=True)) - clock.now()
        if ahead > DAILY - 60 * clock.SECOND:
            return
        pass_time(max(ahead, 0) / clock.SECOND)
    pytest.fail("The model never settled down.")


@pytest.fixture
def a_second_a_refresh(monkeypatch):
    monkeypatch.setattr(schedule, "time", SimpleNamespace(monotonic=count().__next__))


def many(prefix, number):
    """As if they had just been created."""
    config = AlgorithmModel.objects.first().config
    models = [AlgorithmModel(key=f"{prefix}{n}", config=config) for n in range(number)]
    note_change(*(model.pk for model in AlgorithmModel.objects.bulk_create(models)))


def test_every_kind_of_change_brings_one_refresh_of_that_model_alone(api):
    api.create()
    api.create(key="idle")
    assert refreshed() == ["m", "idle"]
    decisions = []
    for change in (
        lambda: decisions.extend(api.score_many(2)),
        lambda: api.respond(decisions[0]),
        lambda: api.respond(decisions[0]),
        lambda: api.error("POST", "respond", {"modelKey": "m", "offerId": "a", "outcome": "typo"}),
        wait_out_silence,
        lambda: api.patch(name="New"),
        lambda: api.post("retractions", offerIds=["a", "b"]),
    ):
        change()
        assert (refreshed(), refreshed()) == (["m"], [])
    pass_time(86_401)
    assert sorted(refreshed()) == ["idle", "m"]


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"rewardWaitSeconds": None},
        {"requireImpression": True},
        {"finishWhen": {"decisions": 10}},
        {"finishWhen": {"decisions": 10**6, "at": "2999-01-01T00:00:00Z"}},
        {"attributionSeconds": 60, "retentionSeconds": 120},
        {"control": {"offerId": "a"}},
    ],
    ids=str,
)
def test_an_idle_model_settles_down_to_its_daily_timer(config):
    model = bandit(**EVEN, **config)
    serve(model, {"a": 0.2, "b": 0.3}, 100)
    decide(model, 20)
    follow_the_timers()
    pass_time(86_000)
    assert run_worker() == 0
    pass_time(401)
    follow_the_timers(most=1)
    assert Diagnosis.objects.get().errors == {}


def test_an_idle_run_costs_the_same_few_queries_and_no_write_for_any_number_of_models(settings):
    settings.ALERT_WEBHOOK_URL = "https://hooks.example.com/"  # messages are queued, and nothing sends them
    sweeps = [sweep.work for sweep in SWEEPS if sweep.name in ("refresh", "repairs", "clock")]

    def idle_run():
        for _ in range(3):
            run_worker()
            pass_time(100)
        with CaptureQueriesContext(connection) as queries:
            for sweep in sweeps:
                sweep()
        statements = [query["sql"] for query in queries]
        assert all(each.startswith("SELECT") for each in statements)
        assert not any('FROM "models_app_algorithmmodel"' in each for each in statements)
        return len(statements)

    serve(bandit(finishWhen={"decisions": 10**6}), {"a": 0.2}, 50, hours_ago=1)
    with_one = idle_run()
    many("idle", 10)
    assert idle_run() == with_one <= 9
    with CaptureQueriesContext(connection) as queries:
        assert schedule.refresh_due_models() == 0
    assert len(queries) == 1


def test_busy_and_edited_models_do_not_wait_behind_hundreds_of_new_ones(api, a_second_a_refresh):
    api.create(key="busy")
    refreshed()
    many("before", 200)
    api.create(key="edited")
    seen = []
    for number in range(3):
        api.score("busy")
        api.patch(model="edited", name=f"Name {number}")
        many(f"after{number}-", 100)
        seen += (run := refreshed(take_the_marks, seconds=5))
        assert {"busy", "edited"} < set(run)
    assert seen[:1] == ["before0"]
    seen += refreshed(take_the_marks, seconds=1000)
    assert len(seen) - 6 == len(set(seen)) - 2 == 500


def test_with_too_little_time_for_all_the_models_take_turns(a_second_a_refresh):
    models, seen = [bandit(key) for key in "abc"], []
    for _ in range(4):
        for model in models:
            decide(model, 1)
        seen += refreshed(seconds=1)
    assert "".join(seen) == "acbcacbc"


@pytest.mark.parametrize("error", [ValueError, OperationalError])
def test_a_refresh_that_ends_in_an_error_holds_up_no_other_and_is_tried_again(error):
    for key in ("bad", "good"):
        bandit(key)
    seen = []

    def work(model, seconds):
        seen.append(model.key)
        if model.key == "bad":
            raise error
        refresh(model, seconds)

    for _ in range(2):
        with pytest.raises(error):
            refreshed(work)
    assert (seen, refreshed(), refreshed()) == (["bad", "good", "bad"], ["bad"], [])


@pytest.mark.parametrize("times_out", [False, True], ids=["slow", "timing out"])
def test_a_busy_model_that_takes_every_run_holds_up_no_other(api, a_second_a_refresh, times_out):
    for key in ("busy", "edited"):
        api.create(key=key)
    refreshed()
    api.patch(model="edited", name="New")
    api.create(key="new")
    seen = []

    def work(model, seconds):
        seen.append(model.key)
        if times_out and model.key == "busy":
            raise OperationalError
        refresh(model, seconds)

    for _ in range(2):
        api.score("busy")
        with suppress(OperationalError):
            refreshed(work, seconds=1)
    assert set(seen) == {"busy", "edited", "new"}


@pytest.mark.parametrize("kind", ["decision", "refusal"])
def test_traffic_that_is_due_for_pruning_before_any_refresh_is_still_counted(api, kind):
    api.create(attributionSeconds=1, retentionSeconds=2, rewardWaitSeconds=1)
    refreshed()
    if kind == "decision":
        api.score()
    else:
        api.error("POST", "respond", {"modelKey": "m", "offerId": "a", "outcome": "typo"})
    pass_time(5)
    assert refreshed() == ["m"]
    assert FeedEntry.objects.count() == RefusedOutcome.objects.count() == 0
    assert len(api.get("timeseries")["data"]) == Diagnosis.objects.get().pulls == (kind == "decision")


def test_the_mark_of_a_deleted_model_is_dropped(api):
    api.create()
    model_id = AlgorithmModel.objects.get().pk
    api.ok("DELETE", "algorithm-models/m")
    note_change(model_id)
    assert (run_worker(), Due.objects.count()) == (0, 0)


def lag(api):
    text = api.request("GET", "/metrics", b"", {})[1].decode()
    return float(re.search(r"^kaireon_sweep_lag_seconds (.*)", text, re.M)[1])


def test_the_lag_is_the_age_of_the_oldest_change_timer_or_stale_period(api, monkeypatch):
    assert lag(api) == 0
    api.create(rewardWaitSeconds=100)
    api.score()
    pass_time(40)
    api.score()
    assert lag(api) == pytest.approx(40, abs=5)
    run_worker()
    assert lag(api) == 0
    pass_time(260)  # its timer went off when the first wait ended, which is rounded up a little
    assert lag(api) == pytest.approx(195, abs=10)
    run_worker()
    for hours_ago in (1, 2):
        with clock.shifted(-3600 * hours_ago):
            api.score()
    monkeypatch.setattr("models_app.learning.periods._PERIODS_A_WRITE", 1)
    with clock.shifted(-50):
        run_worker(seconds=0)
    Due.objects.all().delete()
    assert lag(api) == pytest.approx(50, abs=5)
    note_change(AlgorithmModel.objects.get().pk)
    run_worker()
    assert lag(api) == 0
