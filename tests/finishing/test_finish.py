"""Finishing by hand: what is served afterwards, and what counts."""

import csv

import pytest
from django.core.management import call_command

from models_app.learning.fits import refit
from models_app.models import AlgorithmModel, Decision
from tests.support import wait_out_silence

ARMS = {
    offer: {"pulls": 1000, "totalReward": clicks} for offer, clicks in {"a": 30, "b": 50, "c": 45}.items()
}
FINISH = "algorithm-models/m/finish"


def served(api, **request):
    return {decision["offerId"] for decision in api.score_many(30, **request)}


def ranked(api, **request):
    return [slot["offerId"] for slot in api.ok("POST", "recommend", request)["decisions"]]


@pytest.mark.parametrize("policy", ["auto", "epsilon_greedy", "thompson_bandit"])
def test_the_best_is_shipped_and_only_earlier_decisions_count(api, policy):
    api.create(ARMS, modelType=policy)
    earlier = api.score(offerIds=["a"])
    refit(AlgorithmModel.objects.get())  # as finishing does, so that health reads the same fit
    best = api.get("health")["best"]

    model = api.post("finish")

    assert (model["status"], model["shippedOffer"], model["shippedBySegment"]) == ("finished", "b", False)
    assert model["result"] | {"finishedAt": None} == {
        "finishedAt": None,
        "reason": "request",
        "proven": False,
        "wasBest": True,
        "expectedLoss": best["expectedLoss"],
        "decisions": 1,
    }
    assert served(api) == {"b"}
    receipt = api.respond(api.score())
    assert (receipt["status"], receipt["reason"]) == ("ignored", "finished")
    assert api.respond(customerId="new", offerId="c", idempotencyKey="k")["reason"] == "finished"
    assert api.respond(earlier)["status"] == "recorded"
    wait_out_silence()
    assert api.counts() == {"a": (1001, 31), "b": (1000, 50), "c": (1000, 45)}
    assert {each["excluded"] for each in api.get("decisions?limit=100")["data"]} == {"finished", None}
    assert Decision.objects.filter(finished=None).count() == 1


def test_a_result_holds_repairs_that_the_worker_has_not_seen(api, shop):
    def finished():
        api.patch(status="active")
        model = api.post("finish")
        return model["shippedOffer"], model["result"]["proven"]

    api.create("ab", modelType="auto", minEpsilon=1)
    shop.visit([{}] * 300, lambda _, offer: {"a": 0.08, "b": 0.2}[offer], zeros=False)
    bots = shop.visit([{}] * 900, lambda _, offer: offer == "a", zeros=False)
    wait_out_silence()
    shop.fit()
    assert finished() == ("a", True)

    retraction = api.post("retractions", recommendationIds=[each["recommendationId"] for each in bots])
    assert finished()[0] == "b"
    shop.fit()
    api.ok("DELETE", f"algorithm-models/m/retractions/{retraction['id']}")
    assert finished() == ("a", True)


def test_a_model_that_cannot_be_fitted_is_finished_on_its_counts(api, monkeypatch):
    api.create(ARMS)
    monkeypatch.setattr("models_app.learning.fits.fit", lambda _: 1 / 0)
    assert api.post("finish")["shippedOffer"] == "b"


def test_a_named_offer_is_proven_only_if_it_is_the_winner(api):
    api.create({**ARMS, "b": {"pulls": 1000, "totalReward": 200}})

    assert api.post("finish")["result"]["proven"]
    other = api.post("finish", offerId="a")["result"]

    assert (other["proven"], other["wasBest"]) == (False, False)
    assert other["expectedLoss"] > 0.7
    assert served(api) == {"a"}


def test_sending_it_again_changes_nothing(api):
    api.create(ARMS)
    first = api.post("finish", offerId="a")

    assert api.post("finish") == api.post("finish", offerId="a") == api.patch(**first) == first
    assert AlgorithmModel.objects.get().audit_entries.filter(action="finish").count() == 1


def test_what_cannot_be_shipped_is_refused(api, api_as):
    api.create({"a": {}, "old": {"status": "retired"}, "soon": {"startsAt": "2999-01-01T00:00:00Z"}})

    assert api.error("POST", FINISH)["code"] == "no_best_offer"
    assert api.error("POST", FINISH, {"offerId": "x"})["code"] == "unknown_offer"
    assert {api.error("POST", FINISH, {"offerId": each})["status"] for each in ("old", "soon")} == {409}
    assert api_as("viewer").error("POST", FINISH, {"offerId": "a"})["status"] == 403
    for change in ({"status": "finished"}, {"shippedOffer": "a"}):
        assert "finish" in api.error("PATCH", "algorithm-models/m", change)["message"]
    api.patch(status="archived")
    assert api.error("POST", FINISH, {"offerId": "a"})["code"] == "model_archived"


def test_sticky_customers_and_the_control_group_get_it_too_and_a_retry_does_not(api):
    api.create(ARMS, stickySeconds=3600, control={"offerId": "a", "share": 0.999})
    before = api.score(customerId="c", idempotencyKey="k")

    api.post("finish")

    after = api.score(customerId="c")
    assert (before["offerId"], after["offerId"], after["holdout"], after["propensity"]) == (
        "a",
        "b",
        False,
        1,
    )
    assert api.score(customerId="c", idempotencyKey="k")["recommendationId"] == before["recommendationId"]
    api.patch(status="active")
    assert api.score(customerId="c")["recommendationId"] == before["recommendationId"]


def test_a_list_has_it_on_top_and_the_rest_from_the_best_down(api):
    api.create(ARMS)
    api.post("finish", offerId="a")

    assert ranked(api) == ["a", "b", "c"]
    assert ranked(api, excludeOffers=["a"]) == ["b", "c"]


@pytest.mark.parametrize("change", [{"status": "retired"}, {"endsAt": "2020-01-01T00:00:00Z"}])
def test_the_next_best_stands_in_while_it_cannot_be_served(api, change):
    api.create(ARMS, fallbackOffer="a")
    api.post("finish")
    assert served(api, offerIds=["a", "c"]) == {"c"}

    api.patch("arms/b", **change)
    assert served(api) == {"c"}

    api.patch("arms/b", status="active", endsAt=None)
    assert served(api) == {"b"}


def test_a_personalised_model_ships_by_segment_unless_an_offer_is_named(api, shop):
    api.create("ab", modelType="auto", personalizeBy=["device"])
    visitors = [{"attributes": {"device": device}} for device in ("phone", "desk")]
    shop.visit(visitors * 300, lambda v, offer: 0.6 if (v == visitors[0]) == (offer == "a") else 0.1)
    single = shop.fit().best

    model = api.post("finish")

    assert (model["shippedBySegment"], model["shippedOffer"]) == (True, single.offer_id)
    assert model["result"]["expectedLoss"] < 0.01
    assert [served(api, **visitor) for visitor in visitors] == [{"a"}, {"b"}]
    assert [ranked(api, **visitor) for visitor in visitors] == [["a", "b"], ["b", "a"]]
    api.post("finish", offerId=single.offer_id)
    assert [served(api, **visitor) for visitor in visitors] == [{single.offer_id}] * 2


def test_assign_gives_it_to_everyone_and_the_export_says_why_they_do_not_count(api, tmp_path, capsys):
    api.create(ARMS)
    api.post("finish", offerId="a")
    customers, exported = tmp_path / "list.csv", tmp_path / "decisions.csv"
    customers.write_text("customerId\nc1\nc2\nc3\n")

    for _ in range(2):  # a replay is not refused
        call_command("assign", str(customers), "--model", "m", "--output", str(tmp_path / "send.csv"))
    call_command("export", "m", "--what", "decisions", "--output", str(exported))

    assert "The model is finished" in "".join(capsys.readouterr())
    rows = csv.DictReader(exported.read_text(encoding="utf-8-sig").splitlines())
    left_out = [(row["offerId"], row["leftOut"]) for row in rows if row["kind"] == "decision"]
    assert left_out == [("a", "finished")] * 3


def test_archiving_keeps_the_result_and_reopening_drops_it(api):
    api.create(ARMS)
    result = api.post("finish")["result"]
    while_finished = api.score()

    assert api.patch(status="archived")["result"] == api.patch(status="finished")["result"] == result
    model = api.patch(status="active")

    assert (model["shippedOffer"], model["result"]) == (None, None)
    assert api.respond(while_finished)["reason"] == "finished"
    assert api.respond(api.score())["status"] == "recorded"


def test_an_export_makes_the_same_finished_model(api):
    api.create(ARMS, finishWhen={"decisions": 500, "at": "2999-01-01T01:00:00+01:00"})
    model = api.post("finish", offerId="c")

    copy = api.ok("POST", "algorithm-models", model | {"key": "copy"})

    assert copy["config"]["finishWhen"] == {"decisions": 500, "at": "2999-01-01T00:00:00.000000Z"}
    assert all(copy[name] == model[name] for name in ("status", "shippedOffer", "result", "report", "config"))
    assert served(api, model="copy") == {"c"}
    assert api.error("POST", "algorithm-models", model | {"key": "bad", "shippedOffer": "x"})["status"] == 400


def test_a_result_counts_the_misses_that_were_still_waiting(api):
    api.create("a")
    for decision in api.score_many(40)[:10]:
        api.respond(decision)
    (arm,) = api.post("finish")["report"]["arms"]
    assert (arm["pulls"], arm["mean"], arm["interval"][1] < 0.5) == (40, 0.25, True)
