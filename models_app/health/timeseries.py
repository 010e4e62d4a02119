"""Each arm's pulls, rewards and any metric over decision time, from the finest periods that stay cheap."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np
from django.db.models import Exists

from models_app.core import clock
from models_app.core.arms import Floats
from models_app.core.inference.periods.decisions import Keys, arm_ids, locate
from models_app.core.inference.periods.metrics import DECISIONS, TOTAL, Metrics
from models_app.core.inference.periods.summary import ByArm, PeriodSum, PeriodSummary
from models_app.core.metrics import REWARD, Metric
from models_app.errors import Invalid
from models_app.health.metrics import listed_metrics, measured_reward
from models_app.learning.period_queries import filled_periods, first_id_at
from models_app.learning.sealing import Seal
from models_app.models import AlgorithmModel, Level, Pruning

#: Bounds the work, as periods times arms.
_MOST_CELLS = 200_000
MOST_PERIODS = 1_000
#: A period's metrics are stored together, and take several times the room of its counts. So fewer periods
#: are read for a chart of one, though never too few to draw.
_METRIC_CELLS, _FEWEST_PERIODS = 4, 60
#: For a chart of a few arms, any beyond this many are read only if they are shown.
_NAMED_AT_ONCE = 1_000
#: The newest periods are left out while more than this share of their decisions are still waiting.
_MOST_DUE = 0.1


class _Period(NamedTuple):
    opened: int
    end: int
    summary: PeriodSummary
    measured: ByArm | None  # the totals of the metric that was asked for


class Charted(NamedTuple):
    metric: Metric
    among: int  # how many metrics the model has


@dataclass(frozen=True)
class Series:
    offer_id: str | None  # None stands for all the other arms
    pulls: list[int]
    rewards: list[float]
    decisions: list[int]  # those that have a value of the metric, if one was asked for
    totals: list[float]  # the sums of those values


@dataclass(frozen=True)
class Timeseries:
    starts: list[datetime]
    ends: list[datetime]
    arms: list[Series]


def find_metric(model: AlgorithmModel, name: str) -> Charted:
    """One of the model's metrics, the reward, or the rate of a known outcome that has yet to arrive."""
    config = model.settings
    whole = Metrics.from_bytes(
        filled_periods(model, Level.EVERYTHING).values_list("metrics", flat=True).first()
    )
    listed = [each.metric for each in (*listed_metrics(config, whole), measured_reward(config, whole))]
    unseen = (Metric.automatic(kind, each) for kind in ("rate", "amount") for each in config.rules().names)
    for metric in (*listed, *unseen):
        if metric.name.lower() == name.lower():
            return Charted(metric, len(listed))
    names = ", ".join(dict.fromkeys(metric.name for metric in listed))
    raise Invalid(f"{name!r} is no metric of this model. Use any of {names}.", field="metric")


def timeseries(
    model: AlgorithmModel,
    start: datetime | None = None,
    end: datetime | None = None,
    points: int = 200,
    max_arms: int | None = None,
    charted: Charted | None = None,
) -> Timeseries:
    """Whole periods that overlap the range, joined into at most `points`. Resets erase no history."""
    most = _MOST_CELLS // max(model.arms.count(), 1)
    if charted:
        most = min(most, max(most // (_METRIC_CELLS * charted.among), _FEWEST_PERIODS))
    rows = _periods(model, start, end, min(most, MOST_PERIODS), charted.metric if charted else None)
    while rows and not _is_settled(rows[-1].summary):
        rows.pop()
    offers = model.arms.values_list("id", "offer_id")
    names = dict(offers if max_arms is None else offers[:_NAMED_AT_ONCE])
    served = (arm_ids(row.summary.keys) for row in rows)
    ids = np.unique(np.concatenate([np.fromiter(names, np.int64), *served]))
    size = -(-len(rows) // points) or 1
    buckets = [rows[first : first + size] for first in range(0, len(rows), size)]
    table = np.zeros((4, len(ids), len(buckets)))
    for index, (_, _, summary, measured) in enumerate(rows):
        bucket = table[:, :, index // size]
        bucket[:2] += _by_arm(ids, ByArm(summary.keys, summary.counts), PeriodSum.PULLS, PeriodSum.REWARD)
        if measured:
            bucket[2:] += _by_arm(ids, measured, DECISIONS, TOTAL)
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
            Series(
                name,
                pulls.astype(int).tolist(),
                rewards.tolist(),
                sizes.astype(int).tolist(),
                totals.tolist(),
            )
            for name, (pulls, rewards, sizes, totals) in columns
        ],
    )


def _by_arm(ids: Keys, sums: ByArm, *rows: int) -> Floats:
    """These rows for the arms with these ids, each summed over the arm's epochs."""
    indices, found = locate(ids, arm_ids(sums.keys))
    return np.array([np.bincount(indices, sums.rows[row, found], len(ids)) for row in rows], dtype=float)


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


def _periods(
    model: AlgorithmModel, start: datetime | None, end: datetime | None, most: int, metric: Metric | None
) -> list[_Period]:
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
        _Period(opened, stop, PeriodSummary.from_bytes(summary), _totals(metric, *stored) if metric else None)
        for opened, stop, summary, *stored in chosen.values_list(
            "opened", "end", "summary", *(["metrics"] if metric else [])
        )
    ]


def _totals(metric: Metric, stored: bytes | memoryview | None) -> ByArm | None:
    """None for a period that was pruned before the metric was added."""
    key = metric.key if metric.sources else REWARD
    sums = Metrics.from_bytes(stored, only=key).sums_of(key)
    return sums.totals if sums else None
