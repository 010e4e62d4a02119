"""Times are shown and typed in the user's zone."""

import pytest

from tests.admin.browsing import Visitor, fields_in

SETTINGS = "/models/m/settings/"
NEW_YORK = "America/New_York"


def visitor(zone):
    page = Visitor("admin")
    page.client.cookies["kaireon_zone"] = zone
    return page


def finish_time(api):
    return (api.get()["config"]["finishWhen"] or {}).get("at")


@pytest.mark.parametrize("zone", ["", "Mars/Olympus", "../../etc/passwd", "Asia", "x" * 3000])
def test_an_unknown_zone_is_utc(api, zone):
    api.create()
    assert "Finish at (UTC)" in visitor(zone).open(SETTINGS).text


def test_a_form_is_read_in_the_zone_that_it_was_shown_in(api):
    api.create()
    page = visitor("Asia/Tokyo").open(SETTINGS)
    page.client.cookies["kaireon_zone"] = NEW_YORK

    page.press(finish_at="2999-01-01T09:00", key="not a key")
    assert "Finish at (Asia/Tokyo)" in page.text
    page.press(key="m")

    assert finish_time(api) == "2999-01-01T00:00:00.000000Z"
    assert "Finish at (America/New York)" in page.open(SETTINGS).text
    assert fields_in(page.html)["finish_at"] == "2998-12-31T19:00:00"


def test_an_offer_is_scheduled_in_the_users_zone(api):
    api.create()
    visitor("Asia/Tokyo").open("/models/m/offer/", offer_id="a").press(starts_at="2999-01-01T09:00")
    assert api.get()["modelState"]["arms"]["a"]["startsAt"] == "2999-01-01T00:00:00.000000Z"


def test_a_skipped_time_is_refused_and_a_repeated_one_is_asked_about(api):
    api.create()
    page = visitor(NEW_YORK).open(SETTINGS)
    assert "skip 02:30" in page.press(finish_at="2100-03-14T02:30").text
    assert "01:30 comes twice" in page.press(finish_at="2100-11-07T01:30").text
    assert "The second 01:30 (EST)" in page.press().text
    assert finish_time(api) is None

    page.press(finish_at_shown="2100-11-07T01:30:00-05:00")
    assert finish_time(api) == "2100-11-07T06:30:00.000000Z"


@pytest.mark.parametrize("at", ["2100-11-07T05:30:00.000000Z", "2100-11-07T06:30:00.250000Z"])
def test_a_time_that_is_left_alone_stays_exactly(api, at):
    api.create(finishWhen={"at": at})
    page = visitor(NEW_YORK)
    assert "Nothing had changed" in page.open(SETTINGS).press(finish_at="2100-11-07T01:30").text
    page.open(SETTINGS).press(finish_decisions=500)
    assert api.get()["config"]["finishWhen"] == {"at": at, "decisions": 500}


@pytest.mark.parametrize("typed", ["soon", "0001-01-01T00:00", "9999-12-31T23:59", "2100-13-01T00:00"])
@pytest.mark.parametrize("zone", ["Asia/Tokyo", NEW_YORK])
def test_an_impossible_time_is_refused(api, zone, typed):
    api.create()
    assert "Nothing was changed" in visitor(zone).open(SETTINGS).press(finish_at=typed).text


@pytest.mark.parametrize(
    "start", ["2026-01-31T09:30:00.25Z", "2026-01-31T10:30:00.25+01:00", "2026-01-31T09:30"]
)
def test_a_links_time_is_the_same_instant_in_any_zone(api, start):
    api.create()
    in_utc = visitor("UTC").open("/models/m/retract/", start=start).response.context["form"].cleaned_data
    page = visitor("Asia/Tokyo").open("/models/m/retract/", start=start)
    assert fields_in(page.html)["start"].startswith("2026-01-31T18:30:00")
    assert page.press().response.context["form"].cleaned_data == in_utc


@pytest.mark.parametrize("address", ["/new/", SETTINGS])
def test_a_finish_time_in_the_past_needs_a_tick_for_that_time(api, address):
    if address == SETTINGS:
        api.create()
    page = visitor("Asia/Tokyo").open(address).press(key="m", finish_at="2020-01-01T09:00")
    assert "2020-01-01 09:00:00 has passed" in page.text
    page.press(finish_at="2020-01-02T09:00", confirm_finish_at="2020-01-01T00:00:00.000000Z")
    assert "2020-01-02 09:00:00 has passed" in page.text

    page.press(confirm_finish_at="2020-01-02T00:00:00.000000Z")
    assert finish_time(api) == "2020-01-02T00:00:00.000000Z"
    assert "The settings are saved" in page.open(SETTINGS).press(name="Renamed").text


def test_reopening_with_a_changed_rule_asks_about_its_old_time(api):
    api.create(finishWhen={"at": "2020-01-01T00:00:00Z"})
    api.post("finish", offerId="a")
    assert "has passed" in visitor("UTC").open(SETTINGS).press(status="active", finish_decisions=500).text
