"""Each arm's pulls and rewards over decision time, from the finest periods that stay cheap to read."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np
from django.db.models import Exists

from models_app.core import clock
from models_app.core.arms import Floats
from models_app.core.inference.periods.decisions import arm_ids, locate
from models_app.core.inference.periods.summary import PeriodSum, PeriodSummary
from models_app.learning.period_queries import filled_periods, first_id_at
from models_app.learning.sealing import Seal
from models_app.models import AlgorithmModel, Level, Pruning

#: Bounds the work, as periods times arms.
_MOST_CELLS = 200_000
MOST_PERIODS = 1_000
#: For a chart of a few arms, any beyond this many are read only if they are shown.
_NAMED_AT_ONCE = 1_000
#: The newest periods are left out while more than this share of their decisions are still waiting.
_MOST_DUE = 0.1


class _Period(NamedTuple):
    opened: int
    end: int
    summary: PeriodSummary


@dataclass(frozen=True)
class Series:
    offer_id: str | None  # None stands for all the other arms
    pulls: list[int]
    rewards: list[float]


@dataclass(frozen=True)
class Timeseries:
    starts: list[datetime]
    ends: list[datetime]
    arms: list[Series]


def timeseries(
    model: AlgorithmModel,
    start: datetime | None = None,
    end: datetime | None = None,
    points: int = 200,
    max_arms: int | None = None,
) -> Timeseries:
    """Whole periods that overlap the range, joined into at most `points`. Resets erase no history."""
    rows = _periods(model, start, end, min(_MOST_CELLS // max(model.arms.count(), 1), MOST_PERIODS))
    while rows and not _is_settled(rows[-1].summary):
        rows.pop()
    offers = model.arms.values_list("id", "offer_id")
    names = dict(offers if max_arms is None else offers[:_NAMED_AT_ONCE])
    served = (arm_ids(row.summary.keys) for row in rows)
    ids = np.unique(np.concatenate([np.fromiter(names, np.int64), *served]))
    size = -(-len(rows) // points) or 1
    buckets = [rows[first : first + size] for first in range(0, len(rows), size)]
    table = np.zeros((2, len(ids), len(buckets)))
    for index, (_, _, summary) in enumerate(rows):
        indices, found = locate(ids, arm_ids(summary.keys))
        for row, count in enumerate((PeriodSum.PULLS, PeriodSum.REWARD)):
            table[row, :, index // size] += np.bincount(indices, summary.counts[count, found], len(ids))
    order = np.argsort(-table[0].sum(axis=1), kind="stable")
    shown, others = order[:max_arms], order[len(order[:max_arms]) :]
    names.update(offers.filter(id__in=set(ids[shown].tolist()) - names.keys()))
    columns: list[tuple[str | None, Floats]] = [(names.get(ids.item(arm)), table[:, arm]) for arm in shown]
    if len(others):
        columns.append((None, table[:, others].sum(axis=1)))
    return Timeseries(
        starts=[clock.to_datetime(bucket[0].opened) for bucket in buckets],
        ends=[clock.to_datetime(bucket[-1].end) for bucket in buckets],
        arms=[
            Series(name, pulls.astype(int).tolist(), rewards.tolist()) for name, (pulls, rewards) in columns
        ],
    )


def _is_settled(summary: PeriodSummary) -> bool:
    """Whether few of a period's decisions are still waiting.

    A success is a pull at once, and a miss only when its wait is over. Until then the rates are too high.
    """
    pulls, due = summary.counts[[PeriodSum.PULLS, PeriodSum.DUE]].sum(axis=1)
    return bool(due <= _MOST_DUE * (pulls + due))


def _whole_levels(model: AlgorithmModel, start: datetime | None) -> list[Level]:
    """The levels in which retention has deleted no period since `start`."""
    first = Level.HOUR.floor(clock.to_micros(start)) if start else 0
    pruning = Seal.of(model).pruning if model.pruned_before else Pruning()
    return [level for level in Level if pruning.thinned(level) <= max(first, 0)]


def _periods(model: AlgorithmModel, start: datetime | None, end: datetime | None, most: int) -> list[_Period]:
    levels = []
    for level in _whole_levels(model, start):
        periods = filled_periods(model, level)
        if start is not None:
            first = clock.to_micros(start)
            # A short period can hold decisions until the end of its hour.
            earliest = min(level.floor(first), Level.HOUR.floor(first))
            periods = periods.filter(first_id__gte=first_id_at(earliest), end__gt=first)
        if end is not None:
            last = clock.to_micros(end)
            periods = periods.filter(first_id__lt=first_id_at(last + 1), opened__lte=last)
        levels.append(periods)
    # One query finds the levels that have too many, reading no more than that many rows of each.
    too_many = {f"over_{level}": Exists(periods[most:]) for level, periods in enumerate(levels)}
    over = (
        AlgorithmModel.objects.filter(pk=model.pk).annotate(**too_many).values_list(*too_many).first() or ()
    )
    chosen = next((periods for periods, skip in zip(levels, over, strict=False) if not skip), levels[-1])
    return [
        _Period(each.opened or 0, each.end, PeriodSummary.from_bytes(each.summary))
        for each in chosen.defer("pairs")
    ]
