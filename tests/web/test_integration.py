"""The Integration tab: snippets that earn under the model's own rules, its keys, and the tag."""

import html
import json
import re
import shlex

import pytest
from django.template.loader import render_to_string

from models_app.accounts.keys import create_key, revoke_key
from models_app.core.settings import Settings, goal_settings
from models_app.models import AlgorithmModel, ApiKey, User
from models_app.web.integration import first_steps
from models_app.web.snippets import main_success
from tests.admin.browsing import fields_in
from tests.logins import logged_in
from tests.support import Api
from tests.web.pages import link_in, text_of

TAB = "/models/m/integration/"
ODD = 'it\'s "done" </script> $(x)'


@pytest.fixture
def admin(db):
    return logged_in("admin")


def create(api, goal, **body):
    api.ok("POST", "algorithm-models", {"key": "m", "goal": goal, "modelState": {"arms": {"a": {}}}, **body})


def browser_key(name="page", model="m"):
    return create_key(name=name, role="browser", models=[model], origins=[f"http://{name}"], actor="tests")


def reports_in(shell):
    lines = re.findall(r"send respond .*", shell)
    return [json.loads(shlex.split(line)[2]) for line in lines]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ("click", None, 1)),
        (goal_settings("purchase"), ("purchase", None, 1)),
        (goal_settings("revenue"), ("purchase", 25, 25)),
        ({"outcome_rewards": {"click": 0.1, "signup": 1}}, ("signup", None, 1)),
        ({"outcome_rewards": {"click": 0, "accept": 0}}, ("convert", None, 1)),
        ({"reward_type": "continuous", "outcome_rewards": {"return": -5}}, ("convert", 25, 25)),
    ],
)
def test_the_outcome_to_report_follows_from_the_models_rules(settings, expected):
    assert main_success(Settings(**settings).rules()) == expected


@pytest.mark.parametrize(
    ("goal", "rewards", "earned"), [("purchase", {}, 1), ("revenue", {}, 25), ("click", {ODD: 1}, 1)]
)
def test_one_press_gives_a_snippet_that_earns(api, admin, goal, rewards, earned):
    create(api, goal, config={"outcomeRewards": rewards} if rewards else {})
    press = {"csrfmiddlewaretoken": fields_in(admin.get(TAB).text)["csrfmiddlewaretoken"], "role": "client"}

    first, again = (admin.post(TAB, press).context["snippets"] for _ in range(2))

    key = ApiKey.objects.get(name="m")
    assert (first, key.role, key.model_keys) == (again, "client", ["m"])
    secret = re.search(r"KAIREON_KEY=(\w+)", first["Shell"])[1]
    assert secret in first["Python"]
    assert secret not in admin.get(TAB).text
    compile(first["Python"], "snippet", "exec")
    program, (report,) = Api(secret), reports_in(first["Shell"])
    report["recommendationId"] = program.score()["recommendationId"]
    assert program.ok("POST", "respond", report)["reward"] == earned


def test_only_an_admin_issues_a_key_and_only_a_modest_one(api, admin):
    api.create()
    editor = logged_in("editor")
    assert 'name="role"' not in editor.get(TAB).text
    assert editor.post(TAB, {"role": "client"}).status_code == 403
    assert "Nothing was changed" in admin.post(TAB, {"role": "admin"}).text
    assert "Give at least one" in admin.post(TAB, {"role": "browser", "origins": " "}).text
    assert not ApiKey.objects.filter(name="m").exists()


@pytest.mark.parametrize(
    ("config", "sent"),
    [
        ({}, ["click"]),
        ({"rewardWaitSeconds": None}, ["click", "dismiss"]),
        ({"requireImpression": True}, ["impression", "click"]),
    ],
)
def test_the_snippets_send_what_the_model_needs_to_count_failures(api, admin, config, sent):
    api.create(**config)
    page = admin.get(TAB)
    shell, python = page.context["snippets"].values()
    assert [report["outcome"] for report in reports_in(shell)] == sent
    assert re.findall(r'respond\(decision, "(\w+)"', python) == sent
    assert ('-outcome="dismiss"' in page.context["tag"].html) == ("dismiss" in sent)


def test_the_tag_is_ready_to_paste_once_there_is_a_browser_key(api, admin):
    api.create({"a": {"payload": {"title": "Hi", '"><b>': "<b>"}}})
    admin.post(TAB, {"role": "browser", "origins": "HTTPS://Shop.example.com:443/"})
    key = ApiKey.objects.get(name="m")
    browser_key(model="other")

    page = logged_in("viewer").get(TAB)
    assert "This key works from https://shop.example.com." in text_of(page)
    tag = page.context["tag"].html
    assert html.escape(tag) in page.text
    assert "<b>" not in page.text
    assert f'<script src="http://testserver/kaireon.js" data-key="{key.published_secret}" defer>' in tag
    assert '-text="&quot;&gt;&lt;b&gt;"' in tag

    newer = browser_key()[1]
    assert newer in admin.get(TAB).text
    assert key.published_secret in admin.get(TAB, {"key": key.pk}).text
    revoke_key(key=key, actor="tests")
    stale = admin.get(TAB, {"key": key.pk}).text
    assert (key.published_secret in stale, newer in stale, "does not work" in stale) == (False, True, True)


def test_fields_are_placed_by_their_values_and_can_be_moved(api, admin):
    payload = {"linkText": "Shop", "imageAlt": "Tea", "hero": "/a.png", "to": "/a", "price": {"now": 3}}
    api.create({"a": {"payload": payload}, "b": {"payload": {"note": "Only here"}}})

    def placed(**query):
        return set(re.findall(r'data-kaireon-(\w+)="(.*?)"', admin.get(TAB, query).context["tag"].html))

    kept = {("text", "linkText"), ("alt", "imageAlt"), ("src", "hero"), ("text", "price.now")}
    assert placed() == placed(slots="x", **{"field.to": "?"}) == kept | {("href", "to"), ("text", "note")}
    assert placed(**{"field.to": "text", "field.note": "unused"}) == kept | {("text", "to")}


@pytest.mark.parametrize(
    ("goal", "later", "unlisted"),
    [("click", "", []), ("purchase", '"purchase")', ["purchase"]), ("revenue", "recommendationId", [])],
)
def test_the_tag_shows_how_the_outcome_that_earns_is_reported(api, admin, goal, later, unlisted):
    create(api, goal)
    tag = admin.get(TAB).context["tag"]
    assert (later in tag.later, bool(tag.later), tag.unlisted) == (True, bool(later), unlisted)

    api.patch(config={"beaconOutcomes": []})
    settings = admin.get(link_in(admin.get(TAB), "Allow them in the settings")).context["form"]
    assert settings["beacon_outcomes"].value().split() == ["impression", "click", *unlisted]


def test_the_tag_of_a_model_that_ranks_asks_for_a_list(api, admin):
    api.create({offer: {"payload": {"name": offer}} for offer in "abc"})
    assert 'data-kaireon="m"' in admin.get(TAB).context["tag"].html
    api.recommend(limit=2)
    tag = admin.get(TAB).context["tag"].html
    assert ('data-kaireon-list="m"' in tag, 'data-kaireon="m"' in tag) == (True, False)
    assert tag.count('data-kaireon-text="name"') == 2


@pytest.mark.parametrize(
    ("arms", "status", "step"),
    [("", "active", "Add an arm"), ("a", "draft", "Make it active"), ("a", "active", "send respond")],
)
def test_the_first_steps_name_what_is_missing(api, admin, rf, arms, status, step):
    api.create(arms, autoAddArms=False)
    AlgorithmModel.objects.update(status=status)
    request = rf.get("/")
    request.user = User.objects.get()
    context = first_steps(request, AlgorithmModel.objects.get())
    assert step in render_to_string("integration/first_steps.html", context, request)


def test_the_snippets_send_ratings_and_measures(api, admin):
    create(api, "rating", config={"metrics": {ODD: {"kind": "measure"}}})
    page = admin.get(TAB)
    shell, python = page.context["snippets"].values()

    reports, served = reports_in(shell), {"recommendationId": api.score()["recommendationId"]}
    assert [each.get("outcome") or each["measures"] for each in reports] == [
        "thumbs_up",
        "thumbs_down",
        {ODD: 0.9},
    ]
    assert {api.ok("POST", "respond", each | served)["status"] for each in reports} == {"recorded"}
    assert "measures={" in python
    compile(python, "snippet", "exec")
    assert "This model seeks the highest rating" in text_of(page)
    assert page.context["tag"].unlisted == ["thumbs_up", "thumbs_down"]


def test_a_withheld_arm_that_is_the_last_one_is_no_obstacle(api, admin):
    api.create(
        {"a": {"withheldBy": "refund"}},
        modelType="fixed_split",
        metrics={"refund": {"guardrail": {"limit": 0}}},
    )
    page = admin.get(TAB)
    assert page.context["obstacle"] is None
    assert "keeps them on one offer" in page.context["snippets"]["Shell"]
