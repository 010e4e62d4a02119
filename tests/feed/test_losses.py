"""A reader that has lost anything gets a 410, and a new one can always start."""

import pytest
from django.db import transaction

from models_app.core import clock
from models_app.feed import pages
from models_app.models import AlgorithmModel, FeedEntry
from tests.feed.readers import Reader, actions, ids, scored
from tests.retention.working import prune_only

EXPIRED, UNKNOWN = (410, "cursor_expired"), (410, "cursor_unknown")


@pytest.fixture(autouse=True)
def models(api):
    api.create(key="years")
    api.create(attributionSeconds=600, retentionSeconds=3600)


def old(api, count):
    with clock.shifted(-86_400):
        return scored(api, count)


@pytest.mark.parametrize("entries", [[3], [1, 1, 1]])
def test_a_reader_that_had_begun_on_a_model_has_lost_the_rest(api, entries):
    for count in entries:
        old(api, count)
    reader = Reader(api, limit=1)
    reader.page()
    prune_only()
    assert reader.refusal() == EXPIRED


def test_a_reader_has_lost_what_came_and_went_since_its_first_call(api):
    everything, other = Reader(api), Reader(api, modelKey="years")
    assert everything.rest() == other.rest() == []
    old(api, 2)
    prune_only()
    assert everything.refusal() == EXPIRED
    assert other.rest() == []


def test_a_reader_that_keeps_up_loses_nothing_even_when_all_is_pruned(api):
    reader = Reader(api)
    for _ in range(2):
        assert old(api, 2) == ids(reader.rest())
        prune_only()
        assert not FeedEntry.objects.exists()
        assert reader.rest() == []
    newcomer = Reader(api)
    assert newcomer.rest() == newcomer.rest() == []
    assert scored(api, 1) == ids(reader.rest()) == ids(newcomer.rest())


def test_a_first_pass_starts_each_model_where_it_finds_it(api):
    kept = scored(api, 3, "years")
    old(api, 2)
    kept += scored(api, 2)
    reader = Reader(api, limit=1)
    first = reader.page()
    prune_only()
    assert ids(first + reader.rest()) == kept


def test_a_first_pass_tells_thousands_of_models_apart(api):
    far = AlgorithmModel.objects.get(key="years").pk + 4096
    AlgorithmModel.objects.create(pk=far, key="far", config=api.get()["config"])
    api.post("arms", "far", offerId="a")
    kept = scored(api, 2, "years")
    with clock.shifted(-86_400):
        api.score("far")
    prune_only()
    assert not FeedEntry.objects.filter(model=far).exists()
    assert ids(Reader(api, limit=1).rest()) == kept


def test_pruning_in_the_middle_of_a_call_leaves_no_hole(api, monkeypatch):
    reader, read = Reader(api), pages.EventReader
    reader.rest()
    old(api, 2)
    monkeypatch.setattr(pages, "EventReader", lambda wanted: (prune_only(), read(wanted))[1])
    assert reader.refusal() == EXPIRED


def test_a_row_that_was_pruned_before_its_entry_leaves_no_hole(api, monkeypatch):
    monkeypatch.setattr("models_app.retention.feed.SIZE", 1)  # so that pruning does not look far ahead
    reader = Reader(api)
    reader.rest()
    young = scored(api, 1) + scored(api, 1)
    old(api, 1)  # by a clock that was set back
    prune_only()
    assert reader.refusal() == EXPIRED
    assert ids(Reader(api).rest()) == young


def test_a_cursor_from_after_a_backup_is_refused_once_it_is_restored(api):
    scored(api, 1)
    before, after = Reader(api), Reader(api)
    before.rest()
    with transaction.atomic():
        scored(api, 1)
        after.rest()
        transaction.set_rollback(True)
    assert after.refusal() == UNKNOWN
    since = scored(api, 1) + scored(api, 1)  # on SQLite, these take the lost entry's id
    assert after.refusal() == UNKNOWN
    assert ids(before.rest()) == since


def test_a_cursor_outlives_a_deleted_model_and_its_ids_are_not_reused(api):
    scored(api, 2)
    reader, filtered = Reader(api, limit=1), Reader(api, modelKey="m")
    reader.page(), filtered.rest()
    api.patch(status="archived")
    api.ok("DELETE", "algorithm-models/m")
    api.create()
    made = scored(api, 1)
    for events in (reader.rest(), filtered.rest()):
        assert (actions(events), ids(events[1:])) == (["delete"], made)
