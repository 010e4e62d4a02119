"""One page of the feed."""

from collections.abc import Iterator
from typing import NamedTuple

from models_app.catalog.model_queries import get_model, models_within
from models_app.catalog.repair_events import DELETE
from models_app.core.scope import Scope
from models_app.feed import head, losses
from models_app.feed.cursor import Cursor
from models_app.feed.entries import ID_BYTES, Entry, event_ids, last_entry, next_entries
from models_app.feed.events import Event, EventReader, offers_in
from models_app.models import RepairEvent

#: A page ends early once its events name this many offers, as a model with thousands of arms would.
MAX_OFFERS = 200_000
_HEX = 2 * ID_BYTES


class Page(NamedTuple):
    events: list[Event]
    cursor: str
    has_more: bool


class _Place(NamedTuple):
    """An event's entry, and how many of that entry's events have been passed with it."""

    entry: Entry
    passed: int


def read_page(*, after: str | None, limit: int, model_key: str | None, scope: Scope) -> Page:
    newest = head.newest_entry()
    start = Cursor.parse(after) if after else Cursor(began=max(newest, losses.newest_pruned()))
    losses.check_same_history(start)
    through = head.final_through(start.entry_id, newest)
    # Only now, so that no entry up to `through` is of a model that was made since.
    model_ids = _models_followed(model_key, scope) if model_key or scope.patterns else None

    entries, are_all = next_entries(model_ids, start.through, through, limit)
    places = list(_places(entries, start, limit))
    found = list(_events_at(places))
    pruned = losses.check_not_behind(start, model_ids)
    missing = [(place.entry, id_) for place, id_, event in found if id_ and not event]
    losses.check_not_pruned([(entry.model_id, id_) for entry, id_ in missing if entry.id > start.began])

    cursor, events = start, []
    for place, _, event in found:
        if event and place.entry.id > pruned.get(place.entry.model_id, 0):
            events.append(event)
            if not cursor.has_read(place.entry.model_id):
                cursor = cursor.having_read(place.entry.model_id)
    if found:
        cursor = _moved(cursor, found[-1][0])
    has_more = not are_all or bool(entries and cursor.through < entries[-1].id)
    # Past other models' entries, so that they are not looked through again.
    if not has_more and (last := last_entry(through)) and last.id > cursor.through:
        cursor = _moved(cursor, _Place(last, last.size))
    return Page(events, cursor.text, has_more)


def _models_followed(model_key: str | None, scope: Scope) -> set[int]:
    """With the deleted models that had such a key, of which only the event that says so is left."""
    deleted = RepairEvent.objects.filter(action=DELETE).values_list("model_id", "model_key")
    if model_key:
        model = get_model(model_key, scope)
        return {model.pk, *(id_ for id_, _ in deleted.filter(model_key=model.key))}
    live = models_within(scope).values_list("id", flat=True)
    return {*live, *(id_ for id_, key in deleted if scope.covers(key))}


def _places(entries: list[Entry], start: Cursor, limit: int) -> Iterator[_Place]:
    for entry in entries:
        first = start.offset if entry.id == start.entry_id else 0
        for index in range(first, entry.size):
            if not limit:
                return
            limit -= 1
            yield _Place(entry, index + 1)


def _events_at(places: list[_Place]) -> Iterator[tuple[_Place, str, Event | None]]:
    """With their ids. None is a row that has gone: with an undone list, with its model, or to retention."""
    packed = event_ids({place.entry for place in places})
    ids = [packed.get(entry.id, "")[_HEX * (passed - 1) : _HEX * passed] for entry, passed in places]
    reader = EventReader([(place.entry.kind, id_) for place, id_ in zip(places, ids, strict=True) if id_])
    offers = 0
    for place, id_ in zip(places, ids, strict=True):
        event = reader.event(place.entry.kind, id_)
        yield place, id_, event
        offers += offers_in(event) if event else 0
        if offers >= MAX_OFFERS:
            return


def _moved(cursor: Cursor, place: _Place) -> Cursor:
    entry, passed = place
    return cursor._replace(
        entry_id=entry.id, entry_model_id=entry.model_id, entry_at=entry.at, offset=passed % entry.size
    )
