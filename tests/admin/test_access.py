import re
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from django.contrib.sessions.models import Session
from django.db import connection
from django.test import Client

from models_app.accounts.users import change_user
from models_app.admin.display import url
from models_app.errors import Conflict
from models_app.models import ApiKey, AuditEntry, User
from tests.admin.browsing import Visitor
from tests.logins import PASSWORD
from tests.support import Api

NEW = "another long password"


def log_in(username, password):
    return Client().post("/accounts/login/", {"username": username, "password": password}).status_code == 302


def test_a_secret_is_shown_once_and_stored_nowhere(boss):
    boss.open(url(ApiKey, "add")).press(name="shop", role="viewer", expires_at="2999-01-01T00:00")

    (secret,) = re.findall(r"krn_\w{48}", boss.html)
    key = ApiKey.objects.get()
    assert (key.role, key.expires_at.year) == ("viewer", 2999)
    assert Api(secret).send("GET", "algorithm-models")[0] == 200
    assert "no-store" in boss.response["Cache-Control"]
    assert "messages" not in boss.client.cookies
    sessions = [session.get_decoded() for session in Session.objects.all()]
    stored = [sessions, list(ApiKey.objects.values()), list(AuditEntry.objects.values())]
    assert secret not in f"{stored}{boss.open(url(key)).html}"


def test_a_key_cannot_expire_in_the_past(boss):
    assert (
        "in the past" in boss.open(url(ApiKey, "add")).press(name="old", expires_at="2001-01-01T00:00").text
    )
    assert not ApiKey.objects.exists()


def test_a_key_is_revoked_after_confirming(api, boss):
    boss.act(url(ApiKey, "changelist"), "revoke", ApiKey.objects.get())
    assert ApiKey.objects.get().revoked_at is None

    boss.confirm()

    assert api.error("GET", "algorithm-models")["status"] == 401


def test_a_user_is_added_changed_and_deleted_on_the_record(boss):
    boss.open(url(User, "add")).press(username="sam", password=PASSWORD, again=PASSWORD)
    sam = User.objects.get(username="sam")
    assert log_in("sam", PASSWORD)
    boss.open(url(sam, "password")).press(password=NEW, again=NEW)
    assert log_in("sam", NEW)
    boss.open(url(sam)).press(role="editor", is_active="")
    assert not log_in("sam", NEW)
    boss.open(url(sam, "delete")).confirm()

    assert list(
        AuditEntry.objects.filter(actor="admin").order_by("id").values_list("summary", flat=True)
    ) == [
        "Added sam as viewer.",
        "Changed the password of sam.",
        "Changed the role of sam from viewer to editor. Deactivated sam.",
        "Deleted sam.",
    ]
    assert "sam" not in Visitor("viewer").open(url(AuditEntry, "changelist")).text


@pytest.mark.parametrize(
    ("field", "changes"),
    [
        ("username", {"username": "Admin"}),
        ("username", {"username": "<b>"}),
        ("password", {"password": "123", "again": "123"}),
        ("again", {"again": NEW}),
    ],
)
def test_a_bad_user_is_refused_by_field(boss, field, changes):
    boss.open(url(User, "add")).press(
        **{"username": "sam", "password": PASSWORD, "again": PASSWORD, **changes}
    )

    assert list(boss.response.context["form"].errors) == [field]
    assert User.objects.count() == 1


def test_the_last_admin_stays_one(boss):
    me = User.objects.get()

    assert "only active admin" in boss.open(url(me)).press(role="editor").text
    assert "only active admin" in boss.open(url(me)).press(is_active="").text
    assert "only active admin" in boss.open(url(me, "delete")).confirm().text
    assert "manage" in User.objects.get().abilities

    User.objects.create_user("heir", role="admin")
    assert boss.open(url(me)).press(role="editor").address == "/admin/"


@pytest.mark.django_db(transaction=True)
def test_two_admins_cannot_demote_each_other_at_once():
    admins, together = [User.objects.create_user(name, role="admin") for name in "ab"], Barrier(2)

    def demote(user):
        together.wait()
        try:
            return change_user(user=user, role="viewer", actor="tests").role
        except Conflict as error:
            return error.code
        finally:
            connection.close()

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(demote, admins)) == ["last_admin", "viewer"]


def test_a_locked_out_user_is_let_back_in(boss):
    sam = User.objects.create_user("sam", password=PASSWORD)
    for _ in range(5):
        log_in("sam", "wrong")
    assert not log_in("sam", PASSWORD)
    assert "locked out" in boss.open(url(User, "changelist")).text

    boss.act(url(User, "changelist"), "unlock", sam)

    assert log_in("sam", PASSWORD)
