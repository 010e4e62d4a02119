"""The sentence and the figures at the top of Model Health."""

import re

import pytest
from django.utils import timezone

from models_app.core.inference.lift import Lift
from models_app.models import AlgorithmModel
from models_app.templatetags import ui
from models_app.web.gains import gain_over_even_split
from tests.admin.browsing import fields_in
from tests.refreshing import refresh_health
from tests.support import wait_out_silence
from tests.web.pages import MARKUP, offers_in, text_of
from tests.web.test_health_page import admin  # noqa: F401


def arms(*counts):
    return {
        offer: {"pulls": pulls, "totalReward": clicks, "label": f"Offer {offer.upper()}"}
        for offer, (pulls, clicks) in zip("abc", counts, strict=False)
    }


@pytest.mark.parametrize(
    ("counts", "sentence"),
    [
        ([(0, 0), (0, 0)], "Nothing has been served yet."),
        ([(50, 0), (50, 0)], "No offer leads yet. Keep it running"),
        ([(50, 5), (50, 5)], "The leading offers are level."),
        ([(50, 5), (50, 4)], "Offer A leads, but it is too early to be sure. Keep it running."),
        ([(500, 60), (500, 36)], "Offer A is very likely the best, though not proven."),
        ([(400_000, 40_000), (400_000, 39_950)], "Offer A leads in a close race."),
        ([(900, 52), (900, 200)], "Offer B is the winner. Ship it"),
        ([(900, 52)], "Offer A is the only offer being served. Add another"),
    ],
)
def test_one_sentence_says_where_things_stand_and_what_to_do(api, admin, counts, sentence):  # noqa: F811
    api.create(arms(*counts), modelType="auto")
    assert sentence in text_of(admin.get("/models/m/")).partition("Bandit Arms")[0]


def test_a_finding_comes_before_any_other_step(api, admin):  # noqa: F811
    api.create(arms((6000, 347), (6000, 600)), epsilon=0.3, decayRate=0)
    page = admin.get("/models/m/")
    assert "Offer B is the winner. But first, a warning: exploration is costing reward." in text_of(page)
    assert re.search(r'id="next-step" href="/models/m/settings/\?', page.text)
    assert "5.78%" in text_of(page)


def test_among_many_arms_those_that_matter_lead_and_the_starved_share_a_finding(api, admin):  # noqa: F811
    many = {f"new-{n}": {"pulls": 2, "totalReward": int(n == 0)} for n in range(198)}
    api.create(many | arms((90_000, 54_000), (9000, 4000)), epsilon=0.02, decayRate=0)
    page = admin.get("/models/m/")
    assert offers_in(page)[:3] == ["a", "b", "new-0"]
    (finding,) = api.get("health")["findings"]
    assert (finding["code"], "198 arms are starved" in text_of(page)) == ("starved_arm", True)
    api.patch(config=finding["repair"]["values"])
    assert api.get("health")["findings"] == []


def test_a_finished_model_says_when_its_shipment_is_worse_or_is_not_served(api, admin):  # noqa: F811
    api.create(arms((900, 200), (900, 52)))
    api.post("finish", offerId="b")
    text = text_of(admin.get("/models/m/"))
    assert ("But Offer A looks better." in text, "Estimated for Offer B" in text) == (True, True)
    api.patch("arms/b", status="retired")
    (finding,) = api.get("health")["findings"]
    assert (finding["code"], finding["repair"]["action"]) == ("shipment_unserved", "bring_back")
    assert "nothing needs doing" not in text_of(admin.get("/models/m/"))


def test_history_gives_settings_in_peoples_words(api, admin):  # noqa: F811
    api.create(arms((0, 0)))
    api.patch(config={"attributionSeconds": 1_209_600, "control": {"offerId": "a", "share": 0.3}})
    text = text_of(admin.get("/models/m/history/"))
    assert all(words in text for words in ("from 7 days to 14 days", "Offer A, share 30%"))
    assert "attributionSeconds" not in text


def test_a_finishing_rule_that_is_met_already_is_asked_about(api, admin):  # noqa: F811
    api.create()
    api.score_many(5)
    api.respond(api.score())
    wait_out_silence()
    shown = fields_in(admin.get("/models/m/settings/").text)
    assert "met already" in text_of(admin.post("/models/m/settings/", shown | {"finish_decisions": "3"}))
    assert api.get()["config"]["finishWhen"] is None
    assert admin.post("/models/m/settings/", shown | {"finish_decisions": "300"}).status_code == 302


def test_an_even_split_has_no_gain_over_itself():
    gain = gain_over_even_split(Lift(0, 0, 0, 0.1, 900), continuous=False)
    assert (gain.figure, gain.detail) == ("None", "The traffic has been split evenly.")


def test_one_click_gives_no_slot_a_visibility(api, admin):  # noqa: F811
    api.create("abc", modelType="auto")
    for _ in range(5):
        slots = api.ok("POST", "recommend", {"modelKey": "m", "limit": 2})["decisions"]
    api.respond(slots[1])
    refresh_health(AlgorithmModel.objects.get())
    assert "too few rewards to compare the 2 slots" in text_of(admin.get("/models/m/"))


def test_a_sentence_marks_offers_and_gives_times_in_the_users_zone(api):
    api.create({"a": {"label": MARKUP}})
    text = "Retired “a” and “<b>” at 2026-03-01 20:00:00 UTC, not 2026-19-01 20:00 UTC."
    with timezone.override("Asia/Tokyo"):
        shown = ui.sentence(text, AlgorithmModel.objects.get())
    assert all(part in shown for part in ('title="a">&lt;img', "“&lt;b&gt;”", "03-02 05:00:00 JST", "-19-"))
