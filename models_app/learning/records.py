"""Reads what a fit learns from: a bounded number of periods' cells, and never the ledger itself."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
from django.db.models import QuerySet
from msgspec.structs import replace

from models_app.core import clock
from models_app.core.arm_rows import arm_stats
from models_app.core.arms import ArmStats
from models_app.core.evidence.cells import Cells
from models_app.core.evidence.periods import CellsByMetric, PeriodCells, names_in, newest_visitors
from models_app.core.evidence.scale import Scale
from models_app.core.evidence.trials import Records, Teacher, arms_of
from models_app.core.inference.periods.decisions import Keys, arm_ids, arm_keys
from models_app.core.metrics import Metric
from models_app.db.batches import in_batches
from models_app.learning.period_queries import filled_periods, first_id_at
from models_app.learning.standings import ModelArms
from models_app.models import Level, Period

_FINEST_PERIODS, _FEWEST_FINEST, _FINEST_CELLS, _LONGER_PERIODS = 400, 40, 100_000, 24
#: Attributes are learned from the newest cells only. These limit the cells, and cells times attributes.
_MOST_VISITORS, _MOST_VALUES = 150_000, 1_500_000
_NEWEST_LISTS = 1000
#: This many of the most-served retired offers go on teaching what features are worth.
_MOST_TEACHERS = 2000
#: A measure's scale ends this far above its largest value, since a rate of 1 has no log-odds.
_HEADROOM = 1.02
#: An arm's own spread of a measure weighs as much as the model's once it has this many values above 0.
_VALUES_FOR_A_SPREAD = 50


def read_records(arms: ModelArms, *, every_attribute: bool = False) -> Records:
    config, cover = arms.model.settings, _cover(arms)
    personalized, visitors = tuple(config.learned_attributes), None
    if personalized or every_attribute:
        periods = (PeriodCells(*row) for row in _newest_first(cover, "cells", "visitors"))
        visitors = _visitors(periods, personalized, every_attribute)
    opening = [
        replace(
            row,
            pulls=row.opening_pulls,
            total_reward=row.opening_reward,
            total_squares=row.opening_squares or 0,
        )
        for row in arms.rows
    ]
    cells = Cells.joined([Cells.from_bytes(data) for (data,) in _newest_first(cover, "cells")][::-1])
    records = Records(
        keys=arms.standing.keys,
        cells=cells,
        opening=arm_stats(opening),
        visitors=visitors,
        personalized=personalized,
        continuous=config.continuous,
        cap=config.reward_cap,
        silence_counts=config.reward_wait_seconds is not None,
        lists=_list_times(arms),
        now=clock.now() / clock.SECOND,
        active=arms.standing.active,
    )
    return _with_features(records, arms, with_balances=True)


def read_metric_records(arms: ModelArms, metric: Metric) -> Records:
    """For a metric in the objective. Opening balances and priors are the reward's, and take no part."""
    stored = (
        CellsByMetric.from_bytes(data).get(metric.key) for (data,) in _newest_first(_cover(arms), "objective")
    )
    periods, config = [each for each in stored if each and each.plain], arms.model.settings
    personalized = tuple(config.learned_attributes)
    cells = Cells.joined([Cells.from_bytes(each.plain) for each in reversed(periods)])
    records = Records(
        keys=arms.standing.keys,
        cells=cells,
        opening=ArmStats(*np.zeros((2, len(arms.rows)))),
        visitors=_visitors(periods, personalized, False) if personalized else None,
        personalized=personalized,
        continuous=metric.kind != "rate",
        cap="auto" if metric.kind == "amount" and config.reward_cap is not None else None,
        silence_counts=metric.covers_every_decision,
        lists=_list_times(arms),
    )
    records = _with_features(records, arms, with_balances=False)
    if metric.kind == "measure":
        return dataclasses.replace(records, scale=measure_scale(cells, records.numbered))
    return records


def _with_features(records: Records, arms: ModelArms, *, with_balances: bool) -> Records:
    """Adds the arms' features, and the older retired arms that have the most to teach about them."""
    features = [row.features for row in arms.rows]
    if not any(features):
        return records
    teachers = dict(_teachers(records, arms, with_balances)) if arms.older.arms else {}
    return dataclasses.replace(records, features=features, teachers=teachers)


def _teachers(records: Records, arms: ModelArms, with_balances: bool) -> Iterator[tuple[int, Teacher]]:
    cells, older = records.cells if records.visitors is None else records.visitors, arms.older.of(arms.model)
    keys, arm = np.unique(cells.arm.astype(np.int64), return_inverse=True)
    is_older = ~np.isin(keys, records.keys)
    pulls = Counter(
        dict(zip(arm_ids(keys[is_older]).tolist(), np.bincount(arm, cells.pulls)[is_older], strict=True))
    )
    if with_balances:
        largest = older.filter(opening_pulls__gt=0).order_by("-opening_pulls")[:_MOST_TEACHERS]
        pulls.update(dict(largest.values_list("id", "opening_pulls")))
    columns = ("id", "epoch", "features", "opening_pulls", "opening_reward", "opening_squares")
    for ids in in_batches([id_ for id_, _ in pulls.most_common(_MOST_TEACHERS)]):
        for id_, epoch, features, *balance in older.filter(id__in=ids).values_list(*columns):
            opening = ((each or 0) * with_balances for each in balance)
            yield int(arm_keys(id_, epoch)), Teacher(features, *opening)


def measure_scale(cells: Cells, keys: Keys) -> Scale | None:
    """Takes a measure as a share of its largest value. None if any value is negative, or none is positive.

    The scale for rewards suits amounts that are mostly 0. It would miss that arms draw together near the top
    of a score's range, and would let one costly arm's spread blur what is known of the cheap ones.
    """
    cells, arm = arms_of(cells[cells.teaching], keys)
    pulls, amount = cells.pulls, cells.amount
    if not amount.any() or amount.min() < 0:
        return None
    span = _HEADROOM * amount.max(keepdims=True)
    share = amount / span
    count, total, squares, nonzero = (
        np.bincount(arm, pulls * values, len(keys)) for values in (1, share, share**2, share > 0)
    )
    # Each noise is a variance, as a multiple of a Bernoulli variable's at the same rate.
    usual = total.sum() / count.sum()
    pooled = ((squares.sum() - total.sum() * usual) / (usual * (1 - usual)) + 1) / (count.sum() + 1)
    rate = (total + usual) / (count + 1)
    own = (squares - total**2 / np.maximum(count, 1)) / np.maximum(count - 1, 1) / (rate * (1 - rate))
    trust = nonzero / (nonzero + _VALUES_FOR_A_SPREAD)
    return Scale(0 * span, span, 1 / (trust * np.maximum(own, 0) + (1 - trust) * pooled))


def _visitors(newest_first: Iterable[PeriodCells], wanted: tuple[str, ...], every_attribute: bool) -> Cells:
    parts = newest_visitors(newest_first, _MOST_VISITORS)
    names = tuple(dict.fromkeys(wanted + (names_in(parts) if every_attribute else ())))
    while len(parts) > 1 and sum(map(len, parts)) * len(names) > _MOST_VALUES:
        del parts[0]
    return Cells.joined(parts, names)


def _list_times(arms: ModelArms) -> list[float]:
    lists = arms.model.assigned_lists.order_by("-id").values_list("at", flat=True)[:_NEWEST_LISTS]
    return sorted(clock.to_micros(at) / clock.SECOND for at in lists)


def _cover(arms: ModelArms) -> list[QuerySet[Period]]:
    """Periods that cover the model's whole past without overlap: the newest and shortest first."""
    depth = min(max(_FINEST_CELLS // max(len(arms.rows), 1), _FEWEST_FINEST), _FINEST_PERIODS)
    cover: list[QuerySet[Period]] = []
    stop = None
    for level in map(Level, range(Level.EVERYTHING)):
        periods = filled_periods(arms.model, level).reverse()
        if stop is not None:
            periods = periods.filter(first_id__lt=stop)
        oldest = periods.values_list("start", flat=True)[depth : depth + 1].first()
        if oldest is None or level + 1 == Level.EVERYTHING:
            return [*cover, periods]
        stop, depth = first_id_at(Level(level + 1).floor(oldest)), _LONGER_PERIODS
        cover.append(periods.filter(first_id__gte=stop))
    return cover


def _newest_first(cover: list[QuerySet[Period]], *columns: str) -> Iterator[tuple]:
    """These columns of each period in which the first of them is filled, newest first."""
    for periods in cover:
        yield from (row for row in periods.values_list(*columns) if row[0])
