import pytest
from django.core.exceptions import ImproperlyConfigured

from kaireon import environment
from tests.servers import Install

WHOLE = {
    "ISSUER": "https://id.example.com/",
    "CLIENT_ID": "kaireon",
    "CLIENT_SECRET": "hush",
    "ADMIN_GROUPS": "Site admins, ops",
    "VIEWER_GROUPS": "staff",
}


@pytest.fixture
def read(monkeypatch):
    def read(public_url="https://kaireon.example.com", **changes):
        for name, value in (WHOLE | changes).items():
            monkeypatch.setenv(f"KAIREON_OIDC_{name}", value)
        return environment.provider(public_url)

    return read


def test_empty_variables_mean_no_provider(read):
    assert read(None, **dict.fromkeys(WHOLE, "")) is None


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"ISSUER": ""}, "needs KAIREON_OIDC_ISSUER."),
        (
            {"CLIENT_ID": "", "CLIENT_SECRET": " "},
            "needs KAIREON_OIDC_CLIENT_ID and KAIREON_OIDC_CLIENT_SECRET.",
        ),
        ({"public_url": None}, "needs KAIREON_PUBLIC_URL."),
        ({"ADMIN_GROUPS": ",", "VIEWER_GROUPS": ""}, "needs one of KAIREON_OIDC_ADMIN_GROUPS"),
        ({"EDITOR_GROUP": "growth"}, "KAIREON_OIDC_EDITOR_GROUP is unknown"),
        ({"ISSUER": "http://id.example.com"}, "KAIREON_OIDC_ISSUER must start with https://"),
        ({"ISSUER": "https://id.example.com/.well-known/openid-configuration"}, "the issuer alone"),
    ],
)
def test_a_half_set_provider_is_refused_by_name(read, changes, said):
    with pytest.raises(ImproperlyConfigured, match=said):
        read(**changes)


@pytest.mark.parametrize(
    ("claim", "claims", "role"),
    [
        ("", {"groups": ["staff", "Site admins"]}, "admin"),
        ("", {"groups": "staff"}, "viewer"),
        ("", {"groups": ["Ops", "devops", "admin", {"ops": 1}, None]}, None),
        ("", {"groups": {"ops": False}, "roles": ["ops"]}, None),
        ("realm_access.roles", {"realm_access": {"roles": ["ops"]}}, "admin"),
        (
            "https://example.com/groups",
            {"https://example.com/groups": ["staff"], "groups": ["ops"]},
            "viewer",
        ),
    ],
)
def test_the_highest_role_of_the_exact_groups_is_given(read, claim, claims, role):
    assert read(GROUPS_CLAIM=claim).role_for(claims) == role


@pytest.mark.processes
@pytest.mark.always_sqlite
def test_the_server_loads_no_library_for_single_sign_on(tmp_path):
    install = Install(tmp_path)
    script = (
        "import atexit, sys; from kaireon import cli; "
        "atexit.register(lambda: print({'authlib', 'joserfc'} & set(sys.modules))); "
        "cli.execute_from_command_line = lambda _: (__import__('kaireon.asgi'), __import__('kaireon.urls')); "
        "cli.main()"
    )
    install.program[1:] = ["-c", script]
    run = install.run("serve")
    assert (run.returncode, run.stdout) == (0, "set()\n"), run.stderr
