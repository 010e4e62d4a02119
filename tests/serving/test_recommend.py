"""Ranked lists, through the fast path and through the DRF views."""

from collections import Counter

import pytest

from models_app.accounts.keys import create_key
from models_app.models import Decision
from models_app.schemas.traffic import RecommendRequest
from models_app.serving.calls import ScoreCall
from models_app.serving.score import score_many
from tests.support import wait_out_silence

KNOWN = {
    offer: {"pulls": 100, "totalReward": clicks}
    for offer, clicks in zip("abcd", (20, 26, 23, 18), strict=True)
}


def offers(ranked):
    return "".join(slot["offerId"] for slot in ranked["decisions"])


def test_a_list_has_distinct_offers_and_each_slot_is_one_pull(api):
    api.create("abcdefg")
    api.patch("arms/a", label="First", payload={"title": "A"})
    ranked = api.recommend(customerId="c")
    assert [slot["rank"] for slot in ranked["decisions"]] == [1, 2, 3, 4, 5]
    assert len(set(offers(ranked))) == 5
    assert len({ranked["recommendationId"], *(slot["recommendationId"] for slot in ranked["decisions"])}) == 6
    assert [slot["propensity"] for slot in ranked["decisions"]] == pytest.approx(
        [1 / k for k in (7, 6, 5, 4, 3)]
    )
    wait_out_silence()
    assert {offer for offer, (pulls, _) in api.counts().items() if pulls} == set(offers(ranked))
    (slot,) = api.recommend(offerIds=["a"])["decisions"]
    assert (slot["label"], slot["payload"], slot["propensity"]) == ("First", {"title": "A"}, 1)


def test_a_list_is_shorter_when_few_offers_are_eligible(api):
    api.create("abcde", autoAddArms=True)
    api.patch("arms/a", status="retired")
    api.patch("arms/b", startsAt="2999-01-01T00:00:00Z")
    assert sorted(offers(api.recommend(excludeOffers=[" c ", "unknown"]))) == ["d", "e"]
    assert sorted(offers(api.recommend(offerIds=list("abdxy"), excludeOffers=["y"]))) == ["d", "x"]
    assert "y" not in api.counts()
    for body in ({"excludeOffers": list("cdex")}, {"offerIds": ["c", "z"], "excludeOffers": ["c", "z"]}):
        assert api.error("POST", "recommend", body)["code"] == "no_eligible_offer"


@pytest.mark.parametrize(
    "body", [{"limit": 0}, {"limit": 51}, {"excludeOffers": "a"}, {"context": 1}, {"rank": 1}]
)
def test_bad_input_names_its_field(api, body):
    api.create()
    error = api.error("POST", "recommend", body)
    assert (error["status"], error["message"].split(":")[0]) == (400, *body)


def test_the_model_may_be_left_out_if_only_one_within_reach_is_active(api, client_with):
    assert api.error("POST", "recommend", {})["code"] == "unknown_model"
    api.create("a")
    api.create("b", key="other")
    assert api.error("POST", "recommend", {})["code"] == "ambiguous_model"
    limited = client_with(create_key(name="k", role="client", actor="tests", models=["other"])[1])
    assert offers(limited.ok("POST", "recommend", {})) == "b"
    assert limited.error("POST", "recommend", {"modelKey": "m"})["code"] == "unknown_model"
    api.patch(status="paused", model="other")
    assert offers(api.ok("POST", "recommend", {})) == "a"
    assert offers(limited.ok("POST", "recommend", {})) == "b"


@pytest.mark.parametrize("policy", ["epsilon_greedy", "thompson_bandit", "auto"])
def test_propensities_are_the_chances_given_the_slots_above(api, policy):
    api.create(KNOWN, modelType=policy, epsilon=0.5, minEpsilon=0.2)
    lists = score_many([ScoreCall("m", [RecommendRequest.parse({"limit": 3, "dryRun": True})])] * 4000)
    seen, logged = Counter(), {}
    for slots in lists:
        order = "".join(slot["offerId"] for slot in slots)
        seen.update(order[:length] for length in range(4))
        logged |= {order[:rank]: slot["propensity"] for rank, slot in enumerate(slots, 1)}
    for start, chance in logged.items():
        trials = seen[start[:-1]]
        assert seen[start] == pytest.approx(trials * chance, abs=4 * (trials * chance) ** 0.5 + 1), start


def test_a_dry_run_stores_nothing(api):
    api.create()
    ranked = api.recommend(dryRun=True)
    assert {ranked["recommendationId"], *(slot["recommendationId"] for slot in ranked["decisions"])} == {None}
    assert not Decision.objects.exists()


def test_an_outcome_names_a_slot_by_its_id_or_by_the_list_and_a_rank(api, browser):
    api.create("abc", beaconOutcomes=["click"])
    ranked = api.recommend()
    first, second, third = ranked["decisions"]
    receipt = api.respond(ranked, rank=2)
    assert (receipt["recommendationId"], receipt["offerId"]) == (
        second["recommendationId"],
        second["offerId"],
    )
    assert api.respond(second)["status"] == api.respond(second, rank=2)["status"] == "duplicate"
    browser.ok(
        "POST", "beacon", {"recommendationId": ranked["recommendationId"], "rank": 3, "outcome": "click"}
    )
    assert api.counts() == {first["offerId"]: (0, 0), second["offerId"]: (1, 1), third["offerId"]: (1, 1)}


def test_a_rank_that_is_missing_or_wrong_is_refused(api):
    api.create("abc")
    ranked, scored = api.recommend(), api.score()
    cases = [
        (ranked, None, 400),
        (ranked, 4, 404),
        (ranked, 51, 400),
        (ranked["decisions"][0], 2, 409),
        (scored, 2, 409),
    ]
    for named, rank, status in cases:
        body = {"recommendationId": named["recommendationId"], "outcome": "click", "rank": rank}
        error = api.error("POST", "respond", body)
        assert (error["status"], "rank" in error["message"]) == (status, True)
    assert api.respond(scored, rank=1)["status"] == "recorded"


def test_by_customer_an_outcome_goes_to_its_offer_or_its_rank_or_the_top(api):
    api.create("abc")
    ids = [slot["recommendationId"] for slot in api.recommend(customerId="c")["decisions"]]
    body = {"customerId": "c", "modelKey": "m"}
    assert api.respond(**body, idempotencyKey=1)["recommendationId"] == ids[0]
    second = api.respond(**body, idempotencyKey=2, rank=2)
    assert second["recommendationId"] == ids[1]
    assert api.respond(**body, idempotencyKey=3, offerId=second["offerId"])["recommendationId"] == ids[1]
    assert (
        api.error("POST", "respond", {**body, "outcome": "click", "idempotencyKey": 4, "rank": 4})["status"]
        == 404
    )


def test_a_retry_gets_the_whole_list_again_whatever_has_changed(api):
    api.create("abcdefgh")
    ranked = api.recommend(idempotencyKey="k")
    api.patch(f"arms/{offers(ranked)[2]}", status="retired")
    assert api.ok("POST", "recommend", {"limit": 2}, {"Idempotency-Key": "k"}) == ranked
    assert Decision.objects.count() == 5
    api.score(idempotencyKey="s")
    assert api.error("POST", "algorithm-models/m/score", {"idempotencyKey": "k"})["status"] == 409
    assert api.error("POST", "recommend", {"idempotencyKey": "s"})["status"] == 409


def test_a_sticky_customer_keeps_a_list_while_it_fills_the_request(api):
    api.create("abcdefgh", stickySeconds=100)
    ranked = api.recommend(customerId="c", limit=4)
    assert api.score(customerId="c")["recommendationId"] != ranked["decisions"][0]["recommendationId"]
    assert api.recommend(customerId="c", limit=4) == ranked
    shorter = api.recommend(customerId="c", limit=2, idempotencyKey="k")
    assert shorter["decisions"] == ranked["decisions"][:2]
    assert api.recommend(idempotencyKey="k") == shorter
    assert Decision.objects.count() == 5
    longer = api.recommend(customerId="c")
    assert len(longer["decisions"]) == 5
    api.respond(longer, "not_presented", rank=2)
    assert api.recommend(customerId="c", limit=4) == ranked
    without = api.recommend(customerId="c", limit=4, excludeOffers=[offers(ranked)[3]])
    assert without["recommendationId"] not in (ranked["recommendationId"], longer["recommendationId"])


def test_a_paused_model_ranks_its_fallback_over_the_best_and_learns_nothing(api):
    api.create(KNOWN, fallbackOffer="d")
    api.patch(status="paused")
    ranked = api.recommend()
    assert (offers(ranked), {slot["propensity"] for slot in ranked["decisions"]}) == ("dbca", {1})
    assert api.respond(ranked, rank=2)["reason"] == "paused"


def test_a_lists_details_are_stored_once_and_erased_with_its_customer(api):
    api.create()
    details = {
        "channel": "web",
        "channelId": "7",
        "placement": "top",
        "sessionId": "s",
        "context": {"page": 1},
    }
    api.recommend(customerId="c", **details)
    assert list(Decision.objects.order_by("id").values_list("details", flat=True)) == [details, None]
    api.ok("POST", "customers/erase", {"customerIds": ["c"]})
    assert not Decision.objects.filter(details__isnull=False).exists()


def test_thompson_refuses_a_list_that_would_hold_up_other_calls(api):
    api.create([str(offer) for offer in range(1001)], modelType="thompson_bandit")
    assert api.error("POST", "recommend", {"limit": 50})["code"] == "too_much_work"
