"""Settings are typed in people's units, and the page says only what is true."""

import re

import pytest

from tests.admin.browsing import Visitor, fields_in

SETTINGS = "/models/m/settings/"
AT = "2999-01-01T00:00:00.000000Z"


@pytest.fixture
def page(db):
    return Visitor("editor")


@pytest.mark.parametrize(
    ("number", "unit", "seconds", "shown"),
    [("1.1", "hours", 3960, ("66", "minutes")), ("48", "hours", 172_800, ("2", "days")),
     ("0.25", "seconds", 0.25, ("0.25", "seconds"))],
)  # fmt: skip
def test_a_duration_is_a_number_and_a_unit(api, page, number, unit, seconds, shown):
    api.create()
    page.open(SETTINGS).press(sticky_seconds=number, sticky_seconds_unit=unit)
    assert api.get()["config"]["stickySeconds"] == seconds
    fields = fields_in(page.open(SETTINGS).html)
    assert (fields["sticky_seconds"], fields["sticky_seconds_unit"]) == shown


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ({"sticky_seconds": "99999"}, "Enter from 0 to 11,574 days."),
        ({"sticky_seconds": "nan"}, "Enter a number."),
        ({"sticky_seconds": "1e9999999"}, "Enter a number."),
        ({"sticky_seconds": "1", "sticky_seconds_unit": "moons"}, "choose its unit"),
        ({"attribution_seconds": ""}, "required"),
        ({"retention_seconds": "2"}, "at least “Attribution”, which is 7 days"),
        ({"finish_loss": "51"}, "Enter from 0.01% to 50%."),
        ({"control_share": "20"}, "There is no control offer"),
        ({"model_type": "auto", "epsilon": "0.3"}, "Auto does not use this"),
        ({"model_type": "thompson_bandit", "decay_rate": "1"}, "put this back to 0.001"),
        ({"model_type": "auto", "initial_value": "5"}, "Auto does not use this"),
        ({"reward_cap": "5"}, "Binary rewards have no cap"),
    ],
)
def test_what_is_wrong_or_would_have_no_effect_is_refused_on_both_forms(api, page, typed, said):
    before = api.create()
    assert said in page.open(SETTINGS).press(**typed).text
    assert said in page.open("/new/").press(**typed).text
    assert api.get() == before


def test_a_link_is_in_the_apis_units_and_the_page_in_peoples(api, page):
    api.create(requireImpression=True)
    link = {
        "attribution_seconds": 1_209_600,
        "control": "a",
        "controlShare": 0.07,
        "requireImpression": False,
    }
    page.open(SETTINGS, **link, sticky_seconds=0)

    assert "Attribution: 7 days → 14 days" in page.text
    assert "Control share: blank → 7%" in page.text
    assert "Require impression: on → off" in page.text
    assert "Sticky:" not in page.text
    assert "require_impression" not in fields_in(page.html)
    page.press()
    saved = {"attributionSeconds": 1_209_600, "control": {"offerId": "a", "share": 0.07}}
    assert api.get()["config"].items() >= (saved | {"requireImpression": False}).items()


def test_an_earlier_page_keeps_a_colleagues_parts_of_a_setting(api, page):
    api.create(control={"offerId": "a"})
    page.open(SETTINGS)
    theirs = {"control": {"offerId": "a", "share": 0.3}, "finishWhen": {"at": AT, "winner": True}}
    api.patch(config=theirs | {"initialValue": 0.5})

    page.press(control="b", finish_loss="2", reward_type="continuous")

    config = api.get()["config"]
    assert (config["control"], config["initialValue"]) == ({"offerId": "b", "share": 0.3}, 0.5)
    assert config["finishWhen"] == {"at": AT, "winner": True, "expectedLoss": 0.02}


def test_a_share_is_refused_once_a_colleague_has_ended_the_control_group(api, page):
    api.create(control={"offerId": "a"})
    page.open(SETTINGS)
    api.patch(config={"control": None})
    page.press(control_share="20")
    assert "There is no control offer" in page.press().text
    assert api.get()["config"]["control"] is None


def test_a_colleagues_value_is_given_in_its_unit(api, page):
    api.create()
    page.open(SETTINGS)
    api.patch(config={"stickySeconds": 86_400, "finishWhen": {"at": AT, "expectedLoss": 0.05}})
    page.press(sticky_seconds="2", finish_loss="2", finish_at="2998-01-01T00:00")
    assert re.findall("changed this to “(.*?)”", page.text) == ["1 day", "5%", "2999-01-01 00:00:00"]
    assert "The settings are saved" in page.press().text


def test_a_viewer_reads_the_settings_and_cannot_save(api):
    api.create()
    page = Visitor("viewer").open(SETTINGS, epsilon=0.5)

    assert "The ledger holds 0 decisions" in page.text
    assert "Save the settings" not in page.text
    assert "Proposed" not in page.text
    controls = re.findall("<(?:input|select|textarea) [^>]*>", page.html)
    assert all("disabled" in each or 'type="hidden"' in each for each in controls)
    assert page.client.post(SETTINGS, fields_in(page.html) | {"name": "Mine"}).status_code == 403
