"""Rolls periods up: each longer period is rebuilt as the sum of those one level down."""

from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from models_app.core import clock
from models_app.core.evidence.periods import CellsByMetric, PeriodCells
from models_app.core.inference.periods.metrics import Metrics
from models_app.core.inference.periods.pairs import Pairs
from models_app.core.inference.periods.sides import Sides
from models_app.core.inference.periods.summary import (
    PeriodSummary,
    pairs_from_bytes,
    pairs_to_bytes,
)
from models_app.core.period_sums import in_any_epoch
from models_app.db import sql
from models_app.learning.period_queries import first_id_at
from models_app.learning.sealing import Seal
from models_app.learning.standings import ModelArms
from models_app.models import Level, Period


class _Part(NamedTuple):
    """A child period as a plain row. A busy minute has thousands, and model instances would be slow."""

    opened: int | None
    end: int
    decisions: int
    summary: bytes
    pairs: bytes
    cells: bytes
    visitors: bytes | None
    sides: bytes | None
    metrics: bytes | None
    objective: bytes | None


_as_part = attrgetter(*_Part._fields)
_PARTS = """SELECT HEX(p.first_id), opened, "end", decisions, summary, pairs, cells, visitors, sides,
        metrics, objective
    FROM models_app_period p
    WHERE model_id = $bigint AND level = $bigint AND first_id >= $uuid AND first_id < $uuid"""


def parents_of(periods: list[Period]) -> list[Period]:
    """Blank, unsaved parents of these periods, which must all be of one model and level."""
    if not periods or periods[0].level == Level.EVERYTHING:
        return []
    model, above = periods[0].model, Level(periods[0].level + 1)
    starts = {above.floor(period.start) for period in periods}
    return [Period(model=model, level=above, start=start, first_id=first_id_at(start)) for start in starts]


def roll_up(arms: ModelArms, seal: Seal, stale: list[Period]) -> list[Period]:
    """Rebuilds these longer periods and all their ancestors, and returns them unsaved."""
    rebuilt: list[Period] = []
    below: list[Period] = []
    for level in Level:
        due = {each.first_id: each for each in (*parents_of(below), *stale) if each.level == level}
        below = [
            seal.rekeyed(period) if seal.holds(period) else _total(arms, period, _parts(period, below))
            for period in due.values()
        ]
        rebuilt += below
    return rebuilt


def _parts(period: Period, unsaved: Iterable[Period]) -> list[_Part]:
    """The period's children in order. Any that are among `unsaved` replace their stored rows."""
    first, stop = period.first_id.hex, clock.lowest_id(period.start + Level(period.level).span)
    stored = sql.select(_PARTS, period.model_id, int(period.level) - 1, first, stop)
    parts = {row[0]: row[1:] for row in stored}
    parts |= {each.first_id.hex: _as_part(each) for each in unsaved if first <= each.first_id.hex < stop}
    return [_Part._make(parts[id_]) for id_ in sorted(parts)]


def _total(arms: ModelArms, period: Period, parts: list[_Part]) -> Period:
    period.stale_since, period.decisions = None, sum(part.decisions for part in parts)
    if not (parts := [part for part in parts if part.opened is not None]):
        return period
    period.opened, period.end = parts[0].opened, parts[-1].end
    summaries = (PeriodSummary.from_bytes(part.summary) for part in parts)
    summary = PeriodSummary.total(summaries, arms.reset_before(period.end - 1))
    period.summary, (period.pulls, period.reward) = summary.to_bytes(), summary.totals
    period.cells, period.visitors = PeriodCells.total([PeriodCells(p.cells, p.visitors) for p in parts])
    if sides := [Sides.from_bytes(part.sides) for part in parts if part.sides]:
        period.sides = Sides.total(sides, max(each.since for each in sides)).to_bytes()
    # Retention ends by deleting the periods shorter than an hour. So up to the hour level, a period also
    # keeps the pairs from before a reset, which could not be worked out again.
    is_record, keys = period.level <= Level.HOUR, arms.standing.keys
    rivals = np.union1d(keys, summary.keys) if is_record else keys
    contenders = in_any_epoch(keys[arms.standing.contenders], rivals)
    pairs = Pairs.total((pairs_from_bytes(part.pairs) for part in parts), contenders, rivals)
    period.pairs = pairs_to_bytes(pairs)
    if metrics := [Metrics.from_bytes(part.metrics) for part in parts if part.metrics]:
        period.metrics = Metrics.total(metrics, contenders, rivals).to_bytes()
    period.objective = CellsByMetric.total([CellsByMetric.from_bytes(p.objective) for p in parts]).to_bytes()
    return period
