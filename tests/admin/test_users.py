"""What stays with a user, and what must not pass to them or come back."""

from importlib import import_module

from django.test import Client

from models_app.accounts.users import change_user, create_user, delete_user, set_password, unlock_user
from models_app.admin.display import url
from models_app.jobs import create_job
from models_app.models import AuditEntry, User
from tests.logins import PASSWORD, logged_in
from tests.web.pages import link_in


def add(name, actor="admin"):
    return create_user(username=name, role="viewer", password=PASSWORD, actor=actor)


def log_in(name, password):
    return Client().post("/accounts/login/", {"username": name, "password": password})


def test_reactivating_a_user_revives_no_session(boss):
    session, user = logged_in("viewer"), User.objects.get(username="viewer")
    for is_active in (False, True):
        change_user(user=user, is_active=is_active, actor="admin")
    assert session.get("/").status_code == 302
    assert boss.client.get("/").status_code == logged_in("viewer").get("/").status_code == 200


def test_a_new_user_inherits_no_runs_from_a_deleted_namesake(boss):
    first = logged_in("viewer")
    job = create_job(actor="viewer", arguments={"kind": "export", "upload": None, "model": "secret-list"})
    assert first.get(f"/jobs/{job.pk}/").status_code == 200
    assert boss.client.get(f"/jobs/{job.pk}/").status_code == 404
    delete_user(user=User.objects.get(username="viewer"), actor="admin")
    second = logged_in("viewer")
    assert second.get(f"/jobs/{job.pk}/").status_code == 404


def test_a_users_trail_is_what_they_did_and_what_was_done_to_them(boss):
    delete_user(user=add("al"), actor="admin")
    al = add("al")
    add("alice"), add("bob", actor="al"), add("carol", actor="alice")
    boss.open(dict(boss.open(url(al)).response.context["tools"])["Audit trail"])
    assert [entry.summary for entry in boss.rows] == ["Added bob as viewer.", "Added al as viewer."]


def test_the_upgrade_finds_the_user_in_each_kind_of_entry(boss):
    user = add("j.doe.")
    change_user(user=user, role="admin", is_active=False, actor="admin")
    change_user(user=user, is_active=True, actor="admin")
    set_password(user=user, password=PASSWORD, actor="admin")
    log_in("j.doe.", "wrong")
    unlock_user(user=user, actor="admin")
    delete_user(user=user, actor="admin")
    about = import_module("models_app.migrations.0007_forms_once_and_user_trail").ABOUT
    assert [about.match(entry.summary)[1] for entry in AuditEntry.objects.all()] == ["j.doe."] * 6


def test_a_locked_user_is_sent_to_an_admin_who_finds_the_unlock_on_their_page(boss):
    user = add("al")
    assert "Unlock" not in boss.open(url(user)).text
    locked = [log_in("al", "wrong") for _ in range(5)][-1]
    assert link_in(locked, "Admin → Users") == url(User, "changelist")
    boss.open(link_in(boss.open(url(user)).response, "Unlock"))
    assert "al can log in again" in boss.confirm().text
    assert log_in("al", PASSWORD).status_code == 302
