"""After a repair, each outcome's status says whether it counts."""

import pytest

from tests.health.sending import receipts
from tests.logins import logged_in
from tests.support import pass_time
from tests.web.pages import text_of


@pytest.fixture
def decision(api):
    api.create("a", attributionSeconds=60)
    return api.score()


def reasons(api):
    """Why each outcome is ignored, once the API, the feed, the page and the counts are seen to agree."""
    (row,) = api.get("decisions")["data"]
    found = [each["reason"] for each in row["outcomes"]]
    events = api.ok("GET", "events")["data"]
    assert [each["reason"] for each in events if each["type"] == "outcome"] == found
    counts, ignored = receipts(api), len(found) - found.count(None)
    assert (counts.get("recorded", 0), counts.get("ignored", 0)) == (found.count(None), ignored)
    assert text_of(logged_in("viewer").get("/models/m/receipts/")).count("ignored:") == ignored
    return found


def retract(api):
    """Gives a function that undoes it, as `reset` does."""
    id_ = api.post("retractions", offerIds=["a"])["id"]
    return lambda: api.ok("DELETE", f"algorithm-models/m/retractions/{id_}")


def reset(api):
    api.post("reset-learning")
    id_ = api.get("repairs")["data"][0]["id"]
    return lambda: api.post(f"repairs/{id_}/undo")


def test_undoing_a_retraction_records_what_came_meanwhile_unless_it_was_late(api, decision):
    api.respond(decision, "impression")
    undo = retract(api)
    api.respond(decision)
    pass_time(61)
    api.respond(decision, "convert")
    assert reasons(api) == [None, "retracted", "late"]
    assert api.respond(decision)["reason"] == "retracted"
    undo()
    assert reasons(api) == [None, None, "late"]
    assert (api.respond(decision)["reason"], api.counts()) == (None, {"a": (1, 1)})


def test_undoing_a_reset_records_what_came_meanwhile(api, decision):
    api.respond(decision, "impression")
    undo = reset(api)
    api.respond(decision)
    assert reasons(api) == [None, "reset"]
    assert "before a reset" in text_of(logged_in("viewer").get("/models/m/receipts/"))
    undo()
    assert reasons(api) == [None, None]


def test_an_outcome_stays_ignored_while_another_repair_stands(api, decision):
    undo_retraction = retract(api)
    api.respond(decision)
    undo_reset = reset(api)
    undo_retraction()
    assert reasons(api) == ["reset"]
    undo_retraction = retract(api)
    undo_reset()
    assert reasons(api) == ["retracted"]
    undo_retraction()
    assert reasons(api) == [None]


def test_an_offer_that_was_not_presented_keeps_its_receipts(api, decision):
    for outcome in ("impression", "not_presented", "click"):
        api.respond(decision, outcome)
    retract(api)()
    assert reasons(api) == [None, None, "not_presented"]
