"""The server as a proxy reaches it: plain HTTP from a private address, with or without forwarding headers."""

import pytest
from django.test import Client

from kaireon.proxy import FAILURES_FROM_ANYWHERE
from models_app.models import User
from tests.operations.visitors import Visitor
from tests.ready import ready_install
from tests.servers import PASSWORD, Http

PUBLIC = "https://bandits.example.com"


@pytest.fixture(scope="module")
def proxied(tmp_path_factory):
    with ready_install(tmp_path_factory.mktemp("proxied"), "", PUBLIC_URL=f"{PUBLIC}/") as install:
        yield install, install.serve("--no-worker").url


@pytest.mark.processes
@pytest.mark.always_sqlite
class TestARealServer:
    def test_check_deploy_is_clean(self, proxied):
        checked = proxied[0].run("check", "--deploy", "--fail-level", "WARNING")
        assert (checked.returncode, checked.stderr) == (0, "")

    @pytest.mark.parametrize(
        "headers", [{"Host": "kaireon:8000"}, {"Host": "bandits.example.com", "X-Forwarded-Proto": "http"}]
    )
    def test_a_login_works_with_secure_cookies_and_no_redirect(self, proxied, headers):
        visitor = Visitor({"Origin": PUBLIC, **headers})
        assert visitor.log_in(proxied[1]).headers["Location"] == "/"
        home = visitor.send(f"{proxied[1]}/")
        assert home.status == 200
        assert "max-age" in home.headers["Strict-Transport-Security"]
        assert [cookie["secure"] for cookie in visitor.cookies.values()] == [True, True]

    def test_pages_refuse_another_host_and_another_origin(self, proxied):
        assert Visitor({"Host": "other.example.com"}).send(f"{proxied[1]}/accounts/login/").status == 400
        assert Visitor({"Origin": "https://other.example.com"}).log_in(proxied[1]).status == 403

    def test_programs_may_use_any_internal_name(self, proxied):
        api = Http(proxied[1], proxied[0].key())
        api.create()
        for path in ("/healthz", "/metrics", "/api/v1/algorithm-models"):
            assert api.request("GET", path, None, {"Host": "kaireon.default.svc:8000"})[0] == 200

    def test_a_lookalike_header_does_not_change_the_address(self, proxied):
        headers = {"Origin": PUBLIC, "X-Forwarded-For": "8.8.8.8", "X_Forwarded_For": "9.9.9.9"}
        Visitor(headers).log_in(proxied[1], "wrong")
        assert "8.8.8.8" in proxied[0].run("axes_list_attempts").stdout


@pytest.fixture
def logs_in(db):
    User.objects.create_superuser("admin", password=PASSWORD)

    def attempt(forwarded_for, password=PASSWORD, peer="127.0.0.1"):
        form, headers = {"username": "admin", "password": password}, {"X-Forwarded-For": forwarded_for}
        return Client().post("/accounts/login/", form, headers=headers, REMOTE_ADDR=peer).status_code == 302

    return attempt


@pytest.mark.parametrize(
    ("forwarded_for", "peer"),
    [
        ("1.1.1.{n}, 8.8.8.8", "127.0.0.1"),
        ("8.8.8.8:5000{n}", "127.0.0.1"),
        ("1.1.1.{n},8.8.8.8,34.120.0.7", "35.191.0.1"),
        ("1.1.1.{n}", "8.8.8.8"),
        ("2606:4700::{n}", "::1"),
    ],
)
def test_five_wrong_passwords_lock_out_that_visitor_alone(logs_in, forwarded_for, peer):
    for n in range(5):
        logs_in(forwarded_for.format(n=n), "wrong", peer)
    assert not logs_in(forwarded_for.format(n=9), peer=peer)
    assert logs_in("9.9.9.9")


def test_a_new_address_for_each_guess_runs_out_and_spares_a_known_address(logs_in):
    assert logs_in("9.9.9.9")
    for n in range(FAILURES_FROM_ANYWHERE):
        logs_in(f"1.1.1.{n}", "wrong")
    assert not logs_in("1.1.1.200")
    assert logs_in("9.9.9.9")
