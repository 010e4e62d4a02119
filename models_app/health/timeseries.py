"""Each arm's pulls and rewards over decision time, from the finest periods that stay cheap to read."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
from django.db.models import Exists

from models_app.core import clock
from models_app.core.inference.periods.decisions import arm_ids, locate
from models_app.core.inference.periods.summary import PeriodSum, PeriodSummary
from models_app.health.period_queries import filled_periods, first_id_at
from models_app.models import AlgorithmModel
from models_app.models.health import Level

#: Bounds the work, as periods times arms.
_MOST_CELLS = 200_000
_MOST_PERIODS = 1_000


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
    offers = dict(model.arms.order_by("id").values_list("id", "offer_id"))
    ids, names = np.array(list(offers), dtype=np.int64), list(offers.values())
    rows = _periods(model, start, end, min(_MOST_CELLS // max(len(ids), 1), _MOST_PERIODS))
    size = -(-len(rows) // points) or 1
    buckets = [rows[first : first + size] for first in range(0, len(rows), size)]
    table = np.zeros((2, len(ids), len(buckets)))
    for index, (_, _, data) in enumerate(rows):
        summary = PeriodSummary.from_bytes(data)
        places, found = locate(ids, arm_ids(summary.keys))
        for row, count in enumerate((PeriodSum.PULLS, PeriodSum.REWARD)):
            table[row, :, index // size] += np.bincount(places, summary.counts[count, found], len(ids))
    order = np.argsort(-table[0].sum(axis=1), kind="stable")
    shown, others = order[:max_arms], order[len(order[:max_arms]) :]
    columns = [(names[arm], table[:, arm]) for arm in shown]
    if len(others):
        columns.append((None, table[:, others].sum(axis=1)))
    return Timeseries(
        starts=[clock.to_datetime(bucket[0][0]) for bucket in buckets],
        ends=[clock.to_datetime(bucket[-1][1]) for bucket in buckets],
        arms=[
            Series(name, pulls.astype(int).tolist(), rewards.tolist()) for name, (pulls, rewards) in columns
        ],
    )


def _periods(
    model: AlgorithmModel, start: datetime | None, end: datetime | None, most: int
) -> list[tuple[int, int, bytes]]:
    levels = []
    for level in Level:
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
    return list(chosen.values_list("opened", "end", "summary"))  # type: ignore[arg-type]
