"""What goes, what stays, and that no figure notices."""

import csv
import io
import json

import pytest
from django.db.models import F

from models_app.core import clock
from models_app.learning.period_queries import first_id_at
from models_app.models import (
    AlgorithmModel,
    Arm,
    Decision,
    EligibleSet,
    FeedEntry,
    Level,
    Outcome,
    Period,
    PrunedTotal,
    Pruning,
    RefusedOutcome,
    ScoreKey,
)
from models_app.retention import decisions as pruning_decisions
from models_app.retention.batches import next_edge
from models_app.transfers.exports import export
from tests.recounting import differences
from tests.refreshing import refresh_health, run_worker
from tests.retention.conftest import HOUR, RETAINED
from tests.retention.working import prune_only, rebuild_everything
from tests.support import pass_time


def model():
    return AlgorithmModel.objects.get(key="m")


def visit(api, count, first=0):
    """Customers on two devices, of whom every third clicks. Some get a list."""
    requests = [
        {"customerId": f"c{n}", "attributes": {"device": "xy"[n % 2]}} for n in range(first, first + count)
    ]
    decisions = api.post("score/bulk", requests=requests)["decisions"]
    decisions += api.recommend(customerId=f"l{first}", limit=2)["decisions"]
    outcomes = [{"recommendationId": each["recommendationId"], "outcome": "click"} for each in decisions[::3]]
    api.ok("POST", "respond/bulk", {"outcomes": outcomes})
    return decisions


def periods():
    columns = ("first_id", "opened", "end", "decisions", "summary", "pairs", "cells", "visitors", "sides")
    return list(Period.objects.order_by("level", "first_id").values_list(*columns))


def figures(api):
    health = api.get("health")
    arms = [(arm["offerId"], arm["pulls"], pytest.approx(arm["estimate"])) for arm in health["arms"]]
    return api.counts(), api.get("timeseries"), arms, *map(health.get, ("verdict", "lift", "control"))


@pytest.fixture
def busy(api, wait):
    """Two waves in one period, 60 s apart. The first goes in another 55 s, and the second in 85 s."""
    control = {"offerId": "a", "share": 0.2}
    api.create("abc", modelType="auto", personalizeBy=["device"], control=control, **RETAINED)
    visit(api, 150)
    wait(60)
    visit(api, 150, first=150)
    wait(20)
    rebuild_everything(model())


def test_nothing_goes_unless_a_retention_is_chosen(api, wait):
    assert api.create()["config"]["retentionSeconds"] is None
    visit(api, 5)
    wait(400 * 24 * HOUR)
    assert (Decision.objects.count(), Outcome.objects.count(), Pruning.objects.count()) == (7, 3, 0)


@pytest.mark.parametrize("status", ["active", "paused", "archived"])
def test_an_idle_model_loses_every_old_row_and_keeps_its_counts(api, wait, status):
    api.create(**RETAINED)
    api.respond(decision := api.score(customerId="c", idempotencyKey="k"))
    api.respond(decision)
    api.patch(status=status)
    wait(90)
    counts, tables = api.counts(), (Decision, Outcome, ScoreKey, RefusedOutcome, FeedEntry)
    assert all(table.objects.exists() for table in tables)
    wait(20)
    assert not any(table.objects.exists() for table in tables)
    assert (api.counts(), api.get("decisions")["data"]) == (counts, [])
    assert not Arm.objects.filter(opening_pulls__gt=0).exists()


def test_no_period_and_no_figure_changes_even_if_all_is_rebuilt(api, wait, busy):
    built, shown = periods(), figures(api)
    for seconds in (90, HOUR):
        wait(seconds)
        assert Decision.objects.count() == 0
        rebuild_everything(model())
        assert periods() == built
        assert figures(api) == shown


def test_splitting_a_period_changes_no_count_and_after_it_no_figure_changes(api, wait, busy):
    """The estimates and the lift compare arms within each period, so they move a little with the split."""
    counts, _, _, verdict, lift, control = figures(api)
    wait(60)
    assert Decision.objects.count() == 152
    refresh_health(model())
    split = figures(api)
    assert (split[0], split[3], split[5]) == (counts, verdict, control)
    assert (split[4]["decisions"], split[4]["value"]) == (304, pytest.approx(lift["value"], abs=0.05))
    assert [sum(arm["pulls"] for arm in point["arms"].values()) for point in split[1]["data"]] == [152, 152]
    for seconds in (30, HOUR):
        wait(seconds)
        assert Decision.objects.count() == 0
        rebuild_everything(model())
        assert figures(api) == split


def test_a_pruned_decision_that_had_no_wait_is_no_longer_awaiting(api, wait):
    api.create("a", rewardWaitSeconds=None, **RETAINED)
    api.respond(api.score_many(3)[0], "impression")
    wait(90)
    assert api.get("health")["arms"][0]["awaiting"] == 3
    wait(20)
    assert (api.get("health")["arms"][0]["awaiting"], api.counts()) == (0, {"a": (0, 0)})


def test_decisions_that_are_pruned_before_any_refresh_saw_them_are_still_charted(api, wait):
    api.create(**RETAINED)
    visit(api, 30)
    wait(2 * HOUR, worker=False)
    prune_only()
    refresh_health(model())
    whole = Period.objects.get(level=Level.EVERYTHING)
    assert (Decision.objects.count(), whole.decisions, whole.pulls, whole.reward) == (0, 32, 32, 11)


def test_verify_still_finds_a_wrong_total(api, wait, busy):
    wait(200)
    for table, column in ((Arm, "stored_pulls"), (PrunedTotal, "pulls")):
        table.objects.update(**{column: F(column) + 1})
        assert len(differences()) == 3
        table.objects.update(**{column: F(column) - 1})


def test_a_quiet_model_still_starts_to_count_silence(api, wait, settings):
    settings.SNAPSHOT_SECONDS = 15  # which is how often a refresh checks for silence
    api.ok("POST", "algorithm-models", {"key": "m", "modelState": {"arms": {"a": {}}, "totalPulls": 0}})
    api.patch(config=RETAINED)
    for _ in range(3):
        assert api.get()["config"]["rewardWaitSeconds"] is None
        wait(110)
        dismissed, *clicked = api.score_many(50)[:11]
        api.respond(dismissed, "dismiss")
        outcomes = [{"recommendationId": each["recommendationId"], "outcome": "click"} for each in clicked]
        api.ok("POST", "respond/bulk", {"outcomes": outcomes})
        wait(20)
    wait(20)
    assert api.counts() == {"a": (72, 30)}


def test_a_gap_in_reporting_does_not_make_a_model_that_reports_failures_count_silence(api, wait, settings):
    settings.SNAPSHOT_SECONDS = 15
    api.ok("POST", "algorithm-models", {"key": "m", "modelState": {"arms": {"a": {}}, "totalPulls": 0}})
    api.patch(config=RETAINED)
    decisions = enumerate(api.score_many(60))
    outcomes = [{"recommendationId": each["recommendationId"], "reward": n % 2} for n, each in decisions]
    api.ok("POST", "respond/bulk", {"outcomes": outcomes})
    wait(130)
    api.respond(api.score_many(40)[0])
    wait(20), wait(20)
    assert (api.get()["config"]["rewardWaitSeconds"], api.counts()) == (None, {"a": (61, 31)})


def test_it_does_not_pass_a_feed_entry_that_may_still_be_committed(api, wait, monkeypatch):
    api.create(**RETAINED)
    api.score()
    wait(40)  # so that the period may be split between the two
    api.score()
    with monkeypatch.context() as patch:
        patch.setattr("models_app.retention.feed.final_through", lambda after, newest: newest - 1)
        wait(110)
    assert (FeedEntry.objects.count(), Decision.objects.count()) == (1, 1)
    wait(1)
    assert (FeedEntry.objects.count(), Decision.objects.count()) == (0, 0)


def test_a_batch_that_is_cut_short_changes_nothing(api, wait, busy, monkeypatch):
    wait(200, worker=False)
    with monkeypatch.context() as patch:
        patch.setattr(pruning_decisions, "_note_pruned", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            prune_only()
    assert (Decision.objects.count(), PrunedTotal.objects.count(), differences()) == (304, 0, [])
    assert Pruning.objects.get().sealed_below.int == 0
    prune_only()
    assert Decision.objects.count() == 0


def test_a_retention_that_was_just_taken_back_deletes_nothing(api, wait, busy):
    wait(200, worker=False)
    as_the_worker_read_it = model()
    api.patch(config={"retentionSeconds": None})
    prune_only(as_the_worker_read_it)
    assert (Decision.objects.count(), FeedEntry.objects.count()) == (304, 6)


@pytest.mark.parametrize("later", [None, 10 * HOUR])
def test_a_retention_that_ends_or_grows_leaves_the_figures_and_the_refusals(api, wait, busy, later):
    wait(60)
    refresh_health(model())
    shown = figures(api)
    api.patch(config={"retentionSeconds": later})
    wait(2 * HOUR)
    rebuild_everything(model())
    assert (Decision.objects.count(), figures(api)) == (152, shown)
    for offer in "abc":
        api.send(
            "POST", "respond", {"customerId": "l0", "offerId": offer, "reward": 1, "idempotencyKey": offer}
        )
    assert api.get("health")["outcomes"]["rejected"] == 2  # the two slots of that customer's list


def test_a_decision_from_a_clock_that_is_far_behind_counts_and_goes(api, wait, busy):
    wait(2 * HOUR)
    built, pulls = periods(), api.get("health")["totalPulls"]
    with clock.shifted(-2 * HOUR - 70):
        assert api.respond(api.score())["status"] == "recorded"
    wait(1)
    refresh_health(model())
    assert (Decision.objects.count(), api.get("health")["totalPulls"]) == (0, pulls + 1)
    assert periods() == built


def test_eligible_sets_go_unless_a_decision_still_names_them(api, wait):
    offers = "abcdefghijklmn"
    api.create(offers, **RETAINED)
    api.post("score/bulk", requests=[{"offerIds": [offer]} for offer in offers])
    wait(2 * HOUR, worker=False)
    api.score(offerIds=["a"])
    wait(1)
    assert [each.pk for each in EligibleSet.objects.all()] == [Decision.objects.get().eligible_set_id]


def test_the_finest_periods_are_thinned_out_and_charts_use_those_above(api, wait, monkeypatch):
    monkeypatch.setattr("models_app.retention.thinning.KEPT", 2)
    api.create("a", **RETAINED)
    for _ in range(5):
        api.respond(api.score())
        wait(HOUR)
    wait(HOUR)
    rebuild_everything(model())
    assert [Period.objects.filter(level=level).count() for level in range(4)] == [2, 2, 2, 5]
    assert json.dumps(api.get("timeseries")).count('"pulls": 1,') == 5
    assert Period.objects.get(level=Level.EVERYTHING).pulls == 5


@pytest.mark.parametrize("overtaken", [False, True])
def test_an_export_adds_up_even_if_pruning_overtakes_it(api, wait, busy, monkeypatch, overtaken):
    monkeypatch.setattr("models_app.transfers.exports.BATCH", 50)
    wait(60)
    table = export(model(), "decisions", "csv", lambda share: overtaken and wait(100))
    rows = list(csv.DictReader(io.StringIO("".join(table))))
    assert sum(row["kind"] == "decision" for row in rows) == (50 if overtaken else 152)
    for offer, (pulls, reward) in api.counts().items():
        own = [row for row in rows if row["offerId"] == offer]
        assert [sum(float(row[name]) for row in own) for name in ("pulls", "reward")] == [pulls, reward]
    document = json.loads("".join(export(model(), "decisions", "json")))
    assert sum(row["pulls"] for row in document["decisions"] + document["prunedTotals"]) == 304


def test_a_model_that_had_decisions_is_still_guarded_against_deletion(api, wait, busy):
    wait(200)
    assert api.error("DELETE", "algorithm-models/m")["code"] == "model_in_use"
    api.patch(status="archived")
    api.ok("DELETE", "algorithm-models/m")
    assert not any(table.objects.exists() for table in (Pruning, PrunedTotal))


def test_an_idle_worker_asks_nothing_of_any_model(api, wait, django_assert_max_num_queries):
    for key in "pqr":
        api.create(key=key, **RETAINED)
        api.score(key)
    wait(1)
    wait(1)
    with django_assert_max_num_queries(2):
        assert run_worker() == 0


def test_after_a_backlog_no_transaction_prunes_a_whole_unbuilt_hour(api, monkeypatch):
    monkeypatch.setattr("models_app.retention.batches.BATCH", 10)
    monkeypatch.setattr("models_app.retention.batches._LARGEST_BATCH", 50)
    api.create(attributionSeconds=100, retentionSeconds=100)
    api.score_many(300)
    pass_time(3600)
    model, cutoff = AlgorithmModel.objects.get(), clock.now() - 100 * clock.SECOND
    assert (
        model.decisions.filter(id__lt=first_id_at(next_edge(model, 100 * clock.SECOND, cutoff))).count() == 50
    )
