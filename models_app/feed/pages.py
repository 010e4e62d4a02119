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


class _Position(NamedTuple):
    """Where an event is in the feed: its entry, and its number in that entry, from 1."""

    entry: Entry
    number: int


def read_page(*, after: str | None, limit: int, model_key: str | None, scope: Scope) -> Page:
    newest = head.newest_entry()
    start = Cursor.parse(after) if after else Cursor(began=max(newest, losses.newest_pruned()))
    losses.check_same_history(start)
    through = head.final_through(start.entry_id, newest)
    # List the models after fixing `through`, or the entries of a model created in between would be skipped.
    model_ids = _models_followed(model_key, scope) if model_key or scope.patterns else None

    entries, are_all = next_entries(model_ids, start.through, through, limit)
    positions = list(_positions(entries, start, limit))
    found = list(_events_at(positions))
    pruned = losses.check_not_behind(start, model_ids)
    missing = [(position.entry, id_) for position, id_, event in found if id_ and not event]
    losses.check_not_pruned([(entry.model_id, id_) for entry, id_ in missing if entry.id > start.began])

    cursor, events = start, []
    for position, _, event in found:
        if event and position.entry.id > pruned.get(position.entry.model_id, 0):
            events.append(event)
            if not cursor.has_read(position.entry.model_id):
                cursor = cursor.having_read(position.entry.model_id)
    if found:
        cursor = _moved(cursor, found[-1][0])
    has_more = not are_all or bool(entries and cursor.through < entries[-1].id)
    # Move the cursor past other models' entries too, so that the next call does not scan them again.
    if not has_more and (last := last_entry(through)) and last.id > cursor.through:
        cursor = _moved(cursor, _Position(last, last.size))
    return Page(events, cursor.text, has_more)


def _models_followed(model_key: str | None, scope: Scope) -> set[int]:
    """The ids of the models that a reader follows. Deleted models are included, for their `delete` event."""
    deleted = RepairEvent.objects.filter(action=DELETE).values_list("model_id", "model_key")
    if model_key:
        model = get_model(model_key, scope)
        return {model.pk, *(id_ for id_, _ in deleted.filter(model_key=model.key))}
    live = models_within(scope).values_list("id", flat=True)
    return {*live, *(id_ for id_, key in deleted if scope.covers(key))}


def _positions(entries: list[Entry], start: Cursor, limit: int) -> Iterator[_Position]:
    for entry in entries:
        first = start.offset if entry.id == start.entry_id else 0
        for index in range(first, entry.size):
            if not limit:
                return
            limit -= 1
            yield _Position(entry, index + 1)


def _events_at(positions: list[_Position]) -> Iterator[tuple[_Position, str, Event | None]]:
    """Yields each position with its event's id and the event, which is None if its row was deleted."""
    packed = event_ids({position.entry for position in positions})
    ids = [packed.get(entry.id, "")[_HEX * (number - 1) : _HEX * number] for entry, number in positions]
    reader = EventReader(
        [(position.entry.kind, id_) for position, id_ in zip(positions, ids, strict=True) if id_]
    )
    offers = 0
    for position, id_ in zip(positions, ids, strict=True):
        event = reader.event(position.entry.kind, id_)
        yield position, id_, event
        offers += offers_in(event) if event else 0
        if offers >= MAX_OFFERS:
            return


def _moved(cursor: Cursor, position: _Position) -> Cursor:
    entry, number = position
    return cursor._replace(
        entry_id=entry.id,
        entry_writer=entry.writer,
        entry_model_id=entry.model_id,
        entry_at=entry.at,
        offset=number % entry.size,
    )
