"""One request, one model or one customer must not hold up the rest."""

from uuid import UUID

import pytest
from django.db import connection

from models_app.catalog.live import read_models
from models_app.core import clock
from models_app.models import Decision
from models_app.models.bandits import WaitCount
from models_app.schemas.traffic import ScoreRequest
from models_app.serving.calls import ScoreCall
from models_app.serving.score import score_many
from tests.refreshing import run_worker

BULK = "algorithm-models/m/score/bulk"


def test_a_dry_runs_unknown_offers_share_the_models_room(api):
    api.create("")
    requests = [{"dryRun": True, "offerIds": [f"{n}-{m}" for m in range(100)]} for n in range(101)]

    assert api.error("POST", BULK, {"requests": requests})["code"] == "too_many_arms"
    decisions = api.post("score/bulk", requests=requests[:3])["decisions"]
    assert [decision["offerId"][0] for decision in decisions] == ["0", "1", "2"]


def test_a_dry_runs_unknown_offers_reach_no_other_call_in_its_commit(api):
    api.create(
        {"a": {"pulls": 900, "totalReward": 90}, "b": {"pulls": 9}}, modelType="auto", autoAddArms=True
    )
    plain = ScoreCall("m", [ScoreRequest.parse({"dryRun": True})], explain=True)
    junk = ScoreCall("m", [ScoreRequest.parse({"dryRun": True, "offerIds": list(range(500))})])

    def chances(calls):
        return {arm["offerId"]: arm["probability"] for arm in score_many(calls)[0][0]["explanations"]}

    assert chances([plain, junk]) == chances([plain])


@pytest.mark.parametrize(
    ("limit", "model_type", "said"),
    [
        ("MAX_WEIGHED_ARMS", "epsilon_greedy", "at most 2 different lists of offers, and this has 3"),
        ("MAX_INTEGRATED_OFFERS", "thompson_bandit", "at most 8 offers in all, and these hold 9"),
    ],
)
def test_a_bulk_with_too_many_different_lists_is_refused_whole(api, monkeypatch, limit, model_type, said):
    monkeypatch.setattr(f"models_app.serving.work_limits.{limit}", 8)
    api.create("abcd", modelType=model_type)
    requests = [{"offerIds": list(offers)} for offers in ("abc", "cba", "abd", "bcd")]

    error = api.error("POST", BULK, {"requests": requests})

    assert (error["status"], error["code"]) == (413, "too_much_work")
    assert said in error["message"]
    assert api.get("decisions")["data"] == []
    assert len(api.post("score/bulk", requests=requests[:3] * 10)["decisions"]) == 30


def test_a_long_list_of_offers_takes_more_of_a_commit():
    sizes = [len(ScoreCall("m", [ScoreRequest.parse({"offerIds": list(range(n))})])) for n in (3, 10_000)]
    assert sizes == [1, 200]


def test_score_reads_no_retired_arm_and_their_pulls_still_decay_epsilon(api):
    api.create({"a": {"pulls": 100}, "b": {"pulls": 900, "status": "retired"}}, autoAddArms=True)

    (arms,) = read_models(["m"])[1].values()

    assert [arm.offer_id for arm in arms] == ["a"]
    for decision in (api.score(), api.score(offerIds=["a", "b"], idempotencyKey="k")):
        assert (decision["offerId"], decision["propensity"], decision["epsilon"]) == ("a", 1, 0.05)


def test_the_pulls_of_many_retired_arms_are_added_up_once_a_second(
    api, monkeypatch, django_assert_num_queries
):
    api.create({"a": {"pulls": 100}} | {str(n): {"pulls": 10, "status": "retired"} for n in range(90)})
    now = clock.now()
    monkeypatch.setattr(clock, "now", lambda: now)
    assert api.score()["epsilon"] == 0.05
    with django_assert_num_queries(1):
        read_models(["m"])

    api.post("reset-learning")
    now += clock.SECOND
    assert api.score()["epsilon"] == 0.1


@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize("reward_type", ["binary", "continuous"])
@pytest.mark.parametrize("policy", ["auto", "thompson_bandit", "epsilon_greedy"])
def test_health_shows_the_chances_that_score_uses_beside_a_retired_arm(api, policy, reward_type, fitted):
    arms = {
        "a": {"pulls": 20, "totalReward": 1},
        "old": {"pulls": 900, "totalReward": 700},
        "b": {"pulls": 9},
    }
    arms["old"]["status"] = "retired"
    api.create(arms, modelType=policy, rewardType=reward_type)
    if fitted:
        run_worker()

    used = {arm["offerId"]: arm["probability"] for arm in api.score(dryRun=True)["explanations"]}
    shown = {arm["offerId"]: arm["probability"] for arm in api.get("health")["arms"]}

    assert shown == pytest.approx(used | {"old": 0})


def test_a_retry_gets_its_decision_after_every_arm_is_retired(api):
    api.create({"a": {"pulls": 7}})
    first = api.score(idempotencyKey="k")
    api.patch("arms/a", status="retired")

    again = api.score(idempotencyKey="k")

    assert (again["recommendationId"], again["explanations"][0]["pulls"]) == (first["recommendationId"], 7)


@pytest.mark.skipif(connection.vendor != "postgresql", reason="only PostgreSQL counts the rows that it reads")
def test_one_customers_many_decisions_are_not_read_for_the_others(api):
    def rows_read():
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables "
                "WHERE relname = 'models_app_decision'"
            )
            return cursor.fetchone()[0]

    with connection.cursor() as cursor:  # the pages that earlier tests left empty would sway the planner
        cursor.execute("TRUNCATE models_app_decision")
    api.create(stickySeconds=3600)
    api.score(customerId="regular")
    (first,) = Decision.objects.values()
    Decision.objects.bulk_create(
        Decision(**first | {"id": UUID(int=first["id"].int + n)}) for n in range(1, 3000)
    )
    WaitCount.objects.update(decisions=3000)
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE models_app_decision")
    before = rows_read()

    api.post("score/bulk", requests=[{"customerId": n} for n in range(20)])
    outcome = {"modelKey": "m", "offerId": "a", "outcome": "click"}
    outcomes = [{**outcome, "customerId": f"new-{n}", "idempotencyKey": n} for n in range(20)]
    api.ok("POST", "respond/bulk", {"outcomes": outcomes})

    assert rows_read() - before < 10_000  # each of the 40 would read all 3,000
