def test_bad_items_fail_alone_and_later_items_see_earlier_ones(api):
    api.create("a")
    click = {"recommendationId": api.score()["recommendationId"], "outcome": "click"}
    outcomes = [click, {**click, "recommendationId": "0" * 32}, click, "click", {**click, "reward": 0.5}]
    status, reply = api.send("POST", "respond/bulk", {"outcomes": outcomes})
    assert (status, reply["processed"], reply["succeeded"], reply["failed"]) == (200, 5, 2, 3)
    statuses = [receipt and receipt["status"] for receipt in reply["results"]]
    assert statuses == ["recorded", None, "duplicate", None, None]
    assert [(e["index"], e["error"]["status"]) for e in reply["errors"]] == [(1, 404), (3, 400), (4, 409)]
    assert api.counts() == {"a": (1, 1)}


def test_a_call_in_which_nothing_succeeds_is_a_422(api):
    status, reply = api.send("POST", "respond/bulk", {"outcomes": [{"outcome": "click"}]})
    assert (status, reply["succeeded"], reply["failed"]) == (422, 0, 1)


def test_a_full_call_can_span_models_and_be_sent_again(api):
    decisions = []
    for key in ("m", "other"):
        api.create("a", key=key)
        decisions += api.score_many(500, key)
    body = {"outcomes": [{"recommendationId": d["recommendationId"], "outcome": "click"} for d in decisions]}
    for expected in ("recorded", "duplicate"):
        assert {receipt["status"] for receipt in api.ok("POST", "respond/bulk", body)["results"]} == {
            expected
        }
        assert api.counts() == api.counts("other") == {"a": (500, 500)}


def test_each_customer_in_a_call_takes_another_anonymous_decision(api):
    api.create("a")
    ids = [decision["recommendationId"] for decision in api.score_many(4)]
    outcomes = [{"recommendationId": id_, "outcome": "dismiss"} for id_ in ids[2:]]
    outcomes += [{"customerId": c, "offerId": "a", "idempotencyKey": c, "outcome": "click"} for c in "xy"]
    receipts = api.ok("POST", "respond/bulk", {"outcomes": outcomes})["results"]
    assert [receipt["recommendationId"] for receipt in receipts[2:]] == [ids[1], ids[0]]
    assert api.counts() == {"a": (4, 2)}


def test_a_keyless_repeat_names_the_first_of_several_outcomes_in_a_call_and_after_it(api):
    api.create("a")
    click = {"recommendationId": api.score()["recommendationId"], "outcome": "click"}
    outcomes = [{**click, "idempotencyKey": key} for key in range(1, 6)]
    first, *_, repeat = api.ok("POST", "respond/bulk", {"outcomes": [*outcomes, click]})["results"]
    assert first["interactionId"] == repeat["interactionId"] == api.respond(**click)["interactionId"]


def test_a_model_with_one_outcome_among_hundreds_is_locked_too(api):
    for key in ("m", "rare"):
        api.create("a", key=key)
    decisions = api.score_many(300)
    decisions.insert(1, api.score("rare"))
    body = {"outcomes": [{"recommendationId": d["recommendationId"], "outcome": "click"} for d in decisions]}
    assert api.ok("POST", "respond/bulk", body)["succeeded"] == 301
    assert (api.counts(), api.counts("rare")) == ({"a": (300, 300)}, {"a": (1, 1)})
