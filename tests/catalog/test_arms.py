from urllib.parse import quote

import pytest

ARMS = "algorithm-models/m/arms"


def test_an_arm_added_after_100_rewards_is_explored_and_the_others_are_intact(api):
    api.create()
    outcomes = [
        {"recommendationId": decision["recommendationId"], "reward": number % 2}
        for number, decision in enumerate(api.score_many(100))
    ]
    api.ok("POST", "respond/bulk", {"outcomes": outcomes})
    before = api.counts()
    assert api.send("POST", ARMS, {"offerId": "c", "label": "New"})[0] == 201
    assert api.counts() == {**before, "c": (0, 0)}
    assert sum(decision["offerId"] == "c" for decision in api.score_many(50)) > 40


def test_adding_an_arm_twice_is_a_conflict(api):
    api.create({"7": {"pulls": 2, "totalReward": 1}})
    assert api.error("POST", ARMS, {"offerId": 7})["status"] == 409
    assert api.counts() == {"7": (2, 1)}


def test_a_prior_is_kept_apart_from_the_counts(api):
    api.create("a")
    api.post("arms", offerId="b", prior={"alpha": 2, "beta": 6})
    api.patch(config={"epsilon": 0})
    api.respond(api.score(offerIds=["b"]))
    assert api.counts()["b"] == (1, 1)
    assert api.score(offerIds=["b"])["score"] == pytest.approx((1 + 2) / (1 + 2 + 6))


def test_a_retired_arm_is_never_served_keeps_learning_and_can_come_back(api):
    api.create(epsilon=1, decayRate=0)
    earlier = api.score(offerIds=["a"])
    api.patch("arms/a", status="retired")
    served = api.score_many(40) + api.score_many(40, offerIds=["a", "b"])
    assert {(decision["offerId"], decision["propensity"]) for decision in served} == {("b", 1)}
    assert api.respond(earlier)["status"] == "recorded"
    assert api.patch("arms/a", status="active")["pulls"] == 1
    assert {decision["offerId"] for decision in api.score_many(40)} == {"a", "b"}


def test_adding_arms_automatically_does_not_bring_a_retired_one_back(api):
    api.create(autoAddArms=True)
    api.patch("arms/a", status="retired")
    assert api.error("POST", "algorithm-models/m/score", {"offerIds": ["a"]})["code"] == "no_eligible_offer"


@pytest.mark.parametrize("offer", ["a/b", "/pricing", "/", "a/", "a b?#%", "<b>é</b>", "score", "two\nlines"])
@pytest.mark.parametrize("ending", ["", "/"])
def test_any_offer_can_be_named_in_the_path(api, offer, ending):
    api.create([offer, "other"])
    arm = api.patch(f"arms/{quote(offer, safe='')}{ending}", label="Seen")
    assert (arm["offerId"], arm["label"], arm["status"]) == (offer, "Seen", "active")


@pytest.mark.parametrize("offer", ["z", "%00", "%00/"])
def test_an_unknown_arm_is_not_found(api, offer):
    api.create()
    assert api.error("PATCH", f"{ARMS}/{offer}", {"status": "retired"})["code"] == "unknown_offer"


def test_a_full_model_takes_no_more_arms_by_any_route(api, monkeypatch):
    monkeypatch.setattr("models_app.catalog.arms.MAX_ARMS", 2)
    api.create(autoAddArms=True)
    for method, path, body in [
        ("POST", ARMS, {"offerId": "c"}),
        ("PATCH", "algorithm-models/m", {"modelState": {"arms": {"c": {}}}}),
        ("POST", "algorithm-models/m/score", {"offerIds": ["c"]}),
    ]:
        assert api.error(method, path, body)["status"] == 400
    assert list(api.counts()) == ["a", "b"]


def test_retired_arms_take_no_room_until_they_are_brought_back(api, monkeypatch):
    monkeypatch.setattr("models_app.catalog.arms.MAX_ARMS", 3)
    api.create("a", autoAddArms=True)
    api.score(offerIds=["junk", "more junk"])

    api.post("retire-arms", keep=["a"])

    assert api.score(offerIds=["junk", "b"])["offerId"] == "b"
    api.post("arms", offerId="c")
    api.ok("PUT", "algorithm-models/m", api.get())
    for path, body in [
        ("/arms/junk", {"status": "active"}),
        ("", {"modelState": {"arms": {"junk": {"status": "active"}}}}),
    ]:
        assert api.error("PATCH", f"algorithm-models/m{path}", body)["code"] == "too_many_arms"


@pytest.mark.parametrize(
    ("filters", "retired"),
    [
        ({"offerIds": ["a", "c", "old"]}, ["a", "c"]),
        ({"keep": ["b "]}, ["a", "c"]),
        ({"maxPulls": 0}, ["c"]),
        ({"maxPulls": 5, "keep": ["c"]}, ["b"]),
    ],
)
def test_many_arms_are_retired_at_once(api, filters, retired):
    before = api.create({"a": {"pulls": 9}, "b": {"pulls": 5}, "c": {}, "old": {"status": "retired"}})
    reply = {"offerIds": retired, "stillActive": 3 - len(retired)}

    assert api.post("retire-arms", **filters, dryRun=True) == {**reply, "dryRun": True}
    assert api.get() == before
    assert api.post("retire-arms", **filters) == {**reply, "dryRun": False}

    arms = api.get()["modelState"]["arms"]
    assert [offer for offer in arms if arms[offer]["status"] == "retired"] == [*retired, "old"]
    assert api.post("retire-arms", **filters)["offerIds"] == []


def test_arms_outside_their_dates_are_retired_with_the_others(api):
    api.create({"a": {}, "over": {"endsAt": "2001-01-01T00:00Z"}, "soon": {"startsAt": "2999-01-01T00:00Z"}})
    assert api.post("retire-arms", keep=["a"])["offerIds"] == ["over", "soon"]


@pytest.mark.parametrize(("filters", "status"), [({}, 400), ({"keep": []}, 400), ({"keep": ["typo"]}, 404)])
def test_a_slip_retires_nothing(api, filters, status):
    before = api.create()
    assert api.error("POST", "algorithm-models/m/retire-arms", filters)["status"] == status
    assert api.get() == before
