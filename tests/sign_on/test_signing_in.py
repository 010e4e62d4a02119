"""The rules of single sign-on, through the pages, with a provider that answers in this process."""

import json
import time
from io import BytesIO
from urllib.parse import parse_qsl, urlsplit

import pytest
import requests
from django.contrib.sessions.models import Session
from django.test import Client
from joserfc import jwt
from joserfc.jwk import ECKey

from models_app.accounts import users
from models_app.accounts.provider import Provider
from models_app.errors import Conflict, Forbidden
from models_app.models import AuditEntry, User
from tests.logins import PASSWORD, logged_in

pytestmark = [pytest.mark.django_db, pytest.mark.machine_clock]
ISSUER = "https://id.example.com"
GROUPS = {"admin": {"ops"}, "viewer": {"staff"}}
KEY, OTHER_KEY = (ECKey.generate_key(parameters={"kid": "1"}) for _ in range(2))


@pytest.fixture
def sign_in(settings, monkeypatch):
    """Signs a new browser in with these claims in the ID token. Gives the callback's response."""
    settings.PUBLIC_URL, settings.OIDC = "http://testserver", Provider(ISSUER, "kaireon", "hush", GROUPS)
    documents = {
        "/.well-known/openid-configuration": {
            "issuer": ISSUER,
            "authorization_endpoint": f"{ISSUER}/authorize",
            "token_endpoint": f"{ISSUER}/token",
            "jwks_uri": f"{ISSUER}/keys",
            "id_token_signing_alg_values_supported": ["ES256"],
        },
        "/keys": {"keys": [KEY.as_dict()]},
    }

    def answer(_, request, **options):
        response = requests.Response()
        response.status_code, response.raw = 200, BytesIO(json.dumps(documents[request.path_url]).encode())
        return response

    monkeypatch.setattr(requests.Session, "send", answer)

    def sign_in(*groups, key=KEY, next="/lab/", state=None, **claims):
        browser, now = Client(), int(time.time())
        asked = dict(parse_qsl(urlsplit(browser.get("/accounts/sign-on/", {"next": next}).url).query))
        usual = {"iss": ISSUER, "aud": "kaireon", "sub": "s1", "iat": now, "exp": now + 60}
        claims = {**usual, "nonce": asked["nonce"], "groups": groups, **claims}
        token = jwt.encode({"alg": "ES256", "kid": "1"}, claims, key)
        documents["/token"] = {"access_token": "a", "token_type": "Bearer", "id_token": token}
        return browser.get(asked["redirect_uri"], {"code": "c", "state": state or asked["state"]})

    sign_in.documents = documents
    return sign_in


def test_the_role_follows_the_groups_at_each_sign_in(sign_in):
    first = sign_in("staff", "ops", preferred_username="one").client
    assert first.get("/keys/").status_code == 200
    assert first.session.get_expiry_age() == pytest.approx(8 * 3600, abs=60)
    assert sign_in("staff", preferred_username="renamed").url == "/lab/"
    assert first.get("/keys/").status_code == 403
    assert "Your groups at the provider" in first.get("/keys/").text
    assert "none of your groups" in sign_in("sales").text
    assert first.get("/").url == "/accounts/login/?next=/"
    assert list(AuditEntry.objects.order_by("id").values_list("actor", "summary")) == [
        ("single sign-on", "Added one as admin."),
        ("one", f"one signed in as admin, through {ISSUER}."),
        ("single sign-on", "Changed the role of one from admin to viewer."),
        ("one", f"one signed in as viewer, through {ISSUER}."),
        ("single sign-on", "Changed the role of one from viewer to none."),
    ]
    page = logged_in("admin").get(f"/admin/models_app/user/{User.objects.get(username='one').pk}/change/")
    assert "gave the role: none" in page.text


@pytest.mark.parametrize(
    ("wrong", "status"),
    [
        ({"key": OTHER_KEY}, 503),
        ({"iss": "https://other.example.com"}, 503),
        ({"aud": "another-client"}, 503),
        ({"nonce": "another"}, 503),
        ({"exp": 1}, 503),
        ({"sub": ""}, 503),
        ({"state": "another"}, 400),
    ],
)
def test_an_answer_that_fails_a_check_lets_nobody_in(sign_in, wrong, status):
    assert sign_in("ops", **wrong).status_code == status
    assert not User.objects.exists()


def test_a_wrong_secret_or_issuer_names_its_variable(sign_in, settings):
    sign_in.documents["/.well-known/openid-configuration"]["token_endpoint"] = f"{ISSUER}/refusal"
    sign_in.documents["/refusal"] = {"error": "invalid_client"}
    assert "KAIREON_OIDC_CLIENT_SECRET" in sign_in("ops").text
    settings.OIDC = Provider(f"{ISSUER}/", "kaireon", "hush", GROUPS)
    page = Client().get("/accounts/sign-on/").text
    assert ("KAIREON_OIDC_ISSUER" in page, "to register" in page) == (True, False)


def test_a_refusal_keeps_the_page_that_was_wanted(sign_in):
    assert sign_in("sales", next="/files/").text.count("next=%2Ffiles%2F") == 2
    sign_in.documents["/.well-known/openid-configuration"] = {}
    assert "login/?next=%2Ffiles%2F" in Client().get("/accounts/sign-on/?next=/files/").text


def test_a_stranger_without_a_mapped_group_leaves_nothing_behind(sign_in, caplog):
    assert sign_in("sales").status_code == 403
    assert "groups: ['sales']" in caplog.text
    assert "sent no groups" in sign_in(groups=None).text
    assert (User.objects.count(), Session.objects.count()) == (0, 0)


@pytest.mark.parametrize(
    "elsewhere", ["https://example.org/", "//example.org", "/\\example.org", "javascript:1"]
)
def test_next_stays_on_the_site(sign_in, elsewhere):
    assert sign_in("staff", next=elsewhere).url == "/"


def test_no_name_or_address_takes_over_an_account(sign_in):
    User.objects.create_superuser("admin", "boss@example.com", PASSWORD)
    sign_in("staff", sub="s1", preferred_username="Admin", email="boss@example.com", email_verified=False)
    sign_in("ops", sub="s2", email="two@example.com", email_verified=True)
    sign_in("staff", sub="s3", email="two@example.com", email_verified=True)
    sign_in("staff", sub="a|4", preferred_username="<b>")
    sign_in("staff", sub="s5", preferred_username="ceo@example.com", email="ceo@example.com")
    assert not User.objects.filter(username="ceo@example.com").exists()
    assert User.objects.get(subject="s2").username == "two@example.com"
    found = [
        (user.username.partition("-")[0], user.subject, user.role) for user in User.objects.order_by("pk")
    ]
    assert found == [
        ("admin", "", "admin"),
        ("Admin", "s1", "viewer"),
        ("two@example.com", "s2", "admin"),
        ("two@example.com", "s3", "viewer"),
        ("user", "a|4", "viewer"),
        ("ceo@example.com", "s5", "viewer"),
    ]


def test_a_providers_admin_neither_changes_nor_replaces_the_local_one(sign_in):
    admin = User.objects.create_superuser("admin", password=PASSWORD)
    sign_in("ops")
    for change in (
        lambda: users.change_user(user=admin, role="viewer", actor="s1"),
        lambda: users.set_password(user=admin, password=PASSWORD, actor="s1"),
        lambda: users.delete_user(user=admin, actor="s1"),
        lambda: users.create_user(username="spare", role="admin", password=PASSWORD, actor="s1"),
    ):
        with pytest.raises(Forbidden):
            change()
    with pytest.raises(Conflict, match="only active admin"):
        users.change_user(user=admin, is_active=False, actor="admin")


def test_a_providers_user_has_no_password_and_stays_out_when_deactivated(sign_in):
    browser, user = sign_in("staff").client, User.objects.get()
    assert browser.get("/accounts/password/").status_code == 403
    with pytest.raises(Conflict, match="cannot have a password"):
        users.set_password(user=user, password=PASSWORD, actor="admin")
    guesses = [Client().post("/accounts/login/", {"username": "s1", "password": "!"}) for _ in range(5)]
    assert guesses[-1].status_code == 429
    assert sign_in("staff").client.get("/lab/").status_code == 200
    users.change_user(user=user, is_active=False, actor="admin")
    assert "is deactivated" in sign_in("ops").text
