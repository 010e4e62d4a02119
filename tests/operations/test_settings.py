import pytest
from django.core.exceptions import ImproperlyConfigured
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from kaireon import environment, paths
from models_app.catalog.model_queries import get_model
from models_app.core import clock
from models_app.db.setup import migrate
from models_app.errors import Conflict
from models_app.ledger.search import find_decisions


@pytest.mark.parametrize(
    ("given", "origin"),
    [
        ("https://Bandits.Example.com:443/", "https://bandits.example.com"),
        ("https://example.com:8443", "https://example.com:8443"),
        (" http://[::1]:80 ", "http://[::1]"),
        ("", None),
    ],
)
def test_the_public_url_is_written_as_browsers_write_an_origin(monkeypatch, given, origin):
    monkeypatch.setenv("URL", given)
    assert environment.origin("URL") == origin


@pytest.mark.parametrize(
    "given",
    ["example.com", "https://", "https://example.com/kaireon", "https://a:secret@example.com", "https://a:b"],
)
def test_a_bad_public_url_is_refused_by_name(monkeypatch, given):
    monkeypatch.setenv("KAIREON_PUBLIC_URL", given)
    with pytest.raises(ImproperlyConfigured, match=r"^KAIREON_PUBLIC_URL must") as refusal:
        environment.origin("KAIREON_PUBLIC_URL")
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("url", ["mysql://db/k", "postgres://db", "postgres://k:se/cret@db/k", "sqlite://"])
def test_a_bad_database_url_is_refused_without_its_password(tmp_path, url):
    with pytest.raises(ImproperlyConfigured, match=r"^KAIREON_DATABASE_URL must") as refusal:
        environment.database(
            environment.checked_url(url, "KAIREON_DATABASE_URL", ("postgres", "sqlite")), tmp_path
        )
    assert "cret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("host", "meant"), [("%2Frun%2FPostgres", "/run/Postgres"), ("db:5433", "db"), ("", "")]
)
def test_a_database_urls_host_is_read_as_libpq_reads_it(tmp_path, host, meant):
    url = environment.checked_url(f"postgres://k@{host}/k", "KAIREON_DATABASE_URL", environment.POSTGRES)
    assert environment.database(url, tmp_path)["HOST"] == meant


def test_the_secret_is_made_once(tmp_path):
    secret = paths.prepare(tmp_path / "data")
    assert len(secret) >= 50
    assert paths.prepare(tmp_path / "data") == secret != paths.prepare(tmp_path / "other")


def test_a_database_that_a_newer_version_upgraded_is_refused(db):
    MigrationRecorder(connection).record_applied("models_app", "9999_later")
    with pytest.raises(Conflict, match="newer"):
        migrate()


def test_the_start_of_a_ledger_range_is_read_without_sorting_the_range(api):
    api.create()
    for _ in range(5):
        api.score_many(1000)
    span = find_decisions(get_model("m"), start=clock.to_datetime(0), end=clock.utcnow())
    plan = span.order_by("id").values("reward")[:501].explain().lower()
    assert "sort" not in plan
    assert "temp b-tree" not in plan
