"""Keys that are limited to some models, and what every route does with one, or with a browser key."""

import json
import re
from typing import NamedTuple

import pytest
from django.apps import apps
from django.contrib.admindocs.views import simplify_regex
from django.db import transaction
from django.urls import get_resolver

from models_app.accounts.keys import create_key
from models_app.api.auth import PUBLIC
from models_app.api.endpoint import MODEL_FIELDS
from models_app.api.examples import BODY_EXAMPLES, MODEL, PATH_EXAMPLES
from models_app.api.route_table import ROUTES
from models_app.core.scope import EVERY_MODEL, Scope
from models_app.models import AlgorithmModel, Job, RefusedOutcome
from models_app.schemas.traffic import ScoreRequest, read_outcome
from models_app.serving.calls import ScoreCall
from models_app.serving.respond import respond_many
from models_app.serving.score import score_many
from tests.support import Api

SITE = "https://shop.example.com"


class Call(NamedTuple):
    name: str
    method: str
    path: str
    body: dict | None


def url_table(patterns=None, prefix=""):
    """Every path, written as in OpenAPI, with its view."""
    for entry in get_resolver().url_patterns if patterns is None else patterns:
        pattern = prefix + str(entry.pattern).removesuffix("/?$")
        if hasattr(entry, "url_patterns"):
            yield from url_table(entry.url_patterns, pattern)
        else:
            yield re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", simplify_regex(pattern)), entry.callback


def keyed_methods():
    """Each method of the URL table that takes a key."""
    for path, view in url_table():
        for method in ("get", "post", "put", "patch", "delete"):
            if getattr(getattr(getattr(view, "cls", None), method, None), "needs", PUBLIC) != PUBLIC:
                yield method, path


def every_call(api, **ids):
    """Each of those with its example, which is about the model `example`, and in its other forms."""
    documented = api.ok("GET", "schema")["paths"]
    for method, path in keyed_methods():
        operation = documented.get(path, {}).get(method, {"operationId": path})
        name, body = operation["operationId"], BODY_EXAMPLES.get(operation["operationId"])
        assert body or "requestBody" not in operation, f"{name} needs an example"
        path = path.format_map(dict.fromkeys(re.findall(r"{(\w+)}", path), "1") | PATH_EXAMPLES | ids)
        yield Call(name, method.upper(), path, body)
        if any(parameter["name"] == "modelKey" for parameter in operation.get("parameters", ())):
            yield Call(name, method.upper(), f"{path}?modelKey={MODEL}", body)
        if body and "modelKey" in body:
            yield Call(name, method.upper(), path, {k: v for k, v in body.items() if k != "modelKey"})


def everything_stored():
    tables = (table for table in apps.get_app_config("models_app").get_models())
    rows = {table.__name__: repr(list(table._base_manager.order_by("pk").values())) for table in tables}
    return {name: text for name, text in rows.items() if name not in ("AuditEntry", "Due")}


@pytest.fixture
def example(api):
    """The model that the examples are about, with some history."""
    model = api.ok("POST", "algorithm-models", BODY_EXAMPLES["createModel"])
    api.respond(api.score(MODEL, customerId="c-17", offerIds=["travel"]))
    api.error("POST", "respond", {"modelKey": MODEL, "customerId": "c-17", "outcome": "clik"})
    return model


@pytest.fixture
def limited(db, client_with):
    return client_with(create_key(name="shop", role="admin", models=["shop-*", "m"], actor="tests")[1])


def test_the_walk_reaches_every_route_of_the_fast_path_and_of_the_schema(api):
    names = {call.name.lower() for call in every_call(api)}
    paths = api.ok("GET", "schema")["paths"].values()
    assert names >= {route.name.replace("_", "") for route in ROUTES if not route.keyless}
    assert names >= {each["operationId"].lower() for path in paths for each in path.values()} - {"beacon"}


def test_every_field_that_names_a_model_is_one_that_is_checked(api):
    schema = api.ok("GET", "schema")
    requests = [
        each for each in schema["components"]["schemas"].values() if each.get("additionalProperties") is False
    ]
    fields = {name for each in requests for name in each.get("properties", ())}
    operations = [each for path in schema["paths"].values() for each in path.values()]
    fields |= {parameter["name"] for each in operations for parameter in each.get("parameters", ())}
    about_models = {name.lower() for name in fields if "model" in name.lower()} - {"modeltype", "modelstate"}
    assert about_models == {name.replace("_", "") for name in MODEL_FIELDS}


@pytest.mark.parametrize("named_by", ["key", "id"])
def test_to_a_key_for_other_models_every_route_answers_as_if_the_model_did_not_exist(
    api, example, limited, named_by
):
    calls = list(every_call(api, id=example[named_by]))

    def reply(call):
        status, body = limited.request(call.method, call.path, json.dumps(call.body or {}).encode(), {})
        # The feed's cursor moves past other models' events.
        return status, re.sub(rb'"cursor":"[^"]+"', b"", body) if call.name == "listEvents" else body

    def replies():
        return {repr(call): reply(call) for call in calls}

    before, with_the_model = everything_stored(), replies()
    assert everything_stored() == before
    assert all(status < 500 for status, _ in with_the_model.values())
    with transaction.atomic():
        api.patch(model=MODEL, status="archived")
        api.ok("DELETE", f"algorithm-models/{MODEL}")
        assert replies() == with_the_model


@pytest.mark.parametrize("models", [[MODEL], ["other"]])
@pytest.mark.slow
def test_a_browser_key_gets_a_403_from_every_route_but_those_of_its_page(api, example, client_with, models):
    page = client_with(create_key(name="p", role="browser", models=models, origins=[SITE], actor="tests")[1])
    for call in every_call(api):
        before = everything_stored()
        status, _ = page.request(
            call.method, call.path, json.dumps(call.body or {}).encode(), {"Origin": SITE}
        )
        if call.name in ("score", "recommend") and MODEL in models:
            assert status == 200, call
        else:
            assert status == 403, call
            assert everything_stored() == before, call


def test_no_key_opens_a_page_or_the_admin(api_as):
    admin, keyed = api_as("admin"), {path for _, path in keyed_methods()}
    for path in {re.sub(r"{\w+}", "1", path) for path, _ in url_table() if path not in keyed}:
        if not path.startswith("/api/"):
            assert admin.request("GET", path, b"", {})[0] == Api().request("GET", path, b"", {})[0], path


def test_a_limited_key_lists_and_measures_only_its_models(api, limited):
    for key in ("shop-eu", "m", "Shop-eu", "shop", "m2", "news"):
        api.create(key=key)
    assert [model["key"] for model in limited.ok("GET", "algorithm-models")["data"]] == ["m", "shop-eu"]
    assert limited.score("shop-eu")["offerId"]
    assert limited.score(api.get()["id"])["offerId"]
    samples = [
        line
        for line in limited.request("GET", "/metrics", b"", {})[1].decode().splitlines()
        if line[0] != "#"
    ]
    assert {re.search('model="(.*)"', line)[1] for line in samples} == {"m", "shop-eu"}


def test_a_limited_key_names_its_models_only_within_its_limit(api, limited):
    api.create(key="news")
    assert limited.create(key="shop-new")["key"] == "shop-new"
    assert limited.patch(model="shop-new", key="shop-old")["key"] == "shop-old"
    refusals = [
        limited.error("POST", "algorithm-models", {"name": "shop-like"}),
        limited.error("POST", "algorithm-models", {"key": "news"}),
        limited.error("PATCH", "algorithm-models/shop-old", {"key": "news"}),
        limited.error("PUT", "algorithm-models/shop-old", {"key": "unused"}),
    ]
    assert all(each == refusals[0] and each["status"] == 403 for each in refusals)
    assert AlgorithmModel.objects.count() == 2


def test_a_limited_key_borrows_a_prior_only_from_its_own_models(api, limited):
    for key in ("m", "shop-eu", "news"):
        api.create({"a": {"pulls": 9, "totalReward": 3}}, key=key)
    body = {"offerId": "a", "fromModel": "news"}
    assert limited.error("POST", "algorithm-models/m/reset-offer", body)["code"] == "unknown_model"
    assert limited.post("reset-offer", offerId="a", fromModel="shop-eu")["modelState"]["arms"]["a"]["prior"]


def test_another_models_offers_make_nothing_ambiguous_and_are_never_named(api, limited):
    api.create(key="news")
    api.create()
    outcome = {"customerId": "c", "offerId": "a", "idempotencyKey": "k", "outcome": "click"}
    assert limited.ok("POST", "respond", outcome)["modelKey"] == "m"
    api.create(key="shop-eu")
    assert limited.error("POST", "respond", outcome)["message"].endswith("one of: m, shop-eu.")


@pytest.mark.parametrize(
    "more", [{}, {"modelKey": "m"}, {"reward": "much"}, {"modelKey": "m", "reward": "much"}]
)
def test_another_models_decision_is_unknown_and_nothing_of_it_is_recorded(api, limited, more):
    api.create()
    api.create(["theirs"], key="news")
    decision = api.score("news", customerId="their-customer")
    error = limited.error(
        "POST", "respond", {"recommendationId": decision["recommendationId"], "outcome": "click", **more}
    )
    assert error["code"] == ("invalid_request" if "reward" in more else "unknown_recommendation")
    recorded = list(RefusedOutcome.objects.values_list("model__key", "offer_id", "customer_id"))
    assert recorded == [("m", None, None)]
    assert api.counts("news") == {"theirs": (0, 0)}


@pytest.mark.parametrize("more", [{"rank": 1}, {"rank": 9}, {"rank": 2, "modelKey": "m"}])
def test_another_models_list_is_unknown_too(api, limited, more):
    api.create(key="news")
    theirs = api.ok("POST", "recommend", {})["recommendationId"]
    api.create()
    error = limited.error("POST", "respond", {"recommendationId": theirs, "outcome": "click", **more})
    assert error["code"] == "unknown_recommendation"
    assert not RefusedOutcome.objects.filter(model__key="news").exists()
    assert limited.respond(limited.ok("POST", "recommend", {})["decisions"][0])["modelKey"] == "m"


def test_callers_that_share_a_commit_each_keep_their_own_limit(api):
    api.create()
    scopes = [Scope(("other",)), EVERY_MODEL, Scope(("other",))]
    first, (decision,), last = score_many([ScoreCall("m", [ScoreRequest()], scope=each) for each in scopes])
    assert first.code == last.code == "unknown_model"
    click = read_outcome({"recommendationId": decision["recommendationId"], "outcome": "click"})
    first, receipt, last = respond_many([click] * 3, scopes=scopes)
    assert (first.code, receipt["status"], last.code) == ("unknown_recommendation", "recorded", first.code)


def test_a_limited_key_erases_only_in_its_models_and_their_files(api, limited):
    for key in ("m", "news"):
        api.create(key=key)
        api.score(key, customerId="c-1")
        arguments = {"kind": "assign", "model": key, "upload": None}
        Job.objects.create(arguments=arguments, state=Job.State.DONE, result={"rows": ["c-1"]})
    erased = limited.ok("POST", "customers/erase", {"customerIds": ["c-1"]})
    assert (erased["decisions"], erased["files"]) == (1, 1)
    assert [api.get("decisions", key)["data"][0]["customerId"] for key in ("m", "news")] == [None, "c-1"]
    assert {job.arguments["model"] for job in Job.objects.all() if job.result} == {"news"}
