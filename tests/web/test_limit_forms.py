"""Editing limits and audiences in words, and checking what one customer may get."""

import json
import re
from datetime import timedelta

import pytest

from models_app.core.control import is_held_out
from models_app.models import AlgorithmModel, Arm, AuditEntry, Decision, Usage
from tests.admin.browsing import Visitor
from tests.limits.test_views import CAP, DAY, create, offers
from tests.logins import logged_in
from tests.support import pass_time
from tests.web.pages import MARKUP, text_of

OFFER, SETTINGS, CHECK = "/models/m/offer/?offer_id=a", "/models/m/settings/", "/models/m/customer/"


def row(field, at, **cells):
    return {f"{field}-{at}-{name}": value for name, value in cells.items()}


def stored(name):
    return json.loads(getattr(Arm.objects.get(offer_id="a"), name) or "null")


def errors(page):
    return dict(re.findall(r'id="([\w-]+)-error"><li>([^<]*)', page.html))


def test_editing_one_row_keeps_every_other_value_exactly(api):
    values = [
        "de",
        "1",
        1,
        1.0,
        True,
        "true",
        None,
        "",
        " x",
        "a, b",
        '"q"',
        'a"b',
        "l\nl",
        "007",
        "NaN",
        MARKUP,
    ]
    audience = {"a\nb, c": values, "7": {"min": -1e-7, "max": 10**20}, "low": {"max": 0.1}}
    limits = [{"of": "Click", "max": 10**15}, {"of": "convert_value", "max": 0.1, "seconds": 1.1}, CAP]
    create(api, limits)
    api.patch("arms/a", audience=audience)
    page = Visitor("editor").open(OFFER)
    assert MARKUP not in page.html
    assert "Nothing had changed" in page.press().text

    page.open(OFFER).press(
        **row("limits", 2, max="3", window="7"), **row("audience", 3, name="n", test="min", value="5")
    )
    assert stored("limits") == [*limits[:2], CAP | {"max": 3, "seconds": 7 * DAY}]
    assert json.dumps(stored("audience")) == json.dumps(audience | {"n": {"min": 5}})
    assert "at most 3 views for each customer in 7 days)" in AuditEntry.objects.latest("id").summary


@pytest.mark.parametrize("address", [OFFER, SETTINGS, "/models/m/add-arm/"])
def test_an_error_lands_on_its_row(api, address):
    create(api, retentionSeconds=7 * DAY)
    page = Visitor("editor").open(address)
    page.press(offer_id="c", **row("limits", 0, max="1"), **row("limits", 3, max="1", window="8"))
    assert errors(page) == {"limits-1": "Its window of 8 days is longer than the retention, which is 7 days."}
    page.press(**row("limits", 0, max="0"), **row("limits", 1, window="7"))
    assert list(errors(page)) == ["limits-0"]
    page.press(**row("limits", 0, remove="on"))
    assert json.dumps(api.get()).count('"seconds": 604800') == 1


def test_a_stale_page_keeps_a_colleagues_limits(api):
    create(api)
    untouched, edited = Visitor("editor").open(SETTINGS), Visitor("admin").open(SETTINGS)
    api.patch(config={"limits": [CAP]})
    untouched.press(name="Shop")
    assert "changed this to “at most 2 views for each" in edited.press(**row("limits", 0, max="9")).text
    assert api.get()["config"]["limits"] == [CAP]
    edited.press()
    assert api.get()["config"]["limits"] == [{"of": "views", "max": 9}]


def test_a_new_model_takes_limits(api):
    Visitor("editor").open("/new/").press(key="m", **row("limits", 0, max="2", who="each", window="1"))
    assert api.get()["config"]["limits"] == [CAP]


def test_a_change_that_costs_visitors_an_offer_must_be_confirmed(api):
    create(api)
    offers(api, 2, attributes={"country": "de"})
    offers(api, 1, attributes={"country": "fr"})
    api.patch("arms/b", audience={"country": ["de"]})
    page = Visitor("editor").open(OFFER).press(**row("limits", 0, max="3"))
    assert '<option value="country">' in page.html
    assert "“a” will be used up at once" in page.text
    assert "gets no offer at all. That is 1 of the latest 3 visits." in page.text
    assert (stored("limits"), Usage.objects.count()) == (None, 0)
    page.press(confirm_restriction=re.search(r'name="confirm_restriction" value="(\w+)"', page.html)[1])
    assert Arm.objects.get(offer_id="a").availability == "exhausted"


def test_a_customer_with_no_offer_gets_each_reason(api):
    create(api, [CAP], arms="abcd")
    api.patch("arms/b", audience={"country": ["de", "at"], "basket": {"min": 50}})
    api.patch("arms/c", status="retired")
    api.patch("arms/d", startsAt="2099-01-01T00:00:00Z")
    offers(api, customerId="kim")
    first = Decision.objects.get().decided_at
    pass_time(3600)
    offers(api, customerId="kim", attributes={"country": "fr"})
    page = Visitor("viewer").open(CHECK, customer_id="kim")
    frees = re.search(r"with 2 used\. It frees at (\S+ \S+)", page.text)[1]
    assert frees == f"{first + timedelta(days=1):%Y-%m-%d %H:%M:%S}"
    for said in (
        "No offer is eligible",
        'de or at. Here it is "fr"',
        "50. Here it is missing",
        "retired",
        "It starts",
    ):
        assert said in page.text
    assert "b yes 100.0%" in page.press(attributes='{"country": "AT", "basket": 50}').text
    assert "not JSON" in page.press(attributes="{").text
    assert Decision.objects.count() == 2
    assert logged_in("client").get(CHECK).status_code == 403


def test_a_customers_chance_follows_the_control_stickiness_and_a_pause(api):
    create(api, control={"offerId": "b", "share": 0.5}, stickySeconds=600)
    uid, viewer = AlgorithmModel.objects.get().uid, logged_in("viewer")
    sides = {is_held_out(uid, f"c{at}", 0.5): f"c{at}" for at in range(40)}

    def check(is_held):
        return text_of(viewer.get(CHECK, {"customer_id": sides[is_held]}))

    assert "b yes 100.0% a not now 0.0% This customer is held out" in check(True)
    assert "a yes 100.0%" in check(False)
    offers(api, customerId=sides[False])
    assert "this customer keeps a until" in check(False)
    api.patch(status="paused")
    assert "The model is paused, and gives this visitor a" in check(True)
