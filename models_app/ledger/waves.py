"""Waves: the lists of customers that were assigned. Their outcomes come later, and all at once."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

from django.db.models import F, Q, QuerySet

from models_app.core import clock
from models_app.core.evidence.mailings import LONGEST_MAILING
from models_app.core.wording import counted, duration
from models_app.models import AlgorithmModel, AssignedList, Decision


class Wave(NamedTuple):
    """A model's waves are numbered from 1. The ids of a wave's decisions are from `first_id` to `end_id`."""

    model_id: int
    number: int
    name: str
    at: int
    first_id: str
    end_id: str

    def __str__(self) -> str:
        return f"{self.title}, from {duration((clock.now() - self.at) / clock.SECOND)} ago"

    @property
    def title(self) -> str:
        return f"wave {self.number}" + (f" ({self.name})" if self.name else "")

    def holds(self, decision_id: str) -> bool:
        """For a decision that has a customer."""
        return self.first_id <= decision_id < self.end_id

    def decisions(self) -> QuerySet[Decision]:
        made_then = Decision.objects.filter(model=self.model_id, id__gte=self.first_id, id__lt=self.end_id)
        return made_then.filter(customer_id__isnull=False).order_by()

    def left_out(self, decisions: int) -> str:
        """A note for a figure that leaves this wave out."""
        return f"This leaves out the {counted(decisions, 'decision')} of {self}, which has not been reported."


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


def begin_wave(model: AlgorithmModel, key: str, rows: int, name: str = "", *, at: int | None = None) -> int:
    """`at` is just before a run's first new decision. It continues the latest wave if that has its `key`."""
    latest, digest = model.assigned_lists.order_by("at").last(), _digest(key)
    if latest and latest.digest != digest and model.assigned_lists.filter(digest=digest).exists():
        digest = _digest(f"{key}{latest.pk}")  # the rest of an earlier list
    new = {"at": at or clock.now(), "rows": rows, "name": name}
    return model.assigned_lists.get_or_create(digest=digest, defaults=new)[0].pk


def extend_wave(list_id: int, customers: int) -> None:
    """Call it after each batch that made decisions."""
    AssignedList.objects.filter(pk=list_id).update(ended_at=clock.reserve(1), rows=F("rows") + customers)


def note_progress(model: AlgorithmModel, key: str, rows: int) -> None:
    """A list that has given nobody an offer is no wave, and nothing is kept of it."""
    model.assigned_lists.filter(digest=_digest(key)).update(rows_done=rows)


def read_progress(model: AlgorithmModel, key: str) -> int:
    return model.assigned_lists.filter(digest=_digest(key)).values_list("rows_done", flat=True).first() or 0


def read_waves(model: AlgorithmModel) -> list[Wave]:
    """Oldest first."""
    rows = list(model.assigned_lists.order_by("at").values_list("name", "at", "ended_at"))
    starts = [clock.to_micros(at) for _, at, _ in rows] + [clock.now() + clock.IN_FLIGHT]
    waves = []
    for index, (name, _, ended_at) in enumerate(rows):
        start, end = starts[index : index + 2]
        end = min(end, clock.to_micros(ended_at) if ended_at else start + LONGEST_MAILING * clock.SECOND)
        waves.append(Wave(model.pk, index + 1, name, start, clock.lowest_id(start), clock.lowest_id(end)))
    return waves


def unreported_waves(model: AlgorithmModel) -> Iterator[Wave]:
    """The waves with no reward, and no row that says "did nothing". Their failures mean nothing yet."""
    for wave in read_waves(model):
        told = Q(reward__gt=0) | Q(outcomes__name="", outcomes__reward__isnull=False)
        if not wave.decisions().filter(told).exists():
            yield wave
