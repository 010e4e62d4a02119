"""What the pages say of limits and audiences."""

import re

from models_app.core.control import is_held_out
from models_app.forms.limits import LimitsField
from models_app.forms.rehearsal import rehearse
from models_app.web.snippets import needed_attributes
from tests.limits.test_health import GERMANY, findings, model, page
from tests.limits.test_views import CAP, DAY, create, offers
from tests.refreshing import refresh_health
from tests.support import pass_time


def text(path):
    return " ".join(re.sub(r"<[^>]+>|[“”]", "", page(f"/models/m/{path}", "admin")).split())


def test_a_stock_of_an_outcome_that_never_comes_is_found(api):
    limits = [{"of": "complaint", "max": 1}, {"of": "convert", "max": 5}]
    api.create({"a": {"limits": limits}}, outcomeRewards={"purchase": 1})
    for _ in range(20):
        api.respond(api.score(), outcome="purchase")
    pass_time(60)
    refresh_health(model())
    said = findings(api)["limit_unreported"]["message"]
    assert "“a” counts convert. None has come, but purchase has, for 20 decisions." in said
    assert list(LimitsField(model().settings, model()).counted)[:2] == ["views", "purchase"]
    api.respond(api.score(), outcome="convert")
    assert "limit_unreported" not in findings(api)


def test_a_capped_control_is_explained(api):
    create(api)
    api.patch(config={"control": {"offerId": "b", "share": 0.5}})
    cap = [CAP | {"max": 1}]
    (said,) = rehearse(model(), lambda: api.patch("arms/b", limits=cap)).restrictions
    assert "the gain over it will not be measured" in said
    api.patch("arms/b", limits=cap)
    held = next(id_ for n in range(99) if is_held_out(model().uid, id_ := f"c{n}", 0.5))
    assert offers(api, customerId=held) == "b"
    assert "they are on neither side" in text(f"customer/?customer_id={held}")


def test_an_address_is_checked_in_any_letter_case(api):
    create(api)
    api.patch("arms/a", audience=GERMANY)
    assert needed_attributes(model()) == {"country": "de"}
    for stored in ("anna@example.com", "Bo@example.com"):
        offers(api, customerId=stored, attributes={"country": "de"})
        assert f"as {stored}, gave them a" in text(f"customer/?customer_id={stored.upper()}")


def test_previews_say_what_is_left_of_limits(api):
    create(api, [{"of": "views", "max": 2, "seconds": DAY}, {"of": "views", "max": 10}])
    assert offers(api, 2) == "aa"
    shown = text("finish/?offer_id=a")
    assert re.search("Nobody gets it until .*: it is at its limit, with at most 2 views in any day", shown)
    assert "at most 10 views, with 8 left" in shown
    assert "Not everyone" not in shown
    assert "What is used of limits stays used" in text("reset-learning/")
