"""The loop of every sweep that works model by model.

A sweep visits a model after it has changed (`changes.py`), at a time that its last visit asked for, and
once a day. So a run with nothing to do costs the same few queries for any number of models. What a run does
not reach is queued, ahead of what it did. A run stores all this in one transaction at its end. If it is
killed, or two run at once, some models are visited twice, which does no harm.
"""

import math
from collections.abc import Callable, Iterable
from copy import deepcopy
from itertools import islice

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet

from models_app.catalog.changes import ROUND, read_changes
from models_app.catalog.turns import AGAIN, NEXT_RUN, Turn, Turns
from models_app.core import clock
from models_app.db import sql
from models_app.db.batches import in_batches
from models_app.models import AlgorithmModel, Bookmark, Lane, Visit

#: Another machine's clock may be this far ahead.
CLOCK_LEEWAY = 10 * clock.SECOND
_READ_TOGETHER = 50
_SHORTEST_RUN = 3  # seconds
_NEVER = 2**62

Prepare = Callable[[list[AlgorithmModel]], None]


def visit_models(
    sweep: str,
    visit: Callable[[AlgorithmModel, float], Turn],
    *,
    seconds: float,
    among: QuerySet[AlgorithmModel] | None = None,
    prepare: Prepare | None = None,
    forgiving: bool = False,
) -> int:
    """Shares this much time among the models that are due, and adds up what their visits did.

    A model that is not `among` those given needs no visit. `prepare` gets several models ahead of their
    visits, for work that is cheaper in bulk. Unless `forgiving`, a failure on one model is raised once the
    others have had their turns.
    """
    agenda = _Agenda(sweep)
    turns, models = Turns(sweep, agenda.lanes), _Models(agenda.lanes, among, prepare)

    def turn(model_id: int, deadline: float) -> Turn:
        model = models.get(model_id)
        return visit(model, deadline) if model else Turn()

    try:
        turns.take(turn, seconds)
    finally:
        # Also after a timeout, or the model that caused it would come first for ever.
        agenda.save(turns.taken)
    if not forgiving:
        turns.raise_any_failure()
    return turns.done


def within_a_period(seconds: float) -> float:
    """A run must end when the next is due, since it does not see the changes that come meanwhile."""
    return float(min(seconds, max(settings.SNAPSHOT_SECONDS, _SHORTEST_RUN)))


def earliest(times: Iterable[float | None], *, after: int) -> int | None:
    """The first of these times that was still to come when a visit began."""
    return min((math.ceil(at) for at in times if at is not None and at > after), default=None)


class _Agenda:
    """The models that one run should visit, longest waiting first."""

    def __init__(self, sweep: str) -> None:
        self._sweep = sweep
        self._started = now = clock.now()
        self._bookmark = Bookmark.objects.filter(sweep=sweep).first() or Bookmark(sweep=sweep)
        self._places = deepcopy(self._bookmark.places)
        self._visits = Visit.objects.filter(sweep=sweep)
        # After the clock is set back, the times that visits asked for mean nothing.
        queued = self._owed(_NEVER if self._bookmark.saved_at > now + CLOCK_LEEWAY else now)
        changes = list(read_changes(self._bookmark))
        if abs(now - self._bookmark.round_at) >= ROUND:
            self._bookmark.round_at = now
            everyone = sorted(AlgorithmModel.objects.values_list("id", "status"), key=_archived_last)
            changes = [(model_id, Lane.BACKGROUND) for model_id, _ in everyone] + changes
        self.lanes = _best_lanes(queued + changes)
        # Only these are settled by this run. Another worker may add more meanwhile.
        self._known: list[tuple[int, int]] = []
        for model_ids in in_batches(list(self.lanes)):
            self._known += self._visits.filter(model__in=model_ids).values_list("id", "model_id")

    def _owed(self, until: int) -> list[tuple[int, int]]:
        rows = self._visits.filter(due_at__lte=until).values_list("id", "model_id", "lane")
        return [row[1:] for row in sorted(rows)]

    def _unreached(self, visited: dict[int, int | None]) -> list[sql.Row]:
        """Visits for the models that had no turn, unless they are queued already and so keep their places."""
        left = {model_id: lane for model_id, lane in self.lanes.items() if model_id not in visited}
        # Read again, since another worker may have settled a visit without seeing the latest change.
        queued = _best_lanes(self._owed(self._started)) if left else {}
        return [(id_, self._sweep, int(lane), AGAIN) for id_, lane in left.items() if queued.get(id_) != lane]

    def save(self, visited: dict[int, int | None]) -> None:
        if not self.lanes and self._places == self._bookmark.places and self._places:
            return  # an idle run writes nothing
        again = []
        for model_id, at in visited.items():
            if at is not None:
                lane = self.lanes[model_id] if at <= NEXT_RUN else Lane.TIMED
                again.append((model_id, self._sweep, int(lane), at))
        self._bookmark.saved_at = max(self._started, clock.now())
        with transaction.atomic():
            # First, so that two workers take turns on this row and cannot deadlock on the others.
            Bookmark.objects.bulk_create(
                [self._bookmark],
                update_conflicts=True,
                unique_fields=["sweep"],
                update_fields=["places", "saved_at", "round_at"],
            )
            for ids in in_batches([id_ for id_, model_id in self._known if model_id in visited]):
                Visit.objects.filter(id__in=ids).delete()
            sql.insert(Visit, ("model_id", "sweep", "lane", "due_at"), [*self._unreached(visited), *again])


class _Models:
    """Reads the models a few at a time, as their turns come near."""

    def __init__(
        self, lanes: dict[int, Lane], among: QuerySet[AlgorithmModel] | None, prepare: Prepare | None
    ) -> None:
        self._lanes, self._prepare = lanes, prepare
        self._among = AlgorithmModel.objects.all() if among is None else among
        self._unread = {lane: iter([id_ for id_ in lanes if lanes[id_] == lane]) for lane in Lane}
        self._read: dict[int, AlgorithmModel | None] = {}

    def get(self, model_id: int) -> AlgorithmModel | None:
        if model_id not in self._read:
            ids = [model_id, *islice(self._unread[self._lanes[model_id]], _READ_TOGETHER)]
            found = self._among.in_bulk(ids)
            self._read |= dict.fromkeys(ids) | found
            if self._prepare:
                self._prepare(list(found.values()))
        return self._read[model_id]


def _best_lanes(reasons: Iterable[tuple[int, int]]) -> dict[int, Lane]:
    """Each model once, where it first came, in the most urgent of its lanes."""
    lanes: dict[int, int] = {}
    for model_id, lane in reasons:
        lanes[model_id] = min(lane, lanes.get(model_id, lane))
    return {model_id: Lane(lane) for model_id, lane in lanes.items()}


def _archived_last(model: tuple[int, str]) -> tuple[bool, int]:
    return model[1] == "archived", model[0]
