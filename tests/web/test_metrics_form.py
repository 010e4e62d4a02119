"""Metrics, guardrails and the objective in a model's form, as a browser without scripts posts it."""

import re

import pytest

from models_app.core.inference.findings import Repair
from models_app.models import ABILITIES, AlgorithmModel, AuditEntry
from models_app.web.repair_links import repair_link
from tests.admin.browsing import Visitor, fields_in
from tests.web.pages import MARKUP

SETTINGS = "/models/m/settings/"
METRICS = {
    "returns": {
        "kind": "rate",
        "outcomes": ["refund", "a, b"],
        "among": ["purchase"],
        "guardrail": {"limit": 0.07},
    },
    "Cost": {"kind": "measure", "better": "lower", "guardrail": {"maxWorse": 0.1, "limit": 2000}},
    MARKUP: {},
}


@pytest.fixture
def page(api):
    api.create(modelType="auto", metrics=METRICS, objective={"cost": -10, "click": 1})
    return Visitor("editor").open(SETTINGS)


def row(page, called, /, **cells):
    """Cells of the metric with this name, or of the first blank row, by their names in the form."""
    names = fields_in(page.html).items()
    prefix = next(key[:-4] for key, name in names if re.fullmatch(r"metric-\d+-name", key) and name == called)
    if cells.get("remove"):
        cells["remove"] = re.search(rf'name="{prefix}remove" value="(\w+)"', page.html)[1]
    return {prefix + name: value for name, value in cells.items()}


def saved(api):
    return api.get()["config"]["metrics"], api.get()["config"]["objective"]


def marked(page):
    return re.findall(r'<ul class="errorlist" id="id_metric-\w+-(\w+)_error">', page.html)


def test_saving_without_a_change_changes_nothing(api, page):
    before = api.get()
    assert MARKUP not in page.html
    assert "Guardrail: no more than 10% worse than the baseline, and a mean of at most 2,000" in page.text
    assert "Nothing had changed" in page.press(**row(page, "Cost", limit="2,000")).text
    assert api.get() == before


@pytest.mark.parametrize("in_admin", [False, True])
def test_rows_are_added_changed_and_removed_and_the_trail_says_so(api, page, in_admin):
    if in_admin:
        page.open(f"/admin/models_app/algorithmmodel/{AlgorithmModel.objects.get().pk}/change/")
    page.press(
        **row(page, "", name="quality", kind="measure", limit="0.8", weight="2"),
        **row(page, "unsubscribe", max_worse="50"),
        **row(page, "complaint", weight="-3"),
        **row(page, "returns", name="sent_back"),
        **row(page, "Cost", remove=True),
        baseline="b",
    )
    metrics, objective = saved(api)
    assert metrics == {
        "quality": {"kind": "measure", "guardrail": {"limit": 0.8}},
        "unsubscribe": {"guardrail": {"maxWorse": 0.5}},
        "sent_back": METRICS["returns"],
        MARKUP: {},
    }
    assert objective == {"click": 1, "quality": 2, "complaint": -3}
    said = AuditEntry.objects.latest("id").summary
    assert "added the guardrail on unsubscribe (no more than 50% worse than the baseline)" in said
    assert "Removed the metric Cost (a measure, where lower is better)" in said
    assert "to click + 2 × quality − 3 × complaint; changed baseline from none to “b”" in said


REFUSED = [
    ("", {"kind": "measure"}, "name", "Give it a name"),
    ("", {"name": "COST"}, "name", "Another row has this name"),
    ("", {"name": "x", "among": "not_presented"}, "among", "cannot use not_presented"),
    ("returns", {"kind": "measure"}, "outcomes", "returns is a measure"),
    ("returns", {"limit": "120%"}, "limit", "its limit is from 0 to 1"),
    ("returns", {"limit": "0.5"}, "limit", "as a percentage"),
    ("Cost", {"limit": "2,5"}, "limit", "Enter a number"),
    ("Cost", {"max_worse": "-1"}, "max_worse", "Enter from 0% to"),
    ("Cost", {"weight": "-1e13"}, "weight", "greater than or equal"),
    ("unsubscribe", {"weight": "5"}, "weight", "make this negative"),
]


def test_an_error_is_beside_its_cell(api, page):
    before, opened = api.get(), page.html
    for called, cells, field, said in REFUSED:
        page.html = opened
        typed = row(page, called, **cells)
        assert said in page.press(**typed).text
        assert marked(page) == [field]
        assert fields_in(page.html).items() >= typed.items()
    assert api.get() == before


def test_a_policy_that_follows_no_objective_marks_the_weights(page):
    assert "does not follow an objective" in page.press(model_type="fixed_split").text
    assert marked(page) == ["weight", "weight"]


def test_an_earlier_page_keeps_a_colleagues_changes(api, page):
    theirs = {"Cost": METRICS["Cost"] | {"among": ["click"]}, "new": {}, MARKUP: {}}
    api.patch(config={"metrics": theirs, "objective": {"Cost": -5}})
    page.press(**row(page, "Cost", max_worse=""))
    assert saved(api) == (theirs | {"Cost": theirs["Cost"] | {"guardrail": {"limit": 2000}}}, {"Cost": -5})


@pytest.mark.parametrize(
    ("theirs", "cells", "said", "limit"),
    [
        ({"returns": {"guardrail": {"limit": 0.2}}}, {"limit": "1%"}, "changed this to “20%”", 0.01),
        ({"returns": {"guardrail": {"limit": 0.2}}}, {"remove": True}, "has changed this metric", None),
        ({}, {"limit": "1%"}, "has removed this metric", 0.01),
    ],
)
def test_a_colleagues_change_is_replaced_only_after_a_warning(api, page, theirs, cells, said, limit):
    api.patch(config={"metrics": theirs, "objective": None})
    assert said in page.press(**row(page, "returns", **cells)).text
    assert saved(api) == (theirs, None)
    page.press()
    assert [each["guardrail"]["limit"] for each in saved(api)[0].values()] == [limit] * bool(limit)


def test_a_findings_link_shows_its_change_in_words_and_fills_it_in(api, page):
    added = {"unsubscribe": {"guardrail": {"maxWorse": 0.5}}, "liked": {"among": ["liked", "disliked"]}}
    repair = Repair("config", "", {"metrics": METRICS | added, "objective": {"liked": 1}})
    page.open(repair_link(AlgorithmModel.objects.get(), repair, ABILITIES["editor"]).url)

    assert "The guardrail on unsubscribe: none → no more than 50% worse than the baseline" in page.text
    assert "Objective: click − 10 × cost → liked" in page.text
    page.press()
    assert saved(api) == (METRICS | added, {"liked": 1})


@pytest.mark.parametrize("link", [{"metrics": "{"}, {"metrics": "[1]"}, {"objective": '{"nothing": 1}'}])
def test_a_bad_link_is_explained(page, link):
    assert "could not be filled in" in page.open(SETTINGS, **link).text


def test_a_viewer_reads_the_metrics(page):
    html = Visitor("viewer").open(SETTINGS).html
    cells = re.findall('<(?:input|select) [^>]*name="metric-[^>]*>', html)
    assert len(cells) == 4 * 9
    assert all("disabled" in each for each in cells)


@pytest.mark.parametrize(("policy", "objective"), [("find_best", {"rating": 1}), ("fixed_split", None)])
def test_the_goal_of_ratings_fills_in_its_metric(api, policy, objective):
    page = (
        Visitor("editor")
        .open("/new/")
        .press(key="m", goal="rating", model_type=policy, offers="a\nb", baseline="b")
    )
    assert "The goal has filled in the settings" in page.text
    page.press()
    rating = {"outcomes": ["thumbs_up"], "among": ["thumbs_up", "thumbs_down"]}
    assert saved(api) == ({"rating": rating}, objective)
    assert (api.get()["modelType"], api.get()["config"]["baseline"]) == (policy, "b")
