"""Limits on views are exact."""

from collections import Counter

import pytest

from models_app.catalog.usage import drop_expired
from models_app.models import AlgorithmModel, Decision, Usage
from models_app.schemas.traffic import ScoreRequest
from models_app.serving.answers import NewRows
from models_app.serving.calls import ScoreCall
from models_app.serving.score import score, score_many
from tests.refreshing import refresh_health
from tests.support import pass_time

DAY = 86_400
CAP = {"of": "views", "max": 2, "seconds": DAY, "perCustomer": True}
#: Epsilon-greedy serves only a while it may.
PREFERS_A = {"epsilon": 0, "minEpsilon": 0, "rewardWaitSeconds": None}


def create(api, limits=(), arms="ab", **config):
    counts = {offer: {"pulls": 100, "totalReward": 50 - 10 * at} for at, offer in enumerate(arms)}
    counts["a"]["limits"] = list(limits)
    return api.create(counts, **PREFERS_A | config)


def offers(api, count=1, **request):
    return "".join(each["offerId"] for each in api.score_many(count, **request))


def statuses(api):
    return {arm["offerId"]: arm["status"] for arm in api.get("health")["arms"]}


def test_a_cap_holds_in_any_window_and_frees_each_view_when_it_leaves(api):
    create(api, [CAP])
    assert offers(api, customerId="Kim@x.example") == "a"
    pass_time(DAY / 2)
    assert offers(api, 3, customerId="kim@x.example") == "abb"
    assert (offers(api, 3), offers(api, customerId="lee")) == ("aaa", "a")
    pass_time(DAY / 2 - 1)
    assert api.score(customerId="kim@x.example", dryRun=True)["excluded"] == {"a": "capped"}
    pass_time(2)
    assert offers(api, 2, customerId="kim@x.example") == "ab"


def test_a_total_is_exact_inside_a_bulk_call_with_the_right_propensities(api):
    api.create({"a": {"limits": [{"of": "views", "max": 30}]}, "b": {}, "c": {}}, epsilon=1, decayRate=0)
    decisions = api.score_many(300)
    last = max(at for at, each in enumerate(decisions) if each["offerId"] == "a")
    assert Counter(each["offerId"] for each in decisions)["a"] == 30
    assert [each["propensity"] for each in decisions] == pytest.approx(
        [1 / 3] * (last + 1) + [0.5] * (299 - last)
    )
    assert statuses(api)["a"] == "exhausted"
    assert api.score(dryRun=True)["excluded"] == {"a": "exhausted"}


def test_a_total_in_a_window_comes_back_by_itself(api):
    create(api, [{"of": "views", "max": 3, "seconds": 100}])
    assert offers(api, 2) == "aa"
    pass_time(60)
    assert (offers(api, 2), statuses(api)["a"]) == ("ab", "exhausted")
    pass_time(41)
    assert (statuses(api)["a"], offers(api, 3)) == ("active", "aab")


def test_a_bulk_call_that_runs_out_stores_and_uses_nothing(api):
    create(api, arms="ab", limits=[], autoAddArms=True)
    api.patch(config={"limits": [{"of": "views", "max": 2}]})
    error = api.error("POST", "algorithm-models/m/score/bulk", {"requests": [{}] * 5})
    assert (error["code"], error["message"][:11]) == ("no_eligible_offer", "requests[4]")
    assert (Decision.objects.count(), offers(api, 4)) == (0, "aabb")
    assert api.error("POST", "algorithm-models/m/score", {})["code"] == "no_eligible_offer"
    assert offers(api, 2, offerIds=["new"]) == "newnew"
    assert api.error("POST", "algorithm-models/m/score", {"offerIds": ["new"]})["code"] == "no_eligible_offer"


def test_a_sticky_repeat_is_a_view_and_a_retry_or_a_dry_run_is_not(api):
    create(api, [CAP], stickySeconds=DAY)
    first = api.score(customerId="kim", idempotencyKey="k")
    assert (
        offers(api, 3, customerId="kim", idempotencyKey="k") + offers(api, 3, customerId="kim", dryRun=True)
        == "a" * 6
    )
    assert api.score(customerId="kim")["recommendationId"] == first["recommendationId"]
    assert offers(api, 2, customerId="kim") == "bb"
    assert api.score(customerId="kim", idempotencyKey="k")["offerId"] == "a"


def test_each_slot_of_a_list_is_a_view_and_a_list_shrinks(api):
    create(api, arms="abc")
    api.patch(config={"limits": [CAP]})
    lists = [api.recommend(customerId="kim", limit=2)["decisions"] for _ in range(4)]
    assert ["".join(slot["offerId"] for slot in each) for each in lists] == ["ab", "ab", "c", "c"]


@pytest.mark.parametrize("how", ["control", "fallback", "shipped"])
def test_a_limit_binds_the_control_the_fallback_and_what_is_shipped(api, how):
    create(api, arms="ab")
    api.patch(modelState={"arms": {"b": {"limits": [{"of": "views", "max": 2}]}}})
    if how == "shipped":
        api.post("finish", offerId="b")
    elif how == "fallback":
        api.patch(status="paused", config={"fallbackOffer": "b"})
    else:
        api.patch(config={"control": {"offerId": "b", "share": 0.999}})
    assert offers(api, 4) == "bbaa"


def test_repairs_free_nothing_and_an_erasure_only_the_customers_own(api):
    create(api, [CAP, {"of": "views", "max": 3}])
    assert offers(api, 2, customerId="kim") == "aa"
    api.post("retractions", customerIds=["kim"])
    api.post("reset-offer", offerId="a")
    assert offers(api, customerId="kim") == "b"
    api.ok("POST", "customers/erase", {"customerIds": ["kim"]})
    assert offers(api, 2, customerId="kim") == "ab"


def test_a_new_limit_starts_from_the_ledger_and_a_new_max_keeps_the_count(api):
    create(api)
    offers(api, 2, customerId="old")
    pass_time(2 * DAY)
    offers(api, 2, customerId="kim")
    api.patch("arms/a", limits=[CAP, {"of": "views", "max": 6}])
    assert offers(api, customerId="kim") + offers(api, customerId="old") + offers(api, 2) == "baab"
    api.patch("arms/a", limits=[{"of": "views", "max": 7}])
    assert offers(api, 2, customerId="kim") == "ab"
    api.patch("arms/a", limits=None)
    assert (offers(api), Usage.objects.count()) == ("a", 0)


@pytest.mark.django_db(transaction=True)
def test_a_score_in_flight_when_a_limit_is_added_is_held_to_it(api, monkeypatch):
    create(api)
    offers(api)
    save = NewRows.save

    def add_a_limit_first(*arguments):
        monkeypatch.setattr(NewRows, "save", save)
        api.patch("arms/a", limits=[{"of": "views", "max": 2}])
        save(*arguments)

    monkeypatch.setattr(NewRows, "save", add_a_limit_first)
    assert offers(api, 3) == "abb"


def test_the_counts_take_bounded_space_as_windows_pass(api):
    create(api, [CAP | {"seconds": 10}, {"of": "views", "max": 1000, "seconds": 10}])
    for number in range(60):
        offers(api, customerId=f"c{number}")
        pass_time(1)
    assert Usage.objects.filter(customer=0).count() <= 61
    drop_expired(AlgorithmModel.objects.get())
    assert Usage.objects.count() == 9 + 9 + 1


def test_a_bulk_call_hands_out_one_use_codes_once_each(api):
    api.create({f"code-{n}": {} for n in range(40)}, limits=[{"of": "views", "max": 1}])
    assert len({each["offerId"] for each in api.score_many(40)}) == 40
    assert score("m", []) == []


def test_a_refused_score_leaves_its_key_to_the_rest_of_the_batch(api):
    create(api, [CAP | {"max": 1}], arms="a")
    api.score(customerId="kim")
    bodies = [{"customerId": each, "idempotencyKey": "k"} for each in ("kim", "lee")]
    kim, (lee,) = score_many([ScoreCall("m", [ScoreRequest.parse(body)]) for body in bodies])
    assert (kim.code, lee["offerId"]) == ("no_eligible_offer", "a")


def test_a_capped_control_has_no_lift_and_starts_again_without_the_cap(api):
    def control():
        refresh_health(AlgorithmModel.objects.get())
        return api.get("health")["control"]

    create(api, control={"offerId": "b", "share": 0.5}, rewardWaitSeconds=60)
    for each in api.score_many(120)[::3]:
        api.respond(each)
    assert control()["lift"] is not None
    api.patch("arms/b", limits=[CAP])
    assert (control()["capped"], control()["lift"]) == (True, None)
    api.patch("arms/b", limits=None)
    assert (control()["capped"], control()["decisions"]) == (False, 0)


def test_a_dry_run_says_why_even_if_no_offer_is_left(api):
    api.create(
        {"a": {"limits": [{"of": "views", "max": 1, "perCustomer": True}]}, "b": {"audience": {"x": 1}}}
    )
    api.score(customerId="kim")

    def message(**body):
        return api.error("POST", "algorithm-models/m/score", {"customerId": "kim", **body})["message"]

    assert message(dryRun=True).endswith("Left out: “a” (capped), “b” (audience).")
    assert "Left out" not in message()
