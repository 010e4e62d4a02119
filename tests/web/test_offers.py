"""Editing an offer on the pages and in the admin, and the script that shows it on another site."""

import json
import re

import pytest

from models_app.models import Arm
from tests.admin.browsing import fields_in
from tests.logins import logged_in
from tests.web.pages import MARKUP, text_of
from tests.web.test_operating import confirm

PAGE = "/models/m/offer/?offer_id=a"


@pytest.fixture
def model(api):
    return api.create({"a": {"pulls": 50, "totalReward": 5, "payload": {"title": MARKUP, "n": 1}}, "b": {}})


def arm(api, offer="a"):
    return api.get()["modelState"]["arms"][offer]


def as_shown(client, address):
    """What the form would post if nothing were touched."""
    form = client.get(address).context["form"]
    values = {field.name: field.value() or "" for field in form if field.name != "reset"}
    values = {name: str(value).replace("\n", "\r\n") for name, value in values.items()}
    return values | {f"initial-{name}": value for name, value in values.items()}


@pytest.mark.parametrize("where", ["pages", "admin"])
@pytest.mark.parametrize("reset", [False, True])
def test_a_payload_and_dates_are_saved_with_or_without_a_reset(api, model, where, reset):
    address = PAGE if where == "pages" else f"/admin/models_app/arm/{Arm.objects.get(offer_id='a').pk}/edit/"
    admin = logged_in("admin")
    assert MARKUP not in admin.get(address).text
    changes = {"payload": '{"n": true}', "ends_at": "2999-01-01T09:30"} | ({"reset": "on"} if reset else {})
    said = text_of(admin.post(address, as_shown(admin, address) | changes, follow=True))
    assert re.search("Saved “?a", said)
    saved = arm(api)
    assert (saved["payload"], saved["endsAt"]) == ({"n": True}, "2999-01-01T09:30:00.000000Z")
    assert saved["pulls"] == (0 if reset else 50)


def test_an_end_in_the_past_is_asked_about(api, model):
    editor = logged_in("editor")
    page = editor.post(PAGE, as_shown(editor, PAGE) | {"ends_at": "2020-01-01T09:30"})
    assert ("The offer will not be served." in text_of(page), arm(api).get("endsAt")) == (True, None)


def test_an_editor_is_told_of_the_pulls_and_cannot_reset(api, model):
    editor = logged_in("editor")
    assert "ask an admin to reset" in text_of(editor.get(PAGE))
    editor.post(PAGE, as_shown(editor, PAGE) | {"payload": "2", "reset": "on"})
    assert (arm(api)["payload"], arm(api)["pulls"]) == (2, 50)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"payload": "{title: 1}"}, "This is not JSON"),
        ({"payload": "NaN"}, "finite"),
        ({"payload": "1e999"}, "finite"),
        ({"payload": json.dumps("x" * 17_000)}, "at most 16 KB"),
        ({"starts_at": "2030-01-02T00:00", "ends_at": "2030-01-01T00:00"}, "later than “Starts (UTC)”"),
    ],
)
def test_a_refused_change_resets_nothing(api, model, changes, said):
    admin = logged_in("admin")
    assert said in text_of(admin.post(PAGE, as_shown(admin, PAGE) | changes | {"reset": "on"}))
    assert api.get() == model


def test_a_stale_page_overwrites_no_newer_payload(api, model):
    admin = logged_in("admin")
    stale = as_shown(admin, PAGE)
    api.patch("arms/a", payload="newer")
    assert "Someone has changed this" in text_of(admin.post(PAGE, stale | {"payload": "3"}))
    admin.post(PAGE, stale | {"label": "A", "payload": stale["payload"].replace("\r\n", "")})
    assert (arm(api)["label"], arm(api)["payload"]) == ("A", "newer")


def test_a_new_arm_takes_content_and_its_row_shows_its_dates(api, model):
    fields = {"offer_id": "c", "payload": '{"t": 1}', "starts_at": "2999-01-01T09:30"}
    health = logged_in("editor").post("/models/m/add-arm/", fields, follow=True)
    assert re.search(r"c Scheduled from 2999-01-01 09:30\S* UTC", text_of(health))
    assert arm(api, "c")["payload"] == {"t": 1}


def test_the_script_is_small_and_cacheable_and_the_shop_is_only_in_the_demo(db, client):
    script = client.get("/kaireon.js", headers={"Accept-Encoding": "gzip"})
    assert (script["Content-Encoding"], script["Content-Type"]) == ("gzip", "text/javascript; charset=utf-8")
    assert len(script.content) < 12_000
    assert client.get("/kaireon.js", headers={"If-None-Match": script["ETag"]}).status_code == 304
    assert "declare var kaireon" in client.get("/kaireon.d.ts").text
    assert client.get("/shop/").status_code == 404


def test_features_are_typed_one_to_a_line_and_shown_as_text(api, model):
    editor, typed = logged_in("editor"), f'topic: sport\r\n\r\nwords=800\nyear = "2026"\n"a=b" = {MARKUP}'
    page = editor.post(PAGE, as_shown(editor, PAGE) | {"features": typed}, follow=True)
    assert arm(api)["features"] == {"topic": "sport", "words": 800, "year": "2026", "a=b": MARKUP}
    assert (MARKUP in page.text, "topic: sport, words: 800" in text_of(page)) == (False, True)
    assert "Nothing had changed" in text_of(editor.post(PAGE, as_shown(editor, PAGE), follow=True))
    assert "Write each line like" in text_of(
        editor.post(PAGE, as_shown(editor, PAGE) | {"features": "sport"})
    )


def test_a_stale_layout_page_drops_nothing_that_someone_else_has_added(api):
    api.ok("POST", "algorithm-models", {"key": "m", "factors": {"h": ["a"]}})
    editor, address = logged_in("editor"), "/models/m/layout/"
    shown = as_shown(editor, address)
    api.patch(factors={"h": ["a", "b"]})
    assert "Nothing: this is the layout" in text_of(editor.post(address, shown))
    mine = shown | {"factors": '{"h": [{"id": "a", "content": "Mine"}, "c"]}'}
    api.patch(factors={"h": [{"id": "a", "content": "Theirs"}, "b"], "image": ["x"]})
    refused = editor.post(address, mine)
    assert "someone set the content of 'a' in h to 'Theirs'. Nothing was saved" in text_of(refused)
    confirm(editor, editor.post(address, fields_in(refused.text)))
    assert api.get()["factors"] == {"h": [{"id": "a", "content": "Mine"}, "b", "c"], "image": ["x"]}

    confirm(editor, editor.post(address, shown | {"factors": '{"h": ["a", "d"]}'}))
    assert api.get()["factors"] == {"h": [{"id": "a", "content": "Mine"}, "b", "c", "d"], "image": ["x"]}


def test_a_feature_that_may_be_a_number_is_not_stored_as_a_text_unasked(api):
    api.create({"a": {"features": {"old": "1,5"}}, "b": {"features": {"Words": 800}}})
    editor = logged_in("editor")

    def save(line):
        data = as_shown(editor, PAGE) | {"features": f"old = 1,5\n{line}"}
        return text_of(editor.post(PAGE, data, follow=True))

    assert "could be a number or a text" in save("price = 1,200")
    assert "other offers have numbers" in save("words = 1200 words")
    assert "Write 1200, or 1.2000" in save("words = 1.200")
    assert arm(api)["features"] == {"old": "1,5"}
    save('words = "1,200"\ncode = 007')
    assert arm(api)["features"] == {"old": "1,5", "Words": "1,200", "code": "007"}
