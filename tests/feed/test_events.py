"""What the feed lists, in what order, and to whom."""

import zlib
from base64 import urlsafe_b64encode
from random import Random

import pytest

from models_app.accounts.keys import create_key
from models_app.feed import entries, pages
from models_app.feed.cursor import Cursor
from models_app.models import Decision, FeedEntry, Outcome
from models_app.repairs import runner
from tests.feed.readers import InProcessClient, Reader, actions, ids, scored
from tests.repairs.interruptions import resume_abandoned, second_call_fails
from tests.support import Api


def test_decisions_outcomes_and_repairs_come_in_the_order_they_were_stored(api):
    model = api.create("a", rewardType="continuous")
    old, new = api.score(customerId="c-1", attributes={"device": "phone"}), api.score(customerId="c-3")
    order = api.respond(old, "convert", conversionValue=40, context={"shop": "eu"})
    api.respond(old, "convert", conversionValue=40)  # a duplicate
    opened = api.respond(outcome="click", modelKey="m", offerId="a", customerId="c-2", idempotencyKey="k")
    retraction = api.post("retractions", customerIds=["c-1"])

    events = Reader(api).rest()
    assert [event["type"] for event in events] == ["decision"] * 2 + [
        "outcome",
        "decision",
        "outcome",
        "repair",
    ]
    assert ids(events[:5]) == [
        old["recommendationId"],
        new["recommendationId"],
        order["interactionId"],
        opened["recommendationId"],
        opened["interactionId"],
    ]
    assert {(event["modelId"], event["modelKey"]) for event in events} == {(model["id"], "m")}
    state = {
        "reward": 40,
        "settled": True,
        "dueAt": None,
        "excluded": "retracted",
        "reset": False,
        "epoch": 0,
    }
    assert events[0]["state"] == events[2]["state"] == state
    outcome = {"customerId": "c-1", "offerId": "a", "outcome": "convert", "worth": 40, "status": "recorded"}
    assert outcome.items() <= events[2].items()
    assert events[2]["details"] == {"context": {"shop": "eu"}}
    assert (events[5]["action"], events[5]["subjectId"], events[5]["decisions"]) == (
        "retraction",
        retraction["id"],
        1,
    )


def test_a_decision_is_described_as_in_the_list_of_decisions(api):
    api.create("abc")
    api.recommend(limit=3, customerId="c-1", attributes={"device": "phone"}, channel="web")
    api.score(offerIds=["a", "c"])
    for event, listed in zip(Reader(api, limit=2).rest(), api.get("decisions")["data"][::-1], strict=True):
        shared = event.keys() & listed.keys()
        assert len(shared) == 12
        assert {name: event[name] for name in shared} == {name: listed[name] for name in shared}


@pytest.mark.parametrize("limit", [1, 3, 4, 1000])
@pytest.mark.parametrize("only", [{}, {"modelKey": "m"}])
def test_pages_of_any_size_give_each_event_once(api, limit, only):
    api.create()
    api.create(key="other")
    reader, made = Reader(api, limit=limit, **only), []
    assert reader.rest() == []
    for count, model in ((4, "m"), (1, "other"), (3, "m"), (1, "m"), (2, "other")):
        made += [id_ for id_ in scored(api, count, model) if model == "m" or not only]
    assert ids(reader.rest()) == made
    idle = reader.cursor
    assert (reader.rest(), reader.cursor) == ([], idle)
    assert scored(api, 2) == ids(reader.rest())


def test_a_page_ends_early_when_its_events_name_very_many_offers(api, monkeypatch):
    monkeypatch.setattr(pages, "MAX_OFFERS", 6)
    api.create("abc")
    made, reader = scored(api, 5), Reader(api)
    assert (ids(reader.page()), reader.has_more) == (made[:2], True)
    assert ids(reader.rest()) == made[2:]


def test_a_filtered_cursor_moves_past_other_models(api):
    api.create()
    api.create(key="busy")
    quiet, everything = Reader(api, modelKey="m"), Reader(api)
    quiet.rest(), everything.rest()
    scored(api, 3, "busy")
    assert (quiet.rest(), len(everything.rest())) == ([], 3)
    assert quiet.cursor == everything.cursor


def test_a_limited_key_sees_only_its_models(api, monkeypatch):
    monkeypatch.setattr(entries, "_LOOK_AHEAD", 4)
    shop, made = Api(create_key(name="s", role="viewer", models=["shop-*"], actor="tests")[1]), []
    for key in ("shop-eu", "shop-us", "news"):
        api.create(key=key)
    for key in ["shop-eu"] * 5 + ["news", "shop-us", "shop-eu", "shop-us", "shop-us", "news"]:
        made += [id_ for id_ in scored(api, 1, key) if key != "news"]
    api.post("retractions", "news", offerIds=["a", "b"])
    reader = Reader(shop)
    assert ids(reader.rest()) == made
    assert Reader(shop, modelKey="news").refusal() == (404, "unknown_model")
    assert shop.error("GET", f"events/{Reader(api).rest()[-1]['id']}/decisions")["code"] == "unknown_event"

    for key in ("shop-us", "news"):
        api.patch(model=key, status="archived")
        api.ok("DELETE", f"algorithm-models/{key}")
    assert [(event["action"], event["modelKey"]) for event in reader.rest()] == [("delete", "shop-us")]


def test_an_erased_customer_is_in_no_event(api):
    api.create()
    api.respond(api.score(customerId="secret", attributes={"name": "secret"}), context={"name": "secret"})
    api.post("retractions", customerIds=["secret"])
    api.ok("POST", "customers/erase", {"customerIds": ["secret"]})
    api.ok("POST", "customers/erase", {"customerIds": ["secret"]})
    events = Reader(api).rest()
    assert actions(events) == ["retraction", "erase"]
    assert "secret" not in repr(
        [events, *(list(InProcessClient(api).repaired_decisions(e)) for e in events[2:])]
    )


@pytest.mark.parametrize("undone_first", [False, True])
def test_a_long_repair_that_was_cut_short_is_one_event(api, monkeypatch, undone_first):
    monkeypatch.setattr(runner, "BATCH", 4)
    api.create("a")
    made, reader = scored(api, 10), Reader(api)
    with second_call_fails(runner, "fold_overdue"):
        api.error("POST", "algorithm-models/m/retractions", {"offerIds": ["a"]})
    assert actions(reader.rest()) == []
    if undone_first:
        api.ok("DELETE", f"algorithm-models/m/retractions/{api.get('retractions')['data'][0]['id']}")
    for _ in range(2):
        resume_abandoned()
    events = reader.rest()
    assert actions(events) == ["retraction", "undo-retraction"][: 1 + undone_first]
    for event in events:
        changed = [each["recommendationId"] for each in InProcessClient(api).repaired_decisions(event)]
        assert sorted(changed) == (made[:4] if undone_first else made)


@pytest.mark.parametrize(
    "query", ["after=x", "after=%C3%A9", "after=eJwDAAAAAAE", "limit=0", "limit=1001", "cursor=1"]
)
def test_a_bad_query_is_refused_by_name(api, query):
    error = api.error("GET", f"events?{query}")
    assert (error["status"], error["message"].split(":")[0]) == (400, query.split("=")[0])


def test_the_longest_cursor_is_taken_and_a_cut_or_swollen_one_is_not(api):
    longest = Cursor(began=9, models_read=Random(1).getrandbits(32_768)).text
    assert Cursor.parse(longest).text == longest
    assert api.ok("GET", f"events?after={longest}")["data"] == []
    swollen = urlsafe_b64encode(zlib.compress(bytes(4_000_000))).decode()
    for text in (longest[:-4], swollen):
        assert "pagination.cursor" in api.error("GET", f"events?after={text}")["message"]


def test_a_page_takes_a_fixed_number_of_queries(api, django_assert_max_num_queries):
    api.create()
    reader = Reader(api, limit=1000)
    for _ in range(10):
        api.respond(api.recommend(limit=2), rank=2)
    with django_assert_max_num_queries(17):
        assert len(reader.page()) == 30


def test_a_long_commit_is_stored_small_and_read_back_whole(api):
    api.create()
    made = scored(api, 300)
    api.ok(
        "POST", "respond/bulk", {"outcomes": [{"recommendationId": id_, "outcome": "click"} for id_ in made]}
    )
    outcomes = [id_.hex for id_ in Outcome.objects.order_by("id").values_list("id", flat=True)]

    events = Reader(api, limit=170).rest()
    assert ids(events) == made + outcomes
    assert len({id_[17:] for id_ in made}) == 300  # each decision keeps a secret of its own
    assert sum(len(entry.ids) for entry in FeedEntry.objects.all()) < 600 * 6
    assert Decision.objects.count() == Outcome.objects.filter(matched_by="").count()
    assert {outcome.matched_by for outcome in Outcome.objects.all()} == {"recommendation"}
