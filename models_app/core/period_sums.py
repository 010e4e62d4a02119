"""Sums one period's decisions into everything that is stored of them. It reads no database."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from models_app.core.arms import Floats, Indices, Mask
from models_app.core.clock import SECOND
from models_app.core.evidence.periods import CellsByMetric, Circumstances, PeriodCells
from models_app.core.inference.periods.decisions import Keys, PeriodDecisions, arm_ids, arm_keys, locate
from models_app.core.inference.periods.metrics import ZERO, Metrics, MetricSums
from models_app.core.inference.periods.pairs import Pairs, contender_count
from models_app.core.inference.periods.sides import Sides, anonymous_buckets
from models_app.core.inference.periods.summary import PeriodSummary, pairs_to_bytes
from models_app.core.inference.periods.weighted import differ_by_visitor
from models_app.core.metric_values import MetricOutcome, MetricValues
from models_app.core.metrics import REWARD, Metric
from models_app.core.settings import Settings


class DecisionColumns(NamedTuple):
    """A period's decisions in order, without those made while paused. Each field has a value for each."""

    time: Sequence[int]
    arm_id: Sequence[int]
    epoch: Sequence[int]
    set_id: Sequence[int | None]
    propensity: Sequence[float | None]
    epsilon: Sequence[float | None]
    reward: Sequence[float]
    due_at: Sequence[int | None]
    included: Sequence[bool]  # not retracted or otherwise excluded from the counts. Resets are ignored.
    retractions: Sequence[int]
    impressed: Sequence[bool]
    answered: Sequence[bool]
    settled: Sequence[bool]
    rank: Sequence[int | None]
    holdout: Sequence[bool | None]
    set_aside: Sequence[int | None]  # see `heavy_visitors.py`
    attributes: Sequence[Any]
    above: Sequence[Sequence[int] | None]  # for a slot of a list, the ids of the arms above it
    paid_at: Sequence[int]  # when its reward was received, or 0
    customer_bit: Sequence[int]  # see `Cells.customers`
    customer_bucket: Sequence[int | None]  # see `sides.py`. None without a customer.


class PeriodContext(NamedTuple):
    """What the sums depend on besides the decisions. Times are in microseconds."""

    config: Settings
    keys: Keys  # of the model's arms now
    contenders: Keys
    typical_reward: float
    last_reset: int
    control_changed_at: int
    now: int


class PeriodSums(NamedTuple):
    """What is stored of a period. Each field is the column of `Period` with the same name."""

    opened: int
    end: int
    due_at: int | None
    pulls: int
    reward: float
    summary: bytes
    pairs: bytes
    cells: bytes | memoryview
    visitors: bytes | memoryview | None
    sides: bytes | None
    metrics: bytes
    objective: bytes | None


def sums_wanted(config: Settings, arms: int) -> list[str]:
    """Names what `sum_period` stores under these settings, as far as that differs between models."""
    # A large model compares only a few arms with all the others, and its baseline must be one of them.
    baselines = (config.baseline, config.control_offer) if contender_count(arms) < arms else ()
    return [
        "automatic metrics",
        "attributes without case, and paths",
        *(f"metric {metric.key}" for metric in config.declared_metrics if not metric.is_automatic),
        *(f"objective {metric.key}" for metric, _ in config.objective_metrics),
        # Periods keep plain names unasked, but an objective's cells do not, and paths only get spare room.
        *(f"attribute {name}" for name in config.learned_attributes if config.objective or "." in name),
        *(f"baseline {offer}" for offer in baselines if offer),
    ]


def sum_period(
    columns: DecisionColumns,
    sets: Iterable[tuple[int, Keys]],
    outcomes: Iterable[MetricOutcome],
    context: PeriodContext,
) -> PeriodSums:
    """`sets` gives the arm ids of each eligible set."""
    due_at, wanted = _floats(columns.due_at), context.config.learned_attributes
    values, buckets = MetricValues(len(columns.time), outcomes), _floats(columns.customer_bucket)
    # A cost that the server reports with every call says nothing of the visitor, or of what has been tracked.
    answered = (_floats(columns.answered) > 0) & ~(values.only_measured & (_floats(columns.settled) == 0))
    decisions = as_drawn = _decisions(columns, sets, due_at, answered, context)
    if any(each is not None for each in columns.above):
        as_drawn = decisions.as_drawn([each or [] for each in columns.above])
    if any(columns.attributes) and (wanted or differ_by_visitor(as_drawn)):
        as_drawn = replace(as_drawn, personalized=True)
    heard = as_drawn
    if any(metric.kind == "measure" for metric, _ in context.config.objective_metrics):
        heard = replace(as_drawn, responded=as_drawn.responded | values.only_measured)  # so that a gap shows
    summary = PeriodSummary.of(heard, context.typical_reward, context.last_reset)
    pairs = Pairs.of(as_drawn, in_any_epoch(context.contenders, decisions.keys))
    more = Circumstances(columns.set_id, columns.customer_bit, columns.attributes, _floats(columns.paid_at))
    # A metric needs no pull: it has a value for every decision that may have been seen, even with no wait.
    included = (_floats(columns.included) > 0) & ~decisions.set_aside
    scope = _Scope(included, included & (decisions.counted | decisions.awaiting | answered))
    sides = _sides(decisions, buckets, context)
    return PeriodSums(
        columns.time[0],
        columns.time[-1] + 1,
        _next_rebuild(due_at[decisions.due]),
        *summary.totals,
        summary.to_bytes(),
        pairs_to_bytes(pairs),
        *PeriodCells.of(decisions, more, wanted),
        sides.to_bytes() if sides else None,
        _metrics(as_drawn, pairs, values, scope, buckets, context).to_bytes(),
        _objective_cells(decisions, more, values, scope, context.config),
    )


class _Scope(NamedTuple):
    """The decisions that can have a measure, and those that can have any other metric's value."""

    included: Mask
    seen: Mask

    def of(self, metric: Metric) -> Mask:
        return self.included if metric.kind == "measure" else self.seen


def _metrics(
    d: PeriodDecisions,
    pairs: Pairs,
    values: MetricValues,
    scope: _Scope,
    buckets: Floats,
    context: PeriodContext,
) -> Metrics:
    bucket, contenders = (
        np.nan_to_num(buckets, nan=-1).astype(np.intp),
        in_any_epoch(context.contenders, d.keys),
    )
    metrics, sought = Metrics({REWARD: MetricSums.of(d, pairs, bucket)}), context.config.objective_metrics

    def add(key: str, value: Floats, counted: Mask, among: Mask) -> None:
        measured = d.measuring(value, counted, among=among)
        if np.array_equal(value, d.reward) and np.array_equal(counted, d.teaching):
            metrics[key] = metrics[REWARD]
        else:
            metrics[key] = MetricSums.of(measured, Pairs.of(measured, contenders), bucket)
        if any(key == metric.key for metric, _ in sought) and (sides := _sides(measured, buckets, context)):
            metrics[key] = replace(metrics[key], sides=sides)

    if not np.array_equal(scope.seen, d.teaching):
        add(ZERO, np.zeros(len(d.arm)), scope.seen, scope.seen)
    # A declared metric that is also automatic is left out until it has an outcome, as `Metrics` expects.
    own = (metric for metric in context.config.declared_metrics if not metric.is_automatic)
    wanted = (*values.automatic_metrics(), *own, *(metric for metric, _ in sought))
    for key, metric in {metric.key: metric for metric in wanted}.items():
        value, has_one = values.of(metric)
        add(key, value, scope.of(metric) & has_one, scope.of(metric))
    return metrics


def _objective_cells(
    d: PeriodDecisions, more: Circumstances, values: MetricValues, scope: _Scope, config: Settings
) -> bytes | None:
    """What a fit needs of each metric in the objective."""
    cells = CellsByMetric()
    for metric, _ in config.objective_metrics:
        value, has_one = values.of(metric)
        measured = d.measuring(value * has_one, scope.of(metric), among=scope.of(metric))
        received_at = values.received_at(metric)
        if not metric.covers_every_decision:
            # Each value is final, so there is no delay to allow for. A decision without one is only counted.
            measured, received_at = replace(measured, responded=has_one, set_aside=~has_one), 0 * received_at
        theirs = more._replace(paid_at=received_at)
        cells[metric.key] = PeriodCells.of(measured, theirs, config.learned_attributes, others=False)
    return cells.to_bytes()


def _next_rebuild(due_times: Floats) -> int | None:
    """When the first waits are over. Those that end within two seconds of each other share one rebuild."""
    return int(due_times[due_times <= due_times.min() + 2 * SECOND].max()) if len(due_times) else None


def in_any_epoch(wanted: Keys, keys: Keys) -> Keys:
    """The `keys` that belong to the wanted arms. Earlier epochs matter again if a reset is undone."""
    return keys[np.isin(arm_ids(keys), arm_ids(wanted))]


def _floats(values: Sequence[float | None]) -> Floats:
    """A column as an array, with NaN for None. Most hold one value throughout, which converts faster."""
    if values[0] == values[-1] and values.count(values[0]) == len(values):
        return np.array(values[:1], dtype=float).repeat(len(values))
    return np.array(values, dtype=float)


def _decisions(
    c: DecisionColumns,
    sets: Iterable[tuple[int, Keys]],
    due_at: Floats,
    answered: Mask,
    context: PeriodContext,
) -> PeriodDecisions:
    included, impressed, settled = (_floats(flags) > 0 for flags in (c.included, c.impressed, c.settled))
    overdue, waiting = due_at <= context.now, due_at > context.now
    served, reward, holdout = arm_keys(c.arm_id, c.epoch), _floats(c.reward), _floats(c.holdout)
    keys = np.union1d(context.keys, served)
    eligible, offered, choices = _eligibility(keys, c.set_id, sets)
    return PeriodDecisions(
        keys=keys,
        eligible=eligible,
        time=_floats(c.time),
        arm=np.searchsorted(keys, served),
        offered=offered,
        choices=choices[offered],
        propensity=_floats(c.propensity),
        epsilon=np.nan_to_num(_floats(c.epsilon)),
        reward=reward,
        counted=included & (settled | overdue),
        due=included & waiting,
        awaiting=included & ~(settled | overdue) & (impressed | (not context.config.require_impression)),
        responded=(reward != 0) | (answered & ~impressed),
        retracted=_floats(c.retractions) > 0,
        slot=np.nan_to_num(_floats(c.rank) - 1).astype(np.intp),
        holdout=None if np.isnan(holdout).all() else holdout,
        set_aside=_floats(c.set_aside) > 0,
        # Only the chances show that a fixed split made a decision, since the policy can have changed since.
        drawn_by_customer=(_floats(c.epsilon) == 0) & ~np.isnan(_floats(c.customer_bucket)),
    )


def _eligibility(
    keys: Keys, set_ids: Sequence[int | None], sets: Iterable[tuple[int, Keys]]
) -> tuple[Mask, Indices, Floats]:
    """Returns a mask over `keys` for each distinct eligible set, each decision's mask, and the set sizes."""
    row_of = {set_id: row for row, set_id in enumerate(dict.fromkeys(set_ids))}
    ids, column = np.unique(arm_ids(keys), return_inverse=True)
    masks, sizes = np.ones((len(row_of), len(ids)), dtype=bool), np.full(len(row_of), float(len(ids)))
    for set_id, members in sets:
        row = row_of[set_id]
        masks[row], sizes[row] = False, len(members)
        masks[row, locate(ids, members)[0]] = True
    return masks[:, column], np.array([row_of[set_id] for set_id in set_ids]), sizes


def _sides(d: PeriodDecisions, named: Floats, context: PeriodContext) -> Sides | None:
    """The sums of the control group and of the rest. None if no decision is on either side."""
    if d.holdout is None:
        return None
    visit_time, since = d.time - d.slot, max(context.control_changed_at, context.last_reset)
    kept = ~np.isnan(d.holdout) & d.teaching & (visit_time >= since)
    bucket = np.where(np.isnan(named), anonymous_buckets(visit_time), named).astype(np.intp)
    return Sides.of(since, d.holdout[kept] > 0, bucket[kept], d.reward[kept])
