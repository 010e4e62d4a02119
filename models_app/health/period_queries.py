"""Reading the ledger a period at a time, and reading periods back."""

from contextlib import suppress
from dataclasses import replace
from operator import itemgetter
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
from django.db.models import (
    BigIntegerField,
    BooleanField,
    Case,
    ExpressionWrapper,
    F,
    QuerySet,
    TextField,
    Value,
    When,
)
from django.db.models.functions import Cast, Replace

from models_app.core import clock
from models_app.core.accounting import PRUNED
from models_app.core.arms import Floats, Indices, Mask
from models_app.core.evidence.periods import Circumstances
from models_app.core.inference.periods.decisions import Keys, PeriodDecisions, arm_ids, arm_keys, locate
from models_app.core.inference.periods.weighted import differ_by_visitor
from models_app.errors import Invalid
from models_app.health.standings import ModelArms
from models_app.ledger.slots import Slot, arms_above
from models_app.models import AlgorithmModel, Decision, EligibleSet, Level, Outcome, Period
from models_app.models.counting import not_excluded
from models_app.models.packed_sets import set_members

# As plain numbers: converting each row's times and flags to objects would double the cost.
_COLUMNS: dict[str, Any] = {
    "time": Cast("decided_at", BigIntegerField()),
    "due_at": Cast("due_at", BigIntegerField()),
    "included": ExpressionWrapper(not_excluded(), BooleanField()),
    **{name: F(name) for name in ("arm_id", "epoch", "propensity", "epsilon", "reward", "retractions")},
    **{name: F(name) for name in ("paused", "impressed", "answered", "settled", "rank", "holdout")},
}
_CIRCUMSTANCES: dict[str, Any] = {
    "set": "eligible_set_id",
    "customer": "customer_id",
    "attributes": "attributes",
    # A slot's id, for the arms above it. Other decisions' ids are not needed, and would be slow to convert.
    "above": Case(When(rank__gt=0, then="id")),
}
#: Where each value is in a row. Remnants store rows, so a change to this takes a migration.
PLACE = {name: place for place, name in enumerate(["paid_at", *_CIRCUMSTANCES, *_COLUMNS])}
Row = list[Any]
_HISTORY = 14 * Level.DAY.span


class Slice(NamedTuple):
    decisions: PeriodDecisions | None  # None if there are none, or all were made while paused
    as_drawn: PeriodDecisions | None  # the same, with each slot's own eligible arms in place of its list's
    circumstances: Circumstances | None
    rest: tuple[UUID, int] | None  # the id and time of the first decision that did not fit
    size: int  # with the paused


def first_id_at(micros: int) -> UUID:
    return UUID(clock.lowest_id(micros))


def filled_periods(model: AlgorithmModel, level: int) -> QuerySet[Period]:
    """A level's periods that hold decisions, in order."""
    return Period.objects.filter(model=model, level=level, opened__isnull=False).order_by("first_id")


def live_decisions(model: AlgorithmModel) -> QuerySet[Decision]:
    return Decision.objects.filter(model=model).exclude(epoch=PRUNED).order_by("id")


def read_slice(arms: ModelArms, first: UUID, stop: UUID, limit: int) -> Slice:
    """Up to `limit` decisions from an id range."""
    span = live_decisions(arms.model).filter(id__gte=first, id__lt=stop)
    rows, rest = read_rows(arms.model, span, limit + 1), None
    if len(rows) > limit:
        rest_id, rest_at = span.values_list("id", "decided_at")[limit]
        rest = rest_id, clock.to_micros(rest_at)
    return slice_of(arms, rows[:limit], rest)


def read_rows(
    model: AlgorithmModel, span: QuerySet[Decision], limit: int | None = None, *, with_ids: bool = False
) -> list[Row]:
    """All that a period reads of each decision, in the order of `PLACE`. An id comes last, in hex."""
    ids = [Replace(Cast("id", TextField()), Value("-"), output_field=TextField())] if with_ids else []
    rows: list[Row] = [
        [0, *row] for row in span.values_list(*_CIRCUMSTANCES.values(), *_COLUMNS.values(), *ids)[:limit]
    ]
    time, reward, slot = PLACE["time"], PLACE["reward"], PLACE["above"]
    if paid := [row for row in rows if row[reward]]:
        paid_at = _paid_at(model, span.filter(id__lt=first_id_at(paid[-1][time] + 1)))
        for row in paid:
            row[PLACE["paid_at"]] = paid_at.get((row[time], row[reward]), 0)
    if slots := [row for row in rows if row[slot]]:
        above = arms_above(Slot(row[slot].hex, row[PLACE["rank"]], row[PLACE["arm_id"]]) for row in slots)
        for row in slots:
            row[slot] = above[row[slot].hex]
    return rows


def slice_of(arms: ModelArms, rows: list[Row], rest: tuple[UUID, int] | None) -> Slice:
    size, paused = len(rows), PLACE["paused"]
    rows = [row for row in rows if not row[paused]]
    if not rows:
        return Slice(None, None, None, rest, size)
    decisions = as_drawn = _decisions(arms, rows)
    paid_at, set_ids, customers, attributes, above, *_ = zip(*rows, strict=True)
    if any(each is not None for each in above):
        as_drawn = decisions.as_drawn([each or [] for each in above])
    if any(attributes) and (arms.model.settings.personalize_by or differ_by_visitor(as_drawn)):
        as_drawn = replace(as_drawn, personalized=True)
    circumstances = Circumstances(set_ids, customers, attributes, np.array(paid_at, dtype=float))
    return Slice(decisions, as_drawn, circumstances, rest, size)


def _paid_at(model: AlgorithmModel, decisions: QuerySet[Decision]) -> dict[tuple[float, float], int]:
    """When the first outcome that paid was received, by its decision's time and reward."""
    rules, paid_at = model.settings.rules(), dict[tuple[float, float], int]()
    outcomes = Outcome.objects.filter(decision__in=decisions.exclude(reward=0).values("id"))
    times = (Cast(name, BigIntegerField()) for name in ("received_at", "decision__decided_at"))
    rows = outcomes.values_list(*times, "decision__reward", "name", "reward", "conversion_value")
    for received_at, decided_at, total, name, reward, value in sorted(rows, key=itemgetter(0)):
        with suppress(Invalid):  # the model no longer knows that name
            if rules.read(name, reward, value).value:
                paid_at.setdefault((decided_at, total), received_at)
    return paid_at


def _decisions(arms: ModelArms, rows: list[Row]) -> PeriodDecisions:
    numbers = slice(PLACE["time"], len(PLACE))
    column = dict(zip(_COLUMNS, np.array([row[numbers] for row in rows], dtype=float).T, strict=True))
    included, impressed, answered, settled = (
        column[name] > 0 for name in ("included", "impressed", "answered", "settled")
    )
    served = arm_keys(column["arm_id"], column["epoch"])
    keys = np.union1d(arms.standing.keys, served)
    eligible, offered, choices = _eligibility(keys, [row[PLACE["set"]] for row in rows])
    return PeriodDecisions(
        keys=keys,
        eligible=eligible,
        time=column["time"],
        arm=np.searchsorted(keys, served),
        offered=offered,
        choices=choices[offered],
        propensity=column["propensity"],
        epsilon=np.nan_to_num(column["epsilon"]),
        reward=column["reward"],
        counted=included & settled,
        due=included & ~np.isnan(column["due_at"]),
        awaiting=included & ~settled & (impressed | (not arms.model.settings.require_impression)),
        responded=(column["reward"] != 0) | (answered & ~impressed),
        retracted=column["retractions"] > 0,
        slot=np.nan_to_num(column["rank"] - 1).astype(np.intp),
        holdout=None if np.isnan(column["holdout"]).all() else column["holdout"],
    )


def _eligibility(keys: Keys, set_ids: list[int | None]) -> tuple[Mask, Indices, Floats]:
    """A mask for each distinct set, each decision's set, and each set's size."""
    row_of = {set_id: row for row, set_id in enumerate(dict.fromkeys(set_ids))}
    ids, column = np.unique(arm_ids(keys), return_inverse=True)
    masks, sizes = np.ones((len(row_of), len(ids)), dtype=bool), np.full(len(row_of), float(len(ids)))
    sets = EligibleSet.objects.filter(id__in=[set_id for set_id in row_of if set_id is not None])
    for set_id, *stored in sets.values_list("id", "model", "listed", "packed").iterator(chunk_size=50):
        row, members = row_of[set_id], set_members(*stored)
        masks[row], sizes[row] = False, len(members)
        masks[row, locate(ids, members)[0]] = True
    return masks[:, column], np.array([row_of[set_id] for set_id in set_ids]), sizes


def recent_periods(model: AlgorithmModel, arm_count: int) -> list[Period]:
    """Periods that cover the model's last two weeks of traffic once, finer towards the present."""
    depth = min(max(30_000 // max(arm_count, 1), 3), 30)
    cover: list[Period] = []
    stop = None
    for level in map(Level, range(Level.DAY + 1)):
        periods = filled_periods(model, level).defer("pairs", "cells", "visitors", "sides")
        if stop is not None:
            periods = periods.filter(first_id__lt=first_id_at(stop))
        starts = list(periods.reverse().values_list("start", flat=True)[:depth])
        if not starts:
            break
        stop = starts[0] - _HISTORY if level == Level.DAY else Level(level + 1).floor(starts[-1])
        cover = [*periods.filter(first_id__gte=first_id_at(stop)), *cover]
    return [period for period in cover if period.end > cover[-1].start - _HISTORY]
