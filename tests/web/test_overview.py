"""Finding a model among many: on the overview, through the API, and in forms."""

import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from models_app.models import Heartbeat, Snapshot
from models_app.tasks import note_sweep
from tests.logins import logged_in
from tests.refreshing import run_worker
from tests.web.pages import MARKUP, text_of

SILENT = {"a": {"pulls": 3000}}
CLEAR = {"a": {"pulls": 2000, "totalReward": 60}, "b": {"pulls": 2000, "totalReward": 200}}


@pytest.fixture
def admin(api, monkeypatch):
    monkeypatch.setattr("models_app.health.overview.PAGE_SIZE", 2)
    note_sweep("refresh")
    for key, name in (
        ("a-mail", "Été Mail"),
        ("b_mail", "100% off"),
        ("c-banner", ""),
        ("old", ""),
        ("done", ""),
    ):
        api.create(key=key, modelType="auto" if "mail" in key else "epsilon_greedy")
        api.patch(model=key, name=name)
    api.create(SILENT, key="z-silent")
    api.patch(model="old", status="archived")
    api.post("finish", "done", offerId="a")
    run_worker()
    return logged_in("admin")


def keys(page):
    return re.findall(r'data-model="([^"]*)"', page.text)


def test_the_worst_comes_first_and_pages_hold_each_current_model_once(admin):
    first = admin.get("/")
    assert [keys(first), keys(admin.get("/?page=2"))] == [["z-silent", "a-mail"], ["b_mail", "c-banner"]]
    assert "4 models · 1 needs attention · 1 critical" in text_of(first)
    assert "2 finished or archived models are hidden. Show them too" in text_of(first)
    assert "<code>a-mail</code>" in first.text
    for query, expected in {
        "health=critical": ["z-silent"],
        "health=warning": [],
        "health=healthy&policy=epsilon_greedy": ["c-banner"],
        "status=archived": ["old"],
        "status=all&page=3": ["done", "old"],
        "order=name": ["b_mail", "c-banner"],
        "order=key": ["a-mail", "b_mail"],
        "order=newest": ["z-silent", "c-banner"],
        "order=pulls&page=999": ["b_mail", "c-banner"],
        "order=x&status=x&health=x&policy=x&page=x&search=%00": ["z-silent", "a-mail"],
    }.items():
        assert keys(admin.get(f"/?{query}")) == expected, query


def test_the_page_and_the_api_search_alike(api, admin):
    for search, expected in {
        "MAIL": ["a-mail", "b_mail"],
        " mail éTÉ": ["a-mail"],
        "_": ["b_mail"],
        "%": ["b_mail"],
        "é(*": [],
        api.get(model="c-banner")["id"]: ["c-banner"],
    }.items():
        assert keys(admin.get("/", {"search": search})) == expected, search
        listed = admin.get("/api/v1/algorithm-models", {"search": search}).json()["data"]
        assert sorted(model["key"] for model in listed) == expected
    assert MARKUP not in admin.get("/", {"search": MARKUP}).text


def test_a_search_that_matches_only_hidden_models_says_so(admin):
    page = admin.get("/?search=old&page=2")
    assert "1 finished or archived model that matches is hidden." in text_of(page)
    assert 'href="?search=old&amp;status=all"' in page.text
    assert "No model matches" in text_of(admin.get("/?search=nothing"))


def test_an_edit_moves_a_model_to_the_top_at_the_next_refresh(api, admin):
    api.create(key="new")
    assert "1 not checked yet" in text_of(admin.get("/"))
    for offer in "ab":
        api.patch(f"arms/{offer}", "c-banner", status="retired")
    assert "the worker's last check" in text_of(admin.get("/?health=critical&search=banner"))
    run_worker()
    assert keys(admin.get("/")) == ["c-banner", "z-silent"]


@pytest.mark.parametrize("has_worker", [True, False])
def test_a_listed_model_has_the_verdict_and_first_finding_of_its_health(api, has_worker):
    note_sweep("refresh")
    for key, arms in (("silent", SILENT), ("clear", CLEAR), ("new", "ab")):
        api.create(arms, key=key, modelType="auto")
    if not has_worker:
        Heartbeat.objects.update(at="2020-01-01T00:00:00Z")
    listed = api.ok("GET", "algorithm-models")["data"]
    for model in listed:
        health = api.get("health", model["key"])
        assert (model["verdict"], model["worstFinding"]) == (
            health["verdict"],
            [*health["findings"], None][0],
        )
        api.ok("PUT", f"algorithm-models/{model['key']}", model)
    assert listed[1]["verdict"] == {"state": "winner", "offerId": "b"}
    assert listed[2]["worstFinding"]["code"] == ("no_rewards" if has_worker else "worker_stopped")


def test_the_lists_queries_do_not_grow_with_its_page(api):
    note_sweep("refresh")
    for key in "abcd":
        api.create({"x": {"payload": {"of": key}}}, key=key)
        api.send(
            "POST", "respond/bulk", {"outcomes": [{"modelKey": key, "offerId": "x", "outcome": "?"}] * 20}
        )

    def queries(limit):
        with CaptureQueriesContext(connection) as captured:
            listed = api.ok("GET", f"algorithm-models?limit={limit}")["data"]
        assert {model["worstFinding"]["code"] for model in listed} == {"outcomes_rejected"}
        assert all(model["modelState"]["arms"]["x"]["payload"] == {"of": model["key"]} for model in listed)
        return len(captured)

    assert queries(4) <= queries(1)


def test_with_many_models_other_pages_ask_for_a_key(admin, monkeypatch):
    for module in ("forms.model_choice", "admin.base"):
        monkeypatch.setattr(f"models_app.{module}.MOST_LISTED", 2)
    monkeypatch.setattr("models_app.web.lab.advisor.PAGE_SIZE", 2)
    for path in ("/files/", "/lab/compare/", "/models/a-mail/reset-offer/", "/admin/models_app/decision/"):
        page = admin.get(path).text
        assert re.search(r'<input [^>]*list="(\w+-keys)".*<datalist id="\1">.*"z-silent"', page, re.S), path
    Snapshot.objects.all().delete()  # so that only a filter could name the model
    assert "z-silent" not in admin.get("/admin/models_app/snapshot/").text
    assert "z-silent" not in admin.get("/lab/advisor/").text
    assert "z-silent" in admin.get("/lab/advisor/?search=sil").text
