import time
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.test import Client
from django.utils import timezone

from models_app.accounts.keys import create_key, revoke_key
from models_app.models import ApiKey, User
from tests.support import Api

M = "algorithm-models/m"
ADMIN = {"admin"}
EDIT = {"editor", *ADMIN}
READ, SERVE = {"viewer", *EDIT}, {"client", *EDIT}
CLICK = {"customerId": "x", "offerId": "a", "modelKey": "m", "idempotencyKey": "k", "outcome": "click"}
LISTS = ("snapshots", "retractions", "decisions", "timeseries", "health")


def calls(snapshot_id, retraction_id):
    """Every call, in an order in which each succeeds, with the roles that may make it."""
    return [
        *[("GET", path, None, READ) for path in ("algorithm-models", M, *(f"{M}/{name}" for name in LISTS))],
        ("POST", f"{M}/score", {"dryRun": True}, READ | SERVE),
        ("POST", f"{M}/score/bulk", {"requests": [{"dryRun": True}]}, READ | SERVE),
        ("POST", f"{M}/score", {}, SERVE),
        ("POST", f"{M}/score/bulk", {"requests": [{"dryRun": True}, {}]}, SERVE),
        ("POST", "respond", CLICK, SERVE),
        ("POST", "respond/bulk", {"outcomes": [CLICK]}, SERVE),
        ("POST", "algorithm-models", {}, EDIT),
        ("PUT", M, {"name": "Put"}, EDIT),
        ("PATCH", M, {"name": "Patched"}, EDIT),
        ("POST", f"{M}/arms", {"offerId": "c"}, EDIT),
        ("PATCH", f"{M}/arms/a", {"label": "A"}, EDIT),
        ("POST", f"{M}/snapshots", None, EDIT),
        ("POST", f"{M}/reset-offer", {"offerId": "a"}, ADMIN),
        ("POST", f"{M}/reset-learning", None, ADMIN),
        ("POST", f"{M}/restore", {"snapshotId": snapshot_id}, ADMIN),
        ("POST", f"{M}/retractions", {"offerIds": ["a"]}, ADMIN),
        ("DELETE", f"{M}/retractions/{retraction_id}", None, ADMIN),
        ("POST", "customers/erase", {"customerIds": ["x"]}, ADMIN),
        ("DELETE", "algorithm-models/spare", None, ADMIN),
    ]


def logged_in(role, **options):
    caller = Api()
    caller.client = Client(**options)
    user = User.objects.create_user(role, role=role)
    caller.client.force_login(user, "django.contrib.auth.backends.ModelBackend")
    return caller


@pytest.fixture
def every_call(api):
    api.create()
    api.create(key="spare")
    return calls(api.post("snapshots")["id"], api.post("retractions", offerIds=["b"])["id"])


@pytest.mark.parametrize("how", ["key", "login"])
@pytest.mark.parametrize("role", ["client", "viewer", "editor", "admin"])
def test_each_role_can_do_what_it_should_and_no_more(api_as, every_call, role, how):
    caller = api_as(role) if how == "key" else logged_in(role)
    for method, path, body, allowed in every_call:
        if role in allowed:
            caller.ok(method, path, body)
        else:
            assert caller.error(method, path, body)["status"] == 403, (method, path)


@pytest.mark.parametrize("key", [None, "krn_unknown"])
def test_without_a_valid_key_every_call_is_a_401(every_call, key):
    for method, path, body, _ in [*every_call, ("GET", "/metrics", None, READ)]:
        assert Api(key).error(method, path, body)["status"] == 401, (method, path)


def test_a_login_needs_the_csrf_token_to_write(api):
    api.create({"a": {"pulls": 1}})
    caller = logged_in("admin", enforce_csrf_checks=True)
    assert caller.error("POST", f"{M}/reset-learning")["status"] == 403
    assert caller.counts() == {"a": (1, 0)}


def test_a_key_goes_in_either_header_and_only_its_hash_is_stored(api):
    assert api.key.startswith("krn_")
    for headers in ({"X-API-Key": api.key}, {"Authorization": f"bearer {api.key}"}):
        assert Api().ok("GET", "algorithm-models", headers=headers)["data"] == []
    assert api.key[10:] not in str(list(ApiKey.objects.values_list()))


@pytest.fixture
def pass_time(monkeypatch):
    start, first_tick = timezone.now(), time.monotonic()

    def forward(seconds):
        later = timezone.now() + timedelta(seconds=seconds)
        ticks = first_tick + (later - start).total_seconds()
        monkeypatch.setattr("models_app.api.auth.time", SimpleNamespace(monotonic=lambda: ticks))
        monkeypatch.setattr("django.utils.timezone.now", lambda: later)

    return forward


def test_a_revoked_key_stops_working_within_five_seconds(db, pass_time):
    key, secret = create_key(name="app", role="viewer", actor="tests")
    Api(secret).ok("GET", "algorithm-models")
    revoke_key(key=key, actor="tests")
    pass_time(5)
    for _ in range(2):
        assert Api(secret).error("GET", "algorithm-models")["status"] == 401


def test_a_key_in_use_stops_at_its_expiry(db, pass_time):
    expiry = timezone.now() + timedelta(minutes=1)
    caller = Api(create_key(name="app", role="viewer", actor="tests", expires_at=expiry)[1])
    pass_time((expiry - timezone.now()).total_seconds() - 0.5)
    caller.ok("GET", "algorithm-models")
    pass_time(1)
    assert caller.error("GET", "algorithm-models")["status"] == 401
