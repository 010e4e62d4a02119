import re

import pytest
from django.db import OperationalError, connection
from django.test import Client
from django.urls import reverse

from models_app.core.inference.findings import Repair
from models_app.models import ABILITIES, AlgorithmModel, ApiKey, AuditEntry, User
from models_app.web.repair_links import repair_link
from tests.admin.browsing import fields_in
from tests.logins import PASSWORD, logged_in
from tests.support import Api
from tests.web.pages import figure_in, link_in, play_hours, text_of

ARMS = {"a": {"pulls": 100, "totalReward": 30}, "b": {"pulls": 100, "totalReward": 10}}
EDITORS = [
    "/new/", "/epsilon-curve/", "/models/m/pause/", "/models/m/activate/",
    "/models/m/archive/", "/models/m/add-arm/", "/models/m/offer/?offer_id=a", "/models/m/retire/?offer_id=a",
    "/models/m/bring-back/?offer_id=a",
]  # fmt: skip
ADMINS = [
    "/keys/", "/models/m/reset-offer/", "/models/m/reset-learning/", "/models/m/restore/",
    "/models/m/retract/", "/models/m/retract/selection/",
]  # fmt: skip
READERS = ["/", "/models/m/", "/models/m/history/", "/models/m/receipts/", "/models/m/settings/"]


@pytest.fixture
def admin(api):
    api.create(ARMS)
    return logged_in("admin")


def confirm(client, preview, **changes):
    token = re.search(r'name="confirm" value="(\w+)"', preview.text)[1]
    return client.post(preview.wsgi_request.path, {**fields_in(preview.text), "confirm": token, **changes})


@pytest.mark.parametrize("role", ["client", "viewer", "editor", "admin"])
def test_each_role_opens_only_its_pages_and_is_linked_to_no_other(api, admin, role):
    retraction = api.post("retractions", offerIds=["a"])["id"]
    admins = [
        *ADMINS,
        f"/keys/{ApiKey.objects.get().pk}/revoke/",
        f"/models/m/retractions/{retraction}/undo/",
    ]
    allowed = {"client": [], "viewer": READERS, "editor": READERS + EDITORS}.get(
        role, READERS + EDITORS + admins
    )
    refused = set(READERS + EDITORS + admins) - set(allowed)
    client, changes = logged_in(role), AuditEntry.objects.count()
    for path in refused - {"/"}:  # which leads a client to the API docs
        assert (client.get(path).status_code, client.post(path).status_code) == (403, 403), path
    for path in allowed:
        page = client.get(path)
        assert page.status_code == 200, path
        assert not [other for other in refused if f'href="{other}' in page.text], path
    assert AuditEntry.objects.count() == changes
    assert client.post("/models/m/snapshot/").status_code == (302 if "edit" in ABILITIES[role] else 403)


def test_strangers_are_sent_to_the_login(admin):
    for path in READERS + EDITORS + ADMINS:
        assert Client().get(path).url.startswith("/accounts/login/?next=")
    assert Client().get("/", headers={"HX-Request": "true"}).headers["HX-Refresh"] == "true"


def test_five_wrong_passwords_lock_the_login(admin):
    def attempt(password):
        return Client().post("/accounts/login/", {"username": "admin", "password": password})

    assert attempt(PASSWORD).status_code == 302
    assert [attempt("wrong").status_code for _ in range(5)] == [200, 200, 200, 200, 429]
    assert "Too many failed logins" in attempt(PASSWORD).text


def test_a_user_changes_their_password_and_stays_logged_in(admin):
    new = "another long password"
    admin.post("/accounts/password/", {"old_password": PASSWORD, "new_password1": new, "new_password2": new})
    assert User.objects.get(username="admin").check_password(new)
    assert "Your password is changed." in text_of(admin.get("/"))


def test_error_pages_name_the_cause(admin, monkeypatch):
    for path in ("/models/nope/", "/models/m/retire/?offer_id=nope", "/models/m/retractions/nope/undo/"):
        assert (admin.get(path).status_code, "nope" in admin.get(path).text) == (404, True)
    assert "There is nothing at this address." in admin.get("/nope/").text
    assert "This needs the admin role." in logged_in("editor").get("/keys/").text
    assert "This form has expired" in Client(enforce_csrf_checks=True).post("/accounts/login/").text
    monkeypatch.setattr("models_app.web.overview.overview", lambda wanted: 1 / 0)
    admin.raise_request_exception = False
    assert (admin.get("/").status_code, "Something went wrong" in admin.get("/").text) == (500, True)


def test_a_database_that_is_down_gives_503_without_being_asked_again(admin):
    def refuse(*_):
        raise OperationalError("the database is down")

    with connection.execute_wrapper(refuse):
        pages = [admin.get(path) for path in ("/", "/models/m/", "/admin/")]
    for page in pages:
        assert (page.status_code, page.headers["Retry-After"]) == (503, "5")
        assert "The database is unavailable" in page.text


def test_a_bad_setting_is_shown_on_its_field_and_nothing_is_saved(api, admin):
    fields = fields_in(admin.get("/models/m/settings/").text)
    for bad in ("7", "nan", "abc", ""):
        page = admin.post("/models/m/settings/", {**fields, "epsilon": bad, "name": "Changed"})
        assert 'id="id_epsilon_error"' in page.text
        assert "There is no curve" in text_of(page)
    assert api.get()["name"] == ""


def test_a_findings_link_proposes_its_settings_and_saves_only_those(api, admin):
    repair = Repair("config", "Fix", {"epsilon": 0.05, "requireImpression": False, "rewardWaitSeconds": 10})
    api.patch(config={"requireImpression": True, "rewardWaitSeconds": None})
    page = admin.get(repair_link(AlgorithmModel.objects.get(), repair, ABILITIES["editor"]).url)
    assert "Epsilon (ε): 0.1 → 0.05" in text_of(page)
    assert [trace["y"][0] for trace in figure_in(page, "projection")["data"][:2]] == pytest.approx(
        [0.05 / 1.001, 0.1 / 1.001]
    )
    api.patch(config={"stickySeconds": 60})
    admin.post("/models/m/settings/", fields_in(page.text))
    assert api.get()["config"].items() >= {**repair.values, "stickySeconds": 60}.items()


def test_a_repair_needs_its_preview_and_refuses_values_changed_since(api, admin):
    assert admin.post("/models/m/reset-learning/").status_code == 200
    preview = admin.get("/models/m/reset-offer/?offer_id=a&alpha=22&beta=80")
    assert "a 100 → 0 30 → 0 30.0% → – none → Beta(22, 80)" in text_of(preview)
    assert "not those you previewed" in text_of(confirm(admin, preview, offer_id="b"))
    assert api.counts() == {"a": (100, 30), "b": (100, 10)}
    assert confirm(admin, preview).url == "/models/m/"
    assert api.counts() == {"a": (0, 0), "b": (100, 10)}
    assert api.get()["modelState"]["arms"]["a"]["prior"] == {"alpha": 22, "beta": 80}


def test_an_arm_starts_warm_from_another_model(api, admin):
    api.create({"a": {"pulls": 100, "totalReward": 21}}, key="other")
    confirm(admin, admin.get("/models/m/reset-offer/?offer_id=a&from_model=other"))
    assert api.get()["modelState"]["arms"]["a"]["prior"] == {"alpha": 22, "beta": 80}
    assert "has no offer 'b'" in text_of(admin.get("/models/m/reset-offer/?offer_id=b&from_model=other"))


def test_undo_in_the_audit_trail_reverses_reset_learning(api, admin):
    confirm(admin, admin.get("/models/m/reset-learning/"))
    assert api.counts() == {"a": (0, 0), "b": (0, 0)}
    confirm(admin, admin.get(link_in(admin.get("/models/m/history/"), "Undo")))
    assert api.counts() == {"a": (100, 30), "b": (100, 10)}


def test_the_repair_of_a_gap_retracts_its_decisions_and_is_undone_once(api):
    api.create("a")
    play_hours(api, [200, 0, 200], decisions=200)
    admin = logged_in("admin")
    assert "Retract these decisions" not in text_of(logged_in("editor").get("/models/m/"))
    assert confirm(admin, admin.get(link_in(admin.get("/models/m/"), "Retract these decisions"))).url
    assert api.counts() == {"a": (400, 400)}
    undo = link_in(admin.get("/models/m/history/"), "Undo retraction")
    preview = admin.get(undo)
    assert "400 → 600" in text_of(preview)
    in_another_tab = admin.get(undo)
    confirm(admin, preview)
    assert "undone already" in text_of(confirm(admin, in_another_tab))
    assert api.counts() == {"a": (600, 400)}


@pytest.mark.parametrize(
    "path",
    [
        "retract/?start=2026-02-30T00:00",
        "retract/?start=2026-02-02T00:00&end=2026-01-01T00:00",
        "retract/?offer_ids=nope",
        "retract/?start=",
        "retract/?start=0001-01-01T00:00",
        "restore/?snapshot_id=99999999999999999999999",
        "reset-offer/?offer_id=a&alpha=1",
        "reset-offer/?offer_id=a&alpha=-1&beta=inf",
    ],
)
def test_a_repair_with_bad_values_says_so_and_offers_no_confirmation(admin, path):
    page = admin.get(f"/models/m/{path}")
    assert (page.status_code, 'role="alert"' in page.text, 'name="confirm"' in page.text) == (
        200,
        True,
        False,
    )


def test_a_key_is_shown_once_and_works_until_revoked(admin):
    secret = re.search(r"krn_\w{48}", admin.post("/keys/", {"name": "shop", "role": "client"}).text)[0]
    assert secret not in admin.get("/keys/").text
    assert Api(secret).score()["offerId"] in ARMS
    confirm(admin, admin.get(reverse("revoke_key", args=[ApiKey.objects.get(name="shop").pk])))
    assert ApiKey.objects.get(name="shop").revoked_at
    assert "Revoked shop" in text_of(admin.get("/keys/"))
