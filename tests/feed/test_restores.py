"""A cursor from after a backup is refused for good once that backup is restored."""

import struct
import zlib
from base64 import urlsafe_b64encode
from contextlib import contextmanager
from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection, transaction

from models_app.core import clock
from models_app.feed.head import newest_entry
from models_app.models import FeedEntry, FeedWriter
from tests.feed.readers import Reader, ids, scored
from tests.retention.working import prune_only

UNKNOWN = (410, "cursor_unknown")


@pytest.fixture(autouse=True)
def models(transactional_db, api):
    api.create(key="years")
    api.create(attributionSeconds=600, retentionSeconds=3600)
    scored(api, 1, "years")


@contextmanager
def lost_in_a_restore():
    """What the block stores is lost, its ids are used again, and the service connects anew."""
    with transaction.atomic():
        yield
        transaction.set_rollback(True)
    if connection.vendor == "postgresql":
        connection.cursor().execute("SELECT setval('models_app_feedentry_id_seq', %s)", [newest_entry()])
    connection.close()


def prune(api):
    with clock.shifted(86_400):
        prune_only()


def delete(api):
    api.patch(status="archived")
    api.ok("DELETE", "algorithm-models/m")


@pytest.mark.parametrize("remove", [prune, delete])
@pytest.mark.parametrize("query", [{}, {"modelKey": "years"}])
def test_the_refusal_outlasts_the_entries_that_took_the_lost_ids(api, remove, query):
    reader = Reader(api, **query)
    with lost_in_a_restore():
        scored(api, 1), scored(api, 1)
        reader.rest()
    scored(api, 1, "years"), scored(api, 1), scored(api, 1)
    assert reader.refusal() == UNKNOWN
    remove(api)
    assert reader.refusal() == UNKNOWN


@pytest.mark.parametrize("remove", [prune, delete])
def test_a_cursor_from_before_the_backup_goes_on_when_its_entry_is_gone(api, remove):
    reader = Reader(api, modelKey="years")
    scored(api, 1)
    reader.rest()
    with lost_in_a_restore():
        scored(api, 1)
    since = scored(api, 1, "years")
    scored(api, 1)
    remove(api)
    assert ids(reader.rest()) == since


@pytest.mark.parametrize("remove", [prune, delete])
def test_the_upgrade_keeps_a_cursor_whose_entry_was_already_gone(api, remove):
    scored(api, 1)
    entry = FeedEntry.objects.latest("id")
    released = struct.pack(">5q", entry.pk, entry.pk, entry.model_id, clock.to_micros(entry.at), 0)
    reader = Reader(api, modelKey="years")
    reader.cursor = urlsafe_b64encode(zlib.compress(released)).decode()
    remove(api)
    FeedWriter.objects.all().delete()
    migration = import_module("models_app.migrations.0029_feed_writers")
    migration.remember_deleted_entries(apps, SimpleNamespace(connection=connection))
    assert scored(api, 1, "years") == ids(reader.rest())
