"""Waves: the lists of customers that were assigned. Their outcomes come later, and all at once."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

from django.db import transaction
from django.db.models import QuerySet

from models_app.core import clock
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
        return self.first_id <= decision_id < self.end_id

    def decisions(self) -> QuerySet[Decision]:
        made_then = Decision.objects.filter(model=self.model_id, id__gte=self.first_id, id__lt=self.end_id)
        return made_then.filter(customer_id__isnull=False, browser_address=None, rank=None).order_by()

    def left_out(self, decisions: int) -> str:
        """A note for a figure that leaves this wave out."""
        return f"This leaves out the {counted(decisions, 'decision')} of {self}, which has not been reported."


@transaction.atomic
def begin_wave(model: AlgorithmModel, key: str, rows: int, name: str = "") -> int:
    """Call it just before the first decision. A second list with the same `key` is a replay."""
    digest, new = hashlib.sha256(key.encode()).hexdigest(), {"at": clock.now(), "rows": rows, "name": name}
    return AssignedList.objects.get_or_create(model=model, digest=digest, defaults=new)[0].pk


@transaction.atomic
def end_wave(list_id: int) -> None:
    """Call it after a run that made decisions. A wave that was cut short reaches until the next."""
    AssignedList.objects.filter(pk=list_id).update(ended_at=clock.reserve(1))


def read_waves(model: AlgorithmModel) -> list[Wave]:
    """Oldest first."""
    rows = list(model.assigned_lists.order_by("at").values_list("name", "at", "ended_at"))
    starts = [clock.to_micros(at) for _, at, _ in rows] + [clock.now() + clock.IN_FLIGHT]
    waves = []
    for index, (name, _, ended_at) in enumerate(rows):
        start, end = starts[index : index + 2]
        end = min(end, clock.to_micros(ended_at)) if ended_at else end
        waves.append(Wave(model.pk, index + 1, name, start, clock.lowest_id(start), clock.lowest_id(end)))
    return waves


def unreported_waves(model: AlgorithmModel) -> Iterator[Wave]:
    """The waves that have no outcome at all. Their decisions count as failures, and say nothing."""
    for wave in read_waves(model):
        if not wave.decisions().filter(outcomes__isnull=False).exists():
            yield wave
