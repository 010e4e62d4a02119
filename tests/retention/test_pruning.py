"""What goes, what stays, and that no figure notices."""

import csv
import io
import json

import pytest
from django.db.models import F

from models_app.core import clock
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
from models_app.retention.pruning import prune
from models_app.transfers.exports import export
from tests.recounting import differences
from tests.refreshing import refresh_health
from tests.retention.conftest import HOUR, RETAINED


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
    """Two waves in one period, 60 s apart."""
    control = {"offerId": "a", "share": 0.2}
    api.create("abc", modelType="auto", personalizeBy=["device"], control=control, **RETAINED)
    visit(api, 150)
    wait(60)
    visit(api, 150, first=150)
    wait(20)
    refresh_health(model(), rebuild=True)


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
    wait(HOUR)
    assert not Remnant.objects.exists()


def test_no_period_and_no_figure_changes_even_if_all_is_rebuilt(api, wait, busy):
    built, shown = periods(), figures(api)
    for seconds, left in ((30, 152), (60, 0), (HOUR, 0)):
        wait(seconds)
        assert Decision.objects.count() == left
        refresh_health(model(), rebuild=True)
        assert periods() == built
        assert figures(api) == shown
    assert not Remnant.objects.exists()


def test_decisions_that_are_pruned_before_any_sweep_saw_them_are_still_charted(api, wait):
    api.create(**RETAINED)
    visit(api, 30)
    wait(2 * HOUR)
    refresh_health(model())
    whole = Period.objects.get(level=Level.EVERYTHING)
    assert (Decision.objects.count(), whole.decisions, whole.pulls, whole.reward) == (0, 32, 32, 11)


def test_verify_still_finds_a_wrong_total(api, wait, busy):
    wait(200)
    for table in (Arm, PrunedTotal):
        table.objects.update(pulls=F("pulls") + 1)
        assert len(differences()) == 3
        table.objects.update(pulls=F("pulls") - 1)


def test_silence_that_is_still_due_counts(api, wait):
    api.create("a", rewardWaitSeconds=HOUR, **RETAINED)
    api.score_many(3)
    wait(110)
    assert (Decision.objects.count(), api.counts()) == (0, {"a": (3, 0)})


def test_a_quiet_model_still_starts_to_count_silence(api, wait):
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


def test_a_gap_in_reporting_does_not_make_a_model_that_reports_failures_count_silence(api, wait):
    api.ok("POST", "algorithm-models", {"key": "m", "modelState": {"arms": {"a": {}}, "totalPulls": 0}})
    api.patch(config=RETAINED)
    decisions = enumerate(api.score_many(60))
    outcomes = [{"recommendationId": each["recommendationId"], "reward": n % 2} for n, each in decisions]
    api.ok("POST", "respond/bulk", {"outcomes": outcomes})
    wait(130)
    api.respond(api.score_many(40)[0])
    wait(20), wait(20)
    assert (api.get()["config"]["rewardWaitSeconds"], api.counts()) == (None, {"a": (61, 31)})


def test_the_customer_of_a_pruned_decision_that_stays_for_its_young_outcome_can_be_erased(api, wait):
    api.create(**RETAINED)
    decision = api.score(customerId="ann")
    wait(60)
    api.respond(decision)
    wait(60)
    api.ok("POST", "customers/erase", {"customerIds": ["ann"]})
    assert list(Decision.objects.values_list("customer_id", "epoch")) == [(None, -1)]


def test_it_does_not_pass_a_feed_entry_that_may_still_be_committed(api, wait, monkeypatch):
    api.create(**RETAINED)
    api.score(), api.score()
    with monkeypatch.context() as patch:
        patch.setattr("models_app.retention.feed.final_through", lambda after, newest: newest - 1)
        wait(110)
    assert (FeedEntry.objects.count(), Decision.objects.count()) == (1, 1)
    wait(1)
    assert (FeedEntry.objects.count(), Decision.objects.count()) == (0, 0)


def test_a_batch_never_ends_inside_a_list(api, wait, monkeypatch):
    api.create("abc", **RETAINED)
    first = api.recommend(limit=3, idempotencyKey="k")
    api.recommend(limit=3)
    wait(110, sweep=False)
    monkeypatch.setattr(pruning_decisions, "BATCH", 2)
    prune(model(), deadline=0)
    assert sorted(Decision.objects.values_list("rank", flat=True)) == [1, 2, 3]
    assert api.recommend(limit=3, idempotencyKey="k")["recommendationId"] != first["recommendationId"]


def test_a_batch_that_is_cut_short_changes_nothing(api, wait, busy, monkeypatch):
    wait(200, sweep=False)
    with monkeypatch.context() as patch:
        patch.setattr(pruning_decisions, "_note_pruned", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            prune(model())
    assert (Decision.objects.count(), Remnant.objects.count(), differences()) == (304, 0, [])
    prune(model())
    assert Decision.objects.count() == 0


def test_a_retention_that_was_just_taken_back_deletes_nothing(api, wait, busy):
    wait(200, sweep=False)
    as_the_sweep_read_it = model()
    api.patch(config={"retentionSeconds": None})
    prune(as_the_sweep_read_it)
    assert (Decision.objects.count(), Pruning.objects.get().feed_through) == (304, 0)


@pytest.mark.parametrize("later", [None, 10 * HOUR])
def test_a_retention_that_ends_or_grows_leaves_the_figures_and_the_refusals(api, wait, busy, later):
    wait(30)
    shown = figures(api)
    api.patch(config={"retentionSeconds": later})
    wait(2 * HOUR)
    refresh_health(model(), rebuild=True)
    assert (Decision.objects.count(), figures(api)) == (152, shown)
    for offer in "abc":
        api.send(
            "POST", "respond", {"customerId": "l0", "offerId": offer, "reward": 1, "idempotencyKey": offer}
        )
    assert api.get("health")["outcomes"]["rejected"] == 2  # the two slots of that customer's list


def test_a_young_outcome_outlives_its_decision(api, wait):
    api.create("a", **RETAINED)
    decision = api.score(customerId="c", attributes={"plan": "pro"})
    wait(90)
    api.respond(decision)
    wait(20)
    assert api.get("decisions")["data"] == []
    assert list(Outcome.objects.values_list("decision__customer_id", "decision__attributes")) == [("c", None)]
    assert FeedEntry.objects.get().kind == FeedEntry.Kind.OUTCOME
    assert api.respond(decision)["status"] == "duplicate"
    wait(90)
    assert (Decision.objects.count(), Outcome.objects.count(), api.counts()) == (0, 0, {"a": (1, 1)})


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
    wait(2 * HOUR, sweep=False)
    api.score(offerIds=["a"])
    wait(1)
    assert [each.pk for each in EligibleSet.objects.all()] == [Decision.objects.get().eligible_set_id]


def test_the_finest_periods_are_thinned_out_and_charts_use_those_above(api, wait, monkeypatch):
    monkeypatch.setattr("models_app.retention.periods.KEPT", 2)
    api.create("a", **RETAINED)
    for _ in range(5):
        api.respond(api.score())
        wait(HOUR)
    wait(HOUR)
    refresh_health(model(), rebuild=True)
    assert [Period.objects.filter(level=level).count() for level in range(4)] == [2, 2, 2, 5]
    assert json.dumps(api.get("timeseries")).count('"pulls": 1,') == 5
    assert Period.objects.get(level=Level.EVERYTHING).pulls == 5


@pytest.mark.parametrize("overtaken", [False, True])
def test_an_export_adds_up_even_if_pruning_overtakes_it(api, wait, busy, monkeypatch, overtaken):
    monkeypatch.setattr("models_app.transfers.exports.BATCH", 50)
    wait(30)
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
    assert not any(table.objects.exists() for table in (Pruning, PrunedTotal, Remnant))


def test_an_idle_sweep_asks_nothing_of_any_model(api, wait, django_assert_max_num_queries):
    for key in "pqr":
        api.create(key=key, **RETAINED)
        api.score(key)
    wait(1)
    wait(1)
    with django_assert_max_num_queries(8):
        assert prune_models() == 0
