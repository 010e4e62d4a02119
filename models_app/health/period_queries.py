"""Reading the ledger a period at a time, and reading periods back."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
from django.db.models import QuerySet

from models_app.core import clock
from models_app.core.accounting import PRUNED
from models_app.core.arms import Floats, Indices, Mask
from models_app.core.evidence.periods import Circumstances
from models_app.core.inference.periods.decisions import Keys, PeriodDecisions, arm_ids, arm_keys, locate
from models_app.core.inference.periods.weighted import differ_by_visitor
from models_app.db import sql
from models_app.errors import Invalid
from models_app.health.standings import ModelArms
from models_app.ledger.slots import Slot, arms_above
from models_app.models import AlgorithmModel, Decision, Level, Period
from models_app.models.counting import NOT_EXCLUDED_SQL
from models_app.models.packed_sets import set_members

_CIRCUMSTANCES = {
    "paid_at": "0",  # filled in from its outcomes
    "set": "eligible_set_id",
    "customer": "customer_id",
    "attributes": "CAST(attributes AS text)",
    "above": "NULL",  # for a slot, filled in with the arms above it
}
_NUMBERS = {
    "time": "decided_at",
    "due_at": "due_at",
    "included": f"({NOT_EXCLUDED_SQL})",
    **{name: name for name in ("arm_id", "epoch", "propensity", "epsilon", "reward", "retractions")},
    **{name: name for name in ("paused", "impressed", "answered", "settled", "rank", "holdout")},
}
_COLUMNS = _CIRCUMSTANCES | _NUMBERS | {"id": "HEX(d.id)"}
#: Where each value is in a row. Remnants store rows, so a change to this takes a migration.
PLACE = {name: place for place, name in enumerate(_COLUMNS)}
Row = list[Any]

# These run for every period, and the ORM would cost more than the database does.
_IN_RANGE = f"""FROM models_app_decision d
    WHERE d.model_id = $bigint AND d.id >= $uuid AND d.id < $uuid AND d.epoch <> {PRUNED} ORDER BY d.id"""
_ROWS = f"SELECT {', '.join(_COLUMNS.values())} {_IN_RANGE} LIMIT $bigint"
_COUNT = f"""SELECT (SELECT COUNT(*) FROM (SELECT 1 {_IN_RANGE} LIMIT $bigint) counted)
    FROM models_app_algorithmmodel WHERE id = $bigint AND COALESCE(pruned_before, 0) <= $bigint"""
# The range keeps PostgreSQL on the index while the table has no statistics.
_OUTCOMES = """SELECT received_at, HEX(o.decision_id), name, reward, conversion_value
    FROM models_app_outcome o WHERE decision_id AMONG $uuid AND decision_id BETWEEN $uuid AND $uuid
    ORDER BY received_at"""
_SETS = (
    "SELECT id, model_id, CAST(arm_ids AS text), packed FROM models_app_eligibleset WHERE id AMONG $bigint"
)
_SETS_A_READ = 100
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


def has_exactly(model: AlgorithmModel, first: UUID, stop: UUID, count: int) -> bool:
    """Whether an id range has this many decisions. False once pruning has reached it."""
    found = sql.select(
        _COUNT, model.pk, first.hex, stop.hex, count + 1, model.pk, clock.instant_of(first.hex)
    )
    return bool(found) and found[0][0] == count


def read_slice(arms: ModelArms, first: UUID, stop: UUID, limit: int) -> Slice:
    """Up to `limit` decisions from an id range."""
    return slice_of(arms, read_rows(arms.model, first, stop, limit + 1), limit)


def read_rows(model: AlgorithmModel, first: UUID, stop: UUID, limit: int = 2**31) -> list[Row]:
    """All that a period reads of each decision in an id range, in the order of `PLACE`."""
    rows = list(map(list, sql.select(_ROWS, model.pk, first.hex, stop.hex, limit)))
    id_, reward, rank, attributes = (PLACE[name] for name in ("id", "reward", "rank", "attributes"))
    if described := [row for row in rows if row[attributes]]:
        values = json.loads(f"[{','.join(row[attributes] for row in described)}]")
        for row, value in zip(described, values, strict=True):
            row[attributes] = value
    if paid := [row for row in rows if row[reward]]:
        paid_at = _paid_at(model, [row[id_] for row in paid])
        for row in paid:
            row[PLACE["paid_at"]] = paid_at.get(row[id_], 0)
    if slots := [row for row in rows if row[rank]]:
        above = arms_above(Slot(row[id_], row[rank], row[PLACE["arm_id"]]) for row in slots)
        for row in slots:
            row[PLACE["above"]] = above[row[id_]]
    return rows


def slice_of(arms: ModelArms, rows: list[Row], limit: int) -> Slice:
    """Of the first `limit` rows."""
    rest = (UUID(rows[limit][PLACE["id"]]), rows[limit][PLACE["time"]]) if len(rows) > limit else None
    size, paused = min(len(rows), limit), PLACE["paused"]
    rows = [row for row in rows[:limit] if not row[paused]]
    if not rows:
        return Slice(None, None, None, rest, size)
    paid_at, set_ids, customers, attributes, above, *numbers, _ = zip(*rows, strict=True)
    decisions = as_drawn = _decisions(arms, set_ids, dict(zip(_NUMBERS, map(_floats, numbers), strict=True)))
    if above.count(None) < len(above):
        as_drawn = decisions.as_drawn([each or [] for each in above])
    if any(attributes) and (arms.model.settings.personalize_by or differ_by_visitor(as_drawn)):
        as_drawn = replace(as_drawn, personalized=True)
    return Slice(
        decisions, as_drawn, Circumstances(set_ids, customers, attributes, _floats(paid_at)), rest, size
    )


def _floats(values: Sequence[float | None]) -> Floats:
    """None is NaN. Most columns have one value throughout, and then only that is converted."""
    if values[0] == values[-1] and values.count(values[0]) == len(values):
        return np.array(values[:1], dtype=float).repeat(len(values))
    return np.array(values, dtype=float)


def _paid_at(model: AlgorithmModel, ids: list[str]) -> dict[str, int]:
    """When each decision's first outcome that paid was received. The ids are in order."""
    rules, paid_at = model.settings.rules(), dict[str, int]()
    for received_at, id_, name, reward, value in sql.select(_OUTCOMES, ids, ids[0], ids[-1]):
        with suppress(Invalid):  # the model no longer knows that name
            if rules.read(name, reward, value).value:
                paid_at.setdefault(id_, received_at)
    return paid_at


def _decisions(arms: ModelArms, set_ids: Sequence[int | None], column: dict[str, Floats]) -> PeriodDecisions:
    included, impressed, answered, settled = (
        column[name] > 0 for name in ("included", "impressed", "answered", "settled")
    )
    served = arm_keys(column["arm_id"], column["epoch"])
    keys = np.union1d(arms.standing.keys, served)
    eligible, offered, choices = _eligibility(keys, set_ids)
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


def _eligibility(keys: Keys, set_ids: Sequence[int | None]) -> tuple[Mask, Indices, Floats]:
    """A mask for each distinct set, each decision's set, and each set's size."""
    row_of = {set_id: row for row, set_id in enumerate(dict.fromkeys(set_ids))}
    ids, column = np.unique(arm_ids(keys), return_inverse=True)
    masks, sizes = np.ones((len(row_of), len(ids)), dtype=bool), np.full(len(row_of), float(len(ids)))
    named = [set_id for set_id in row_of if set_id is not None]
    for start in range(0, len(named), _SETS_A_READ):
        for set_id, model_id, listed, packed in sql.select(_SETS, named[start : start + _SETS_A_READ]):
            row, members = row_of[set_id], set_members(model_id, json.loads(listed), packed)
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
