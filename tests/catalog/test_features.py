import pytest

from models_app.models import AlgorithmModel, Arm, AuditEntry

FACTORS = {"headline": ["a", {"id": "b", "content": "Buy | save"}], "size": [1, 2.5]}
MODEL = "algorithm-models/m"


def arms(api, model="m"):
    return api.get(model=model)["modelState"]["arms"]


def active(api, model="m"):
    return [offer for offer, arm in arms(api, model).items() if arm["status"] == "active"]


def last_change():
    return AuditEntry.objects.latest("id").summary


@pytest.fixture
def layout(api):
    return api.ok("POST", "algorithm-models", {"key": "m", "factors": FACTORS})


def test_features_are_tidied_replaced_and_spelled_as_the_other_offers_spell_them(api):
    api.create({"a": {"features": {" topic": "sport ", "words": 800, "video": True, "by": " ", "x": None}}})
    assert Arm.objects.get().counts.features == '{"topic":"sport","words":800,"video":true}'
    assert api.post("arms", offerId="b", features={"Topic": "Food"})["features"] == {"topic": "Food"}

    assert api.patch("arms/b", features={"words": 1})["features"] == {"words": 1}
    assert api.patch("arms/b", features={"words": True}, label="B")["features"]["words"] is True
    assert last_change().endswith("from (words: 1) to (words: true).")
    assert api.patch("arms/b", features={})["features"] is None

    snapshot = api.post("snapshots")
    api.post("reset-learning")
    api.post("restore", snapshotId=snapshot["id"])
    before = api.get()
    assert before["modelState"]["arms"]["a"]["features"] == {"topic": "sport", "words": 800, "video": True}
    assert api.patch(**before)["updatedAt"] == before["updatedAt"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"features": {str(n): 1 for n in range(17)}}, "at most 16 names, not 17"),
        ({"features": {"x" * 65: 1}}, "has 65 characters"),
        ({"features": {"Topic": 1, "topic ": 2}}, "are one name"),
        ({"features": {"tags": ["a"]}}, "'tags' must be one text, boolean or number"),
        ({"features": {"n": 10**400}}, "finite number"),
        ({"factors": {str(n): list(range(999)) for n in range(16)}}, "A layout has at most 1,000"),
        ({"factors": {"h": []}}, "'h' needs a list"),
        ({"factors": {"h": ["a|b"]}}, "holds |"),
        ({"factors": {"h": [1, "1"]}}, "has '1' twice"),
        ({"factors": {"h": [{"content": "x"}]}}, "takes an id and a content"),
        ({"factors": {"h": ["x" * 200], "i": ["y" * 55]}}, "would have 256 characters"),
        ({"factors": {n: [{"id": 1, "content": "x" * 9000}] for n in "hi"}}, "at most 16 KB"),
        ({"config": {"factors": FACTORS}}, "Send factors at the top of the body"),
    ],
)
def test_bad_features_and_factors_are_refused_with_their_cause(api, body, message):
    body = {"modelState": {"arms": {"a": body}}} if "features" in body else body
    assert message in api.error("POST", "algorithm-models", body)["message"]
    assert not AlgorithmModel.objects.exists()


def test_factors_make_an_arm_for_each_combination_beside_the_other_arms(api):
    state = {"arms": {"b|1": {"label": "B"}, "today": {}}}
    config = {"control": {"offerId": "today"}, "fallbackOffer": "b|2.5 "}
    body = {"key": "m", "factors": FACTORS, "modelState": state, "config": config}
    model = api.ok("POST", "algorithm-models", body)

    assert active(api) == ["today", "a|1", "a|2.5", "b|1", "b|2.5"]
    assert model["factors"] == FACTORS
    assert (model["config"]["autoAddArms"], model["config"]["fallbackOffer"]) == (False, "b|2.5")
    arm = arms(api)["b|1"]
    assert (arm["label"], arm["features"]) == ("B", {"headline": "b", "size": 1})
    assert arm["payload"] == {"headline": "Buy | save", "size": 1}
    assert api.error("PATCH", f"{MODEL}/arms/b|1", {"payload": 1})["code"] == "set_by_factors"


def test_values_come_and_go_without_undoing_what_an_operator_or_a_guardrail_did(api, layout):
    api.respond(api.score(offerIds=["b|1"]))
    api.patch("arms/b|2.5", status="retired")
    Arm.objects.filter(offer_id="b|1").update(withheld_by="errors")
    before = api.get()
    assert api.patch(factors=dict(reversed(FACTORS.items()))) == before

    api.patch(factors={"headline": ["A", "c"]})
    assert active(api) == ["a|1", "a|2.5", "c|1", "c|2.5"]
    assert arms(api)["a|1"]["payload"] == {"headline": "A", "size": 1}
    assert last_change().endswith("added 2 combinations; updated 2 combinations; retired 1 combination.")

    api.ok("POST", "algorithm-models", api.get() | {"key": "copy"})
    for model in ("m", "copy"):
        api.patch(model=model, factors=FACTORS)
        assert active(api, model) == ["a|1", "a|2.5", "b|1"]
        assert api.counts(model)["b|1"] == (1, 1)
    assert arms(api)["b|1"]["withheldBy"] == "errors"


def test_adding_or_dropping_a_factor_replaces_the_combinations(api, layout):
    assert "name the others too" in api.error("PATCH", MODEL, {"factors": {"dark": [True]}})["message"]
    api.patch(factors={"headline": ["a"], "size": None, "dark": [True, False]})
    assert active(api) == ["a|true", "a|false"]
    api.patch(factors=FACTORS | {"dark": None})
    assert active(api) == list(layout["modelState"]["arms"])


def test_factors_that_are_edited_in_what_get_returned_win_over_its_arms_however_often_it_is_sent(api, layout):
    layout["modelState"]["arms"]["a|1"]["payload"] = "mine"
    assert api.error("PUT", MODEL, layout)["code"] == "set_by_factors"

    for values, expected in (
        ([{"id": "a", "content": "New"}], 2),
        ([{"id": "a", "content": "Newer"}, "b"], 4),
    ):
        body = api.get()
        body["factors"]["headline"] = values
        assert api.ok("PUT", MODEL, body) == api.ok("PUT", MODEL, body)
        assert len(active(api)) == expected
        assert arms(api)["a|1"]["payload"]["headline"] == values[0]["content"]
