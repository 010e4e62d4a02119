"""A decision is a pull once its wait is over. No worker runs here, unless a test says so."""

import pytest
from django.core.management import call_command
from django.db import connection, transaction

from models_app.catalog.arm_queries import total_pulls_column
from models_app.core.clock import SECOND
from models_app.core.progress import no_progress
from models_app.core.settings import Settings
from models_app.ledger.verify import recount
from models_app.models import AlgorithmModel, Arm, Decision
from models_app.models.bandits import WaitCount
from models_app.repairs.resuming import resume_repairs
from models_app.transfers.exports import DecisionRecords
from tests.refreshing import run_worker
from tests.support import pass_time, wait_out_silence


def answer(api, decisions, outcome, **more):
    outcomes = [{"recommendationId": d["recommendationId"], "outcome": outcome, **more} for d in decisions]
    api.ok("POST", "respond/bulk", {"outcomes": outcomes})


def pulls_and_awaiting(api):
    (arm,) = api.get("health")["arms"]
    return arm["pulls"], arm["awaiting"]


def test_every_reader_sees_overdue_decisions_as_pulls(api, capsys):
    api.create("a")
    answer(api, api.score_many(100)[:5], "click")
    pass_time(9.5)
    assert pulls_and_awaiting(api) == (5, 95)
    pass_time(1.1)
    assert pulls_and_awaiting(api) == (100, 0)
    assert api.counts() == {"a": (100, 5)}
    assert api.ok("GET", "algorithm-models")["data"][0]["modelState"]["totalPulls"] == 100
    assert api.score(dryRun=True)["explanations"][0]["pulls"] == 100
    assert all(decision["counted"] for decision in api.get("decisions?limit=100")["data"])
    assert api.post("snapshots")["totalPulls"] == 100
    assert 'kaireon_model_pulls{model="m"} 100.0' in api.request("GET", "/metrics", b"", {})[1].decode()
    model = AlgorithmModel.objects.annotate(pulls=total_pulls_column()).get()
    assert model.pulls == sum(row["pulls"] for row in DecisionRecords(model, no_progress)) == 100
    call_command("verify")
    assert "100 pulls" in capsys.readouterr().out


def test_silence_writes_to_no_decision_and_is_not_learning(api):
    api.create("a")
    api.score_many(3)
    before = list(Decision.objects.values())
    wait_out_silence()
    run_worker()
    assert (list(Decision.objects.values()), WaitCount.objects.count()) == (before, 0)
    assert (api.counts(), api.get()["lastLearnedAt"]) == ({"a": (3, 0)}, None)


@pytest.mark.parametrize("is_folded", [False, True])
def test_a_late_click_adds_no_pull_and_not_presented_takes_one_away(api, is_folded):
    api.create("a")
    clicked, unseen, _ = api.score_many(3)
    wait_out_silence()
    if is_folded:
        run_worker()
    api.respond(clicked)
    api.respond(unseen, "not_presented")
    assert api.counts() == {"a": (2, 1)}
    run_worker()
    assert (api.counts(), Arm.objects.get().stored_pulls) == ({"a": (2, 1)}, 2)


def test_an_edit_that_saves_an_arm_does_not_store_its_overdue_pulls_twice(api):
    api.create("a")
    api.score_many(7)
    wait_out_silence()
    api.patch("arms/a", label="Renamed")
    assert api.counts() == {"a": (7, 0)}
    run_worker()
    assert api.counts() == {"a": (7, 0)}


def test_a_reset_drops_waiting_and_overdue_decisions_and_its_undo_brings_both_back(api):
    api.create("a")
    api.score_many(4)
    wait_out_silence()
    api.score_many(3)
    api.post("reset-learning")
    run_worker()
    assert (pulls_and_awaiting(api), WaitCount.objects.count()) == ((0, 0), 0)
    api.post(f"repairs/{api.get('repairs')['data'][0]['id']}/undo")
    assert pulls_and_awaiting(api) == (4, 3)
    wait_out_silence()
    assert pulls_and_awaiting(api) == (7, 0)


@pytest.mark.parametrize("wait", [0, 0.1, 10, 3600, 30 * 86_400])
@pytest.mark.slow
def test_without_a_worker_the_wait_counts_stay_few_however_long_the_wait(api, wait):
    api.create("a", rewardWaitSeconds=wait)
    for _ in range(300):
        api.score()
        pass_time(max(wait / 250, 1))
    assert WaitCount.objects.count() <= 70
    assert sum(pulls_and_awaiting(api)) == 300


@pytest.mark.parametrize("wait", [0, 1, 10, 20, 200, 86_400])
def test_a_wait_is_never_cut_short_and_runs_over_only_a_little(wait):
    rules = Settings(reward_wait_seconds=wait).rules()
    over = [rules.end_of_wait(start) / SECOND - start / SECOND - wait for start in range(0, 10**9, 7_654_321)]
    assert -1e-6 < min(over) <= max(over) <= max(min(wait / 4, 0.5), wait / 50) + 1e-6


def test_a_decision_keeps_the_wait_that_it_was_made_under(api):
    api.create("a", rewardWaitSeconds=None)
    api.score_many(5)
    api.patch(config={"rewardWaitSeconds": 10})
    api.score()
    api.patch(config={"rewardWaitSeconds": None})
    pass_time(3600)
    resume_repairs()
    assert pulls_and_awaiting(api) == (1, 5)


def test_each_impression_starts_its_own_wait(api):
    api.create("a", requireImpression=True)
    first, second, _ = api.score_many(3)
    assert pulls_and_awaiting(api) == (0, 0)
    answer(api, [first], "impression")
    pass_time(60)
    answer(api, [second], "impression")
    assert pulls_and_awaiting(api) == (1, 1)
    pass_time(3600)
    assert pulls_and_awaiting(api) == (2, 0)


def test_a_waiting_decision_that_gets_an_amount_is_a_pull_at_once(api):
    api.create("a", rewardType="continuous")
    answer(api, [api.score()], "deferred", conversionValue=4)
    assert api.counts() == {"a": (1, 4)}
    wait_out_silence()
    assert api.counts() == {"a": (1, 4)}


@pytest.mark.parametrize("retired", [1, 60])
def test_epsilon_decays_with_the_overdue_pulls_of_retired_arms_too(api, retired):
    old = [f"old-{number}" for number in range(retired)]
    api.create(["kept", *old])
    api.score_many(300, offerIds=old)
    api.patch(modelState={"arms": {offer: {"status": "retired"} for offer in old}})
    wait_out_silence()
    assert api.score(dryRun=True)["epsilon"] == pytest.approx(0.1 / 1.3)


def test_a_late_click_does_not_make_the_next_score_fold(api):
    api.create("a")
    decision = api.score()
    pass_time(60)
    run_worker()
    api.respond(decision)
    api.score(dryRun=True)
    assert list(WaitCount.objects.values_list("decisions", flat=True)) == [-1]


def test_verify_notices_a_lost_wait_count(api):
    api.create("a")
    api.score_many(3)
    with transaction.atomic():
        WaitCount.objects.all().delete()
        assert [arm.agrees for arm in recount()] == [False]
        transaction.set_rollback(True)


def test_postgresql_takes_one_click_in_twenty_without_touching_the_decisions_indexes(api):
    if connection.vendor != "postgresql":
        pytest.skip("It is about PostgreSQL's heap-only updates.")
    api.create("a")
    with connection.cursor() as cursor:
        cursor.execute("TRUNCATE models_app_decision")  # other tests' dead rows fill its pages
        counts = """SELECT pg_stat_get_xact_tuples_hot_updated('models_app_decision'::regclass)"""
        cursor.execute(counts)
        (before,) = cursor.fetchone()
        answer(api, api.score_many(1000, customerId="c")[::20], "click")
        cursor.execute(counts)
        assert cursor.fetchone()[0] - before == 50
