"""Which models have changed since a sweep last looked, at a cost that does not grow with the models.

Three tables tell: the feed has new decisions and outcomes, the refusals have the outcomes that were not
stored, and `note_change` records everything else. So score and respond do no work for the sweeps.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise
from typing import Any, NamedTuple

from django.db.models import Exists, OuterRef

from models_app.core import clock
from models_app.db import sql
from models_app.db.batches import delete_in_batches
from models_app.models import AlgorithmModel, Bookmark, Change, FeedEntry, Lane, RefusedOutcome

#: Each sweep visits every model this often, changed or not. That takes in what was changed behind its back.
ROUND = 86_400 * clock.SECOND
#: With more new rows than this, it is quicker to ask of each model whether it has any.
_MOST_ROWS = 5000
#: On PostgreSQL a lower id can commit after a higher one. This many absent ids are watched, for this long.
_MOST_AWAITED, _LONGEST_COMMIT = 500, 300 * clock.SECOND
#: Each table, with the SQL for a row's lane and for the sweep that wrote it.
_TABLES: dict[str, tuple[Any, str]] = {
    "feed": (FeedEntry, f"{Lane.LIVE:d}, ''"),
    "refusals": (RefusedOutcome, f"{Lane.LIVE:d}, ''"),
    "changes": (Change, "lane, sweep"),
}
_cause: ContextVar[tuple[str, Lane]] = ContextVar("cause", default=("", Lane.EDITED))


class Place(NamedTuple):
    """The highest id read from a table, and the lower ones that were absent, each with since when."""

    last: int
    awaited: list[list[int]]


def note_change(*model_ids: int, lane: Lane | None = None) -> None:
    """Has every sweep visit these models. Call it in the transaction that changes them."""
    sweep, usual = _cause.get()
    rows = [(model_id, int(usual if lane is None else lane), sweep) for model_id in model_ids]
    sql.insert(Change, ("model_id", "lane", "sweep"), rows)


@contextmanager
def caused_by(sweep: str, lane: Lane) -> Iterator[None]:
    """Changes noted inside keep the lane of the visit that made them, and do not call that sweep back."""
    token = _cause.set((sweep, lane))
    try:
        yield
    finally:
        _cause.reset(token)


def read_changes(bookmark: Bookmark) -> Iterator[tuple[int, int]]:
    """Gives each change's model and lane, and moves the bookmark in memory."""
    for name, (table, columns) in _TABLES.items():
        place = Place(*bookmark.places.get(name, (0, [])))
        select = f"SELECT id, model_id, {columns} FROM {table._meta.db_table} WHERE id"
        new = sql.select(f"{select} > $bigint ORDER BY id DESC LIMIT {_MOST_ROWS}", place.last)[::-1]
        late = (
            sql.select(f"{select} AMONG $bigint", [id_ for id_, _ in place.awaited]) if place.awaited else []
        )
        if len(new) == _MOST_ROWS:
            older = table.objects.filter(model=OuterRef("pk"), id__gt=place.last, id__lt=new[0][0])
            # On a sweep's first run, the older rows are history and no sign of life.
            lane = Lane.LIVE if table is not Change and name in bookmark.places else Lane.BACKGROUND
            changed = AlgorithmModel.objects.filter(Exists(older)).values_list("id", flat=True)
            yield from ((model_id, lane) for model_id in changed)
            place = place._replace(last=new[0][0] - 1)
        yield from ((model_id, lane) for _, model_id, lane, by in [*late, *new] if by != bookmark.sweep)
        bookmark.places[name] = list(_moved(place, [row[0] for row in new], {row[0] for row in late}))


def _moved(place: Place, new: list[int], late: set[int]) -> Place:
    now = clock.now()
    awaited = [[id_, at] for id_, at in place.awaited if id_ not in late and abs(now - at) < _LONGEST_COMMIT]
    for below, above in pairwise([place.last, *new]):
        awaited += ([id_, now] for id_ in range(max(below + 1, above - _MOST_AWAITED), above))
    return Place(new[-1] if new else place.last, awaited[-_MOST_AWAITED:])


def forget_read_changes() -> None:
    """Deletes those that every sweep has read. One whose round is due will visit every model anyway."""
    bookmarks = Bookmark.objects.filter(round_at__gt=clock.now() - ROUND)
    places = [Place(*bookmark.places["changes"]) for bookmark in bookmarks]
    unread = [place.awaited[0][0] if place.awaited else place.last + 1 for place in places]
    delete_in_batches(Change.objects.filter(id__lt=min(unread, default=0)))
