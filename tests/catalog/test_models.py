import pytest

from models_app.models import AlgorithmModel, AuditEntry, Decision, Outcome
from tests.support import THREE_ARMS, wait_out_silence

MODELS, M = "algorithm-models", "algorithm-models/m"
COUNTS = {"off-travel": (100, 30), "off-cashback": (100, 65), "off-nofee": (100, 18)}


def test_the_three_arm_body_is_accepted_as_it_stands(api):
    status, model = api.send("POST", MODELS, THREE_ARMS)
    assert status == 201
    assert set(model) == {
        "id", "key", "name", "description", "modelType", "status", "config", "modelState", "lastLearnedAt",
        "lastTrainedAt", "createdAt", "updatedAt", "shippedOffer", "shippedBySegment", "result",
    }  # fmt: skip
    assert (model["status"], model["lastLearnedAt"], model["lastTrainedAt"]) == ("active", None, None)
    assert model["modelState"]["totalPulls"] == 300
    assert api.counts(model["id"]) == api.counts(model["key"]) == COUNTS


def test_the_defaults(api):
    assert api.create()["config"] == {
        "epsilon": 0.1, "decayRate": 0.001, "minEpsilon": 0.01, "initialValue": 1.0, "rewardType": "binary",
        "outcomeRewards": {}, "rewardWaitSeconds": 10, "requireImpression": False,
        "attributionSeconds": 604800, "stickySeconds": 0, "limits": [],
        "autoAddArms": False, "fallbackOffer": None,
        "retentionSeconds": None,
        "control": None, "finishWhen": None,
        "beaconOutcomes": None, "personalizeBy": [], "rewardCap": "auto",
        "metrics": {}, "objective": None, "baseline": None,
    }  # fmt: skip
    assert api.create("", key="empty")["config"]["autoAddArms"] is True
    assert api.create("", key="closed", autoAddArms=False)["config"]["autoAddArms"] is False
    assert api.create(key="money", rewardType="continuous")["config"]["initialValue"] is None


@pytest.mark.parametrize(
    ("body", "model_type"),
    [
        ({}, "auto"),
        ({"config": {"minEpsilon": 0.05, "rewardType": "continuous"}, "goal": "revenue"}, "auto"),
        ({"config": {"epsilon": 0.1}}, "epsilon_greedy"),
        ({"config": {"initialValue": None}}, "epsilon_greedy"),
        ({"modelState": {"decayRate": 0}}, "epsilon_greedy"),
        ({"config": {"epsilon": 0.1}, "modelType": "auto"}, "auto"),
    ],
)
def test_a_new_model_is_auto_unless_it_has_settings_of_epsilon_greedy(api, body, model_type):
    assert api.ok("POST", MODELS, {**body, "key": "m"})["modelType"] == model_type
    assert api.patch(config={"epsilon": 0.2})["modelType"] == model_type


def test_the_other_fields_of_a_kaireonai_record_have_no_effect(api):
    record = {
        "version": 3, "metrics": {"auc": 0.5}, "metricsHistory": [], "trainingSamples": 0,
        "registryStatus": "draft", "predictors": [{"field": "age"}], "learningConfig": {"epsilon": 1},
        "outcomeWeights": {"click": 0}, "targetField": None, "targetSchemaKey": "customers",
    }  # fmt: skip
    model, twin = (
        api.ok("POST", MODELS, {**THREE_ARMS, **record, "key": "m"}),
        api.ok("POST", MODELS, THREE_ARMS),
    )
    assert [model[part] for part in ("status", "config", "modelState")] == [
        twin[part] for part in ("status", "config", "modelState")
    ]
    assert api.patch(**record) == model


@pytest.mark.parametrize(("goal", "rewards"), [("click", [1, 1]), ("purchase", [0, 1]), ("revenue", [0, 80])])
def test_a_goal_says_what_is_rewarded(api, goal, rewards):
    api.ok("POST", MODELS, {"key": "m", "goal": goal})
    first, again = api.score_many(2, customerId="c", offerIds=["a", "b"])

    assert (first["recommendationId"] == again["recommendationId"]) == (goal != "click")
    api.respond(first, "click")
    seen = [api.counts()[first["offerId"]][1]]
    api.respond(first, "convert" if goal == "click" else "purchase", conversionValue=80)
    assert [*seen, api.counts()[first["offerId"]][1]] == rewards


def test_a_goal_fills_in_only_what_a_new_model_leaves_out(api):
    def made(**config):
        return api.ok("POST", MODELS, {"goal": "revenue", "config": config})["config"]

    assert made()["outcomeRewards"] == {
        "click": 0,
        "accept": 0,
        "convert": 1,
        "requested_info": 0,
        "purchase": 1,
    }
    assert (made()["stickySeconds"], made()["initialValue"]) == (604800, None)
    assert made(attributionSeconds=3600)["stickySeconds"] == 3600
    assert made(stickySeconds=0)["stickySeconds"] == 0
    api.create()
    assert api.error("PATCH", M, {"goal": "purchase"})["message"].startswith("goal: only a new model")


def test_only_auto_is_personalised(api):
    config = {"personalizeBy": ["device", "plan", "device"]}
    refused = api.error("POST", MODELS, {"modelType": "thompson_bandit", "config": config})
    assert refused["message"].startswith("config.personalizeBy: thompson_bandit does not read")

    model = api.ok("POST", MODELS, {"key": "m", "modelType": "auto", "config": config})
    assert model["config"]["personalizeBy"] == ["device", "plan"]
    assert api.error("PATCH", M, {"modelType": "epsilon_greedy"})["status"] == 400
    assert api.error("PATCH", M, {"config": {"personalizeBy": list(map(str, range(33)))}})["status"] == 400
    assert api.get() == model

    api.patch(modelType="epsilon_greedy", config={"personalizeBy": []})
    assert api.error("PATCH", M, {"config": config})["status"] == 400


@pytest.mark.parametrize("cap", ["auto", 250, 0.5, None])
def test_a_reward_cap_is_auto_a_number_or_null(api, cap):
    assert api.create(rewardType="continuous", rewardCap=cap)["config"]["rewardCap"] == cap


@pytest.mark.parametrize("cap", ["none", "250", 0, -1, 1e13, True, []])
def test_any_other_reward_cap_gets_one_clear_error(api, cap):
    message = api.error("POST", MODELS, {"config": {"rewardCap": cap}})["message"]
    assert message == "config.rewardCap: send auto, or a number from 1e-09 to 1e+12."


def test_scoring_the_stored_form_a_thousand_times_moves_no_count(api):
    assert api.ok("POST", MODELS, {**THREE_ARMS, "key": "m"})["config"]["rewardWaitSeconds"] is None
    api.score_many(1000)
    wait_out_silence(86400)
    assert api.counts() == COUNTS


def test_a_body_with_a_config_is_not_the_stored_form(api):
    assert api.ok("POST", MODELS, {**THREE_ARMS, "config": {}})["config"]["rewardWaitSeconds"] == 10


def test_learning_switches_are_accepted_and_have_no_effect(api):
    switches = {"autoLearn": False, "learnMode": "scheduled", "learnSchedule": "0 * * * *"}
    api.ok("POST", MODELS, {**THREE_ARMS, **switches, "key": "m"})
    api.respond(api.score(offerIds=["off-nofee"]))
    assert api.counts()["off-nofee"] == (101, 19)


def test_a_key_in_use_is_a_conflict(api):
    first = api.create()
    api.create(key="other")
    assert api.error("POST", MODELS, {"key": "m"})["status"] == 409
    assert api.error("POST", MODELS, {"key": first["id"]})["status"] == 409
    assert api.error("PATCH", f"{MODELS}/other", {"key": "m"})["status"] == 409


def test_on_create_the_state_wins_over_the_config(api):
    body = {"config": {"epsilon": 0.3, "decayRate": 0.5}, "modelState": {"epsilon": 0.2}}
    model = api.ok("POST", MODELS, body)
    for place in ("config", "modelState"):
        assert (model[place]["epsilon"], model[place]["decayRate"]) == (0.2, 0.5)


@pytest.mark.parametrize("field", ["epsilon", "decayRate"])
@pytest.mark.parametrize(("config", "state"), [(0.1, 0), (0, 0.1), (0, 0)])
def test_on_update_the_value_that_differs_wins(api, field, config, state):
    api.create(**{field: 0.1})
    model = api.patch(config={field: config}, modelState={field: state})
    assert model["config"][field] == model["modelState"][field] == 0


def test_two_different_changes_to_epsilon_are_refused(api):
    api.create()
    error = api.error("PATCH", M, {"config": {"epsilon": 0.2}, "modelState": {"epsilon": 0.3}})
    assert error["status"] == 400
    assert api.get()["config"]["epsilon"] == 0.1


def test_excess_total_pulls_last_until_learning_is_reset(api):
    state = {"arms": {"a": {"pulls": 10, "totalReward": 1}}, "totalPulls": 50}
    api.ok("POST", MODELS, {"key": "m", "modelState": state})
    api.respond(api.score())
    assert api.get()["modelState"]["totalPulls"] == 51
    assert api.post("reset-offer", offerId="a")["modelState"]["totalPulls"] == 40
    assert api.post("reset-learning")["modelState"]["totalPulls"] == 0


@pytest.mark.parametrize("method", ["PUT", "PATCH"])
def test_an_update_is_partial_and_never_removes_an_arm(api, method):
    api.create({"a": {"pulls": 4, "totalReward": 1}}, stickySeconds=5)
    body = {"name": "Hero", "config": {"epsilon": 0.2}, "modelState": {"arms": {"b": {}}}}
    model = api.ok(method, M, body)
    assert (model["name"], model["config"]["epsilon"], model["config"]["stickySeconds"]) == ("Hero", 0.2, 5)
    assert api.counts() == {"a": (4, 1), "b": (0, 0)}


@pytest.mark.parametrize("kind", ["epsilon_greedy", "thompson_bandit", "auto"])
@pytest.mark.parametrize("rewards", ["binary", "continuous"])
def test_what_get_returned_can_be_edited_and_sent_back_under_traffic(api, kind, rewards):
    api.create({"a": {"pulls": 4, "totalReward": 1}, "b": {}}, modelType=kind, rewardType=rewards)
    copy = api.get()
    for offer in "ab":
        api.respond(api.score(offerIds=[offer]), reward=1)
    copy["config"]["epsilon"] = 0.5
    copy["modelState"]["arms"]["c"] = {"pulls": 3, "totalReward": 2}
    model = api.ok("PUT", M, copy)
    assert model["modelState"]["epsilon"] == 0.5
    assert [arm["prior"] for arm in model["modelState"]["arms"].values()] == [None] * 3
    assert api.counts() == {"a": (5, 2), "b": (1, 1), "c": (3, 2)}


def test_what_get_returned_creates_an_equal_model(api):
    api.create({"a": {"alpha": 2, "beta": 3}, "b": {"status": "retired"}}, modelType="thompson_bandit")
    api.respond(api.score())
    original = api.get()
    copy = api.ok("POST", MODELS, {**original, "key": "copy"})
    assert copy["id"] != original["id"]
    assert (copy["config"], copy["modelState"]) == (original["config"], original["modelState"])


@pytest.mark.parametrize("counts", [{"pulls": 5, "totalReward": 1}, {"totalReward": 2}, {"pulls": 0}])
def test_the_counts_of_an_arm_with_pulls_are_read_only(api, counts):
    api.create({"a": {"pulls": 4, "totalReward": 1}})
    error = api.error("PATCH", M, {"name": "New", "modelState": {"arms": {"z": {}, "a": counts}}})
    assert (error["status"], error["code"]) == (409, "counts_are_read_only")
    assert (api.get()["name"], api.counts()) == ("", {"a": (4, 1)})


def test_equal_counts_pass_and_an_unpulled_arm_takes_a_balance(api):
    api.create({"a": {"pulls": 4, "totalReward": 1}, "b": {}})
    waiting = api.score(offerIds=["b"])
    api.patch(modelState={"arms": {"a": {"pulls": 4, "totalReward": 1}, "b": {"pulls": 2, "totalReward": 2}}})
    api.respond(waiting)
    assert api.counts() == {"a": (4, 1), "b": (3, 3)}


def test_the_reward_type_is_fixed_once_there_are_pulls(api):
    api.create()
    assert api.patch(config={"rewardType": "continuous"})["config"]["initialValue"] is None
    api.respond(api.score(), reward=50)
    assert api.error("PATCH", M, {"config": {"rewardType": "binary"}})["status"] == 409


def test_an_undo_cannot_bring_an_amount_into_a_binary_model(api):
    api.create("a", rewardType="continuous")
    api.respond(api.score(), reward=50)
    api.post("retractions", offerIds=["a"])
    assert api.error("PATCH", M, {"config": {"rewardType": "binary"}})["status"] == 409


def test_a_model_with_decisions_must_be_archived_before_it_is_deleted(api):
    api.create(key="other")
    api.respond(api.score("other"))
    api.create()
    decision = api.score(customerId="x", idempotencyKey="k")
    api.respond(decision)
    api.post("retractions", customerIds=["x"])
    assert api.error("DELETE", M)["status"] == 409
    api.patch(status="archived")
    assert api.send("DELETE", M) == (204, None)
    assert api.error("GET", M)["status"] == 404
    assert (Decision.objects.count(), Outcome.objects.count()) == (1, 1)
    report = {"recommendationId": decision["recommendationId"], "outcome": "click"}
    assert api.error("POST", "respond", report)["code"] == "unknown_recommendation"
    assert AuditEntry.objects.get(action="delete").model_key == "m"


def test_a_model_without_decisions_can_be_deleted_at_once(api):
    api.create()
    api.score(dryRun=True)
    api.ok("DELETE", M)
    assert not AlgorithmModel.objects.exists()


def test_the_list_is_paged_and_new_models_shift_nothing(api):
    for number in range(23):
        api.create(key=f"m{number}")
    first = api.ok("GET", MODELS)
    api.create(key="meanwhile")
    second = api.ok("GET", f"{MODELS}?cursor={first['pagination']['cursor']}")
    assert (len(first["data"]), first["pagination"]["hasMore"]) == (20, True)
    assert second["pagination"] == {"cursor": None, "hasMore": False}
    assert [model["key"] for model in first["data"] + second["data"]] == [f"m{n}" for n in range(23)][::-1]


def test_a_change_is_audited_and_no_change_is_not(api):
    before = api.create()
    assert api.ok("PUT", M, before)["updatedAt"] == before["updatedAt"]
    assert api.patch(config={"epsilon": 0.2})["updatedAt"] > before["updatedAt"]
    entry = AuditEntry.objects.get(action="update")
    assert (entry.actor, entry.summary) == ("key admin", "Changed epsilon from 0.1 to 0.2.")
