"""The loop that the sweeps share: whom it visits, and that nobody waits for ever."""

from contextlib import suppress
from itertools import count
from types import SimpleNamespace

import pytest
from django.db import OperationalError, connection
from django.test.utils import CaptureQueriesContext

from benchmarks.load import Visit
from models_app.catalog.due import note_change
from models_app.core import clock
from models_app.models import AlgorithmModel, FeedEntry, RefusedOutcome
from models_app.tasks import SWEEPS
from tests.simulated import bandit, decide, serve
from tests.support import wait_out_silence

pytestmark = pytest.mark.django_db


def visited(visit=lambda model: None, seconds=60, later=0):
    """The keys that one run visits, in order. `visit` gives the turn's `again_at`."""
    keys = []

    def note(model, deadline):
        keys.append(model.key)
        return Turn(1, visit(model))

    with clock.shifted(later):
        visit_models("test", note, seconds=seconds)
    return keys


@pytest.fixture
def a_second_a_visit(monkeypatch):
    monkeypatch.setattr(turns, "time", SimpleNamespace(monotonic=count().__next__))


def many(number, **fields):
    config = AlgorithmModel.objects.first().config
    return AlgorithmModel.objects.bulk_create(
        AlgorithmModel(key=f"old{n}", config=config, **fields) for n in range(number)
    )


def test_every_kind_of_change_brings_one_visit_to_that_model_alone(api):
    api.create()
    api.create(key="idle")
    assert visited() == ["m", "idle"]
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
        assert (visited(), visited()) == (["m"], [])
    assert visited(later=86_401) == ["m", "idle"]


def test_a_visit_comes_back_at_its_time_or_when_the_clock_is_set_back():
    bandit()
    for _ in range(2):
        assert visited(lambda model: clock.now() + 600 * clock.SECOND, later=3600) == ["shop"]
        assert visited(later=4100) == []
        note_change(AlgorithmModel.objects.get().pk)
    visited(lambda model: clock.now() + 600 * clock.SECOND, later=3600)
    assert visited(lambda model: clock.now() + 600 * clock.SECOND) == ["shop"]
    assert (visited(later=599), visited(later=601), Visit.objects.count()) == ([], ["shop"], 0)


def test_a_commit_that_lands_after_a_higher_id_is_still_seen():
    slow, quick = bandit("slow"), bandit("quick")
    decide(quick, 1)
    visited()
    decide(slow, 1)
    decide(quick, 1)
    entry = FeedEntry.objects.get(model=slow)
    FeedEntry.objects.filter(model=slow).delete()
    assert visited() == ["quick"]
    entry.save()
    assert (visited(), visited()) == (["slow"], [])


def test_a_sweep_that_is_far_behind_misses_no_model(monkeypatch):
    monkeypatch.setattr(changes, "_MOST_ROWS", 3)
    quiet, busy, _ = bandit("quiet"), bandit("busy"), bandit("idle")
    visited()
    for model in (quiet, *[busy] * 5):
        decide(model, 1)
    assert (sorted(visited()), visited()) == (["busy", "quiet"], [])


def test_changes_are_kept_until_every_sweep_has_read_them():
    model = bandit()
    visited()
    note_change(model.pk)
    visit_models("other", lambda *_: Turn(), seconds=1)
    forget_read_changes()
    assert visited() == ["shop"]
    visit_models("other", lambda *_: Turn(), seconds=1)
    with clock.shifted(400):  # no lower id can still commit
        for sweep in ("test", "other"):
            visit_models(sweep, lambda *_: Turn(), seconds=1)
        forget_read_changes()
    assert not Change.objects.exists()


def test_live_and_edited_models_do_not_wait_for_the_first_round(api, a_second_a_visit):
    api.create(key="edited")
    many(200, status="archived")
    api.create(key="live")
    seen = visited(seconds=4)
    for number in range(3):
        api.score("live")
        api.patch(model="edited", name=f"Name {number}")
        seen += (run := visited(seconds=4))
        assert {"live", "edited"} < set(run)
    seen += visited(seconds=1000)
    assert [key for key in seen if key.startswith("old")] == [f"old{n}" for n in range(200)]


def test_with_too_little_time_for_all_the_models_take_turns(a_second_a_visit):
    models = [bandit(key) for key in "abc"]
    seen = []
    for _ in range(6):
        for model in models:
            decide(model, 1)
        seen += visited(lambda model: AGAIN if model.key == "a" else None, seconds=1)
    assert "".join(seen) == "abcabc"


@pytest.mark.parametrize("error", [ValueError, OperationalError])
def test_a_model_that_fails_or_times_out_holds_up_no_other_and_is_tried_again(error):
    for key in ("bad", "good"):
        bandit(key)
    seen = []

    def visit(model):
        seen.append(model.key)
        if model.key == "bad":
            raise error

    for _ in range(2):
        with pytest.raises(error):
            visited(visit)
    assert (seen, visited(), visited()) == (["bad", "good", "bad"], ["bad"], [])


def test_idle_sweeps_write_nothing_and_read_no_model(settings):
    settings.ALERT_WEBHOOK_URL = "https://hooks.example.com/"  # messages are queued, and nothing sends them
    serve(bandit(finishWhen={"decisions": 10**6}), {"a": 0.2}, 50, hours_ago=1)
    sweeps = [sweep.work for sweep in SWEEPS if sweep.name not in ("alerts", "jobs")]
    for later in (0, 100, 200, 600):
        with clock.shifted(later):
            for sweep in sweeps:
                sweep()
    with clock.shifted(7200), CaptureQueriesContext(connection) as queries:
        for sweep in sweeps:
            sweep()
    statements = [query["sql"] or "" for query in queries]
    assert [each for each in statements if "_visit" in each and not each.startswith("SELECT")] == []
    assert [each for each in statements if 'FROM "models_app_algorithmmodel"' in each] == []


@pytest.mark.parametrize("times_out", [False, True], ids=["slow", "timing out"])
def test_a_live_model_that_takes_every_run_holds_up_no_other_lane(api, a_second_a_visit, times_out):
    for key in ("live", "edited"):
        api.create(key=key)
    visited()
    api.patch(model="edited", name="New")
    api.create(key="new")
    seen = []

    def visit(model):
        seen.append(model.key)
        if times_out and model.key == "live":
            raise OperationalError

    for _ in range(2):
        api.score("live")
        with suppress(OperationalError):
            visited(visit, seconds=1)
    assert set(seen) == {"live", "edited", "new"}


def test_a_change_is_kept_when_another_worker_settles_the_models_older_visit(a_second_a_visit):
    models = [bandit(key) for key in "ab"]
    for model in models:
        decide(model, 1)
    visited(lambda model: NEXT_RUN)
    slower = visits._Agenda("test")  # its visit to b comes before this decision
    decide(models[1], 1)
    assert visited(lambda model: slower.save({models[1].pk: None}), seconds=1) == ["a"]
    assert visited() == ["b"]


def test_a_clock_that_is_set_back_during_a_run_delays_no_visit():
    bandit()
    with clock.shifted(3600):
        agenda, in_a_minute = visits._Agenda("test"), clock.now() + 60 * clock.SECOND
    agenda.save(dict.fromkeys(agenda.lanes, in_a_minute))
    assert visited() == ["shop"]


@pytest.mark.parametrize("kind", ["decision", "refusal"])
def test_traffic_that_is_pruned_before_a_sweep_reads_it_still_brings_a_visit(api, kind):
    api.create(attributionSeconds=1, retentionSeconds=2, rewardWaitSeconds=None)
    visited()
    if kind == "decision":
        api.score()
    else:
        api.error("POST", "respond", {"modelKey": "m", "offerId": "a", "outcome": "typo"})
    with clock.shifted(5):
        prune_models()
    assert FeedEntry.objects.count() == RefusedOutcome.objects.count() == 0
    assert visited(later=6) == ["m"]
