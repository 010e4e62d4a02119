from datetime import UTC, datetime

import pytest
from django.core.management import call_command

from models_app.accounts.keys import create_first_admin, create_key, revoke_key
from models_app.errors import Invalid
from models_app.models import ApiKey, AuditEntry, User

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    "bad",
    [{"name": " "}, {"name": "a\0"}, {"role": "root"}, {"expires_at": datetime(2020, 1, 1, tzinfo=UTC)}],
)
def test_a_key_that_could_not_be_used_is_not_issued(bad):
    with pytest.raises(Invalid):
        create_key(**{"name": "app", "role": "client", "actor": "tests", **bad})
    assert not ApiKey.objects.exists()


def test_issuing_and_revoking_are_audited_once_and_without_the_secret():
    key, secret = create_key(name="app", role="client", actor="tests")
    for _ in range(2):
        revoke_key(key=key, actor="tests")
    entries = list(AuditEntry.objects.order_by("id"))
    assert [entry.action for entry in entries] == ["create-key", "revoke-key"]
    assert not any(secret[10:] in entry.summary for entry in entries)


def test_the_first_admin_is_made_once_with_a_password_of_its_own():
    password = create_first_admin(None)
    assert create_first_admin("another") is None
    admin = User.objects.get()
    assert (admin.username, admin.role, admin.check_password(password)) == ("admin", "admin", True)
    assert len(password) >= 16


@pytest.mark.parametrize(
    ("role", "models", "origins", "field"),
    [
        ("browser", [], ["https://a.test"], "models"),
        ("browser", ["m"], [], "origins"),
        ("client", ["m"], ["https://a.test"], "origins"),
        *[("client", [pattern], [], "models") for pattern in ("*", "", "a*b", "*a", "a b")],
        *[
            ("browser", ["m"], [origin], "origins")
            for origin in (
                "*",
                "null",
                "a.test",
                "https://*.a.test",
                "https://a.test/shop",
                "https://u@a.test",
            )
        ],
    ],
)
def test_a_limit_that_would_not_hold_is_refused(role, models, origins, field):
    with pytest.raises(Invalid, match=f"^{field}:"):
        create_key(name="app", role=role, models=models, origins=origins, actor="tests")


def test_the_command_takes_models_and_origins(capsys):
    origins = ["--origin=https://Shop.test:443/", "--origin=http://[::1]:8080", "--origin=https://shop.test"]
    call_command("create_key", "page", "--role=browser", "--model=shop-*", "--model=m", *origins)
    key = ApiKey.objects.get(published_secret=capsys.readouterr().out.strip())
    assert (key.model_keys, key.origins) == (["shop-*", "m"], ["https://shop.test", "http://[::1]:8080"])
