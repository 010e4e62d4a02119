"""Reads one period's decisions and outcomes from the ledger, and has `core/period_sums.py` sum them."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from operator import eq
from typing import NamedTuple
from uuid import UUID

from models_app.core import clock
from models_app.core.control import customer_hash
from models_app.core.evidence.attributes import customer_bit
from models_app.core.heavy_visitors import Seen, SetAside
from models_app.core.inference.periods.decisions import Keys
from models_app.core.inference.periods.sides import BUCKETS
from models_app.core.metric_values import MetricOutcome
from models_app.core.period_sums import DecisionColumns, PeriodContext, PeriodSums, sum_period
from models_app.db import sql
from models_app.db.batches import in_batches
from models_app.learning.screening import screen
from models_app.learning.standings import ModelArms
from models_app.ledger.slots import Slot, arms_above, visitor_attributes
from models_app.models import Level
from models_app.models.counting import NOT_EXCLUDED_SQL
from models_app.models.packed_sets import set_members

# These run for every period, and the ORM would cost more than the database does.
_DECISIONS = f"""SELECT HEX(d.id), paused, customer_id, browser_address, CAST(attributes AS text), arm_id,
        epoch, eligible_set_id, propensity, epsilon, reward, due_at, ({NOT_EXCLUDED_SQL}), retractions,
        impressed, answered, settled, rank, holdout, set_aside
    FROM models_app_decision d WHERE d.model_id = $bigint AND d.id >= $uuid AND d.id < $uuid
    ORDER BY d.id LIMIT $bigint"""
# The range keeps PostgreSQL on the index while the table has no statistics.
_OUTCOMES = """SELECT HEX(o.decision_id), received_at, name, conversion_value, worth, CAST(measures AS text)
    FROM models_app_outcome o
    WHERE decision_id AMONG $uuid AND decision_id BETWEEN $uuid AND $uuid
    AND COALESCE(reason, '') NOT IN ('early', 'late') ORDER BY received_at"""
_SETS = (
    "SELECT id, model_id, CAST(arm_ids AS text), packed FROM models_app_eligibleset WHERE id AMONG $bigint"
)
_SETS_A_READ = 100


class Reading(NamedTuple):
    size: int  # the number of decisions read, including those made while the model was paused
    sums: PeriodSums | None  # None if there was no decision, or all were made while paused
    rest: UUID | None  # the first decision that did not fit
    #: Decisions in or near the period that are newly found to be a heavy visitor's. `sums` allows for them.
    to_set_aside: dict[str, SetAside]


def read_period(arms: ModelArms, first: UUID, stop: UUID, limit: int) -> Reading:
    """Sums up to `limit` decisions from an id range."""
    now, model = clock.now(), arms.model
    rows = sql.select(_DECISIONS, model.pk, first.hex, stop.hex, limit + 1)
    size, rest = min(len(rows), limit), UUID(rows[limit][0]) if len(rows) > limit else None
    if not (rows := [row for row in rows[:limit] if not row[1]]):
        return Reading(size, None, rest, {})
    ids, _, customers, addresses, attributes, *stored = zip(*rows, strict=True)
    columns = DecisionColumns._make([list(map(clock.instant_of, ids)), *stored, (), (), (), (), ()])
    seen = map(
        Seen, ids, customers, addresses, columns.rank, columns.reward, columns.included, columns.set_aside
    )
    epochs = {row.id: row.epoch for row in arms.rows}
    since_reset = map(eq, columns.epoch, map(epochs.get, columns.arm_id, columns.epoch))
    heavy = screen(model.pk, list(compress(seen, since_reset)), rest or stop)
    above = arms_above(
        Slot(id_, rank, arm) for id_, rank, arm in zip(ids, columns.rank, columns.arm_id, strict=True) if rank
    )
    paid_at, outcomes = _read_outcomes(ids, columns.answered)
    columns = columns._replace(
        set_aside=list(map(heavy.get, ids, columns.set_aside)),
        attributes=visitor_attributes(zip(ids, columns.rank, attributes, strict=True)),
        above=list(map(above.get, ids)),
        paid_at=paid_at,
        customer_bit=list(map(customer_bit, customers, map(float, columns.time))),
        customer_bucket=[
            None if who is None else customer_hash(model.uid, who) % BUCKETS for who in customers
        ],
    )
    standing, control_changed_at = arms.standing, model.control_changed_at
    last_reset = arms.reset_before(columns.time[-1])
    context = PeriodContext(
        config=model.settings,
        keys=standing.keys,
        contenders=standing.keys[standing.contenders],
        typical_reward=standing.typical_reward if last_reset == arms.last_reset else _mean_ever(arms),
        last_reset=last_reset,
        control_changed_at=clock.to_micros(control_changed_at) if control_changed_at else 0,
        now=now,
    )
    return Reading(size, sum_period(columns, _read_sets(columns.set_id), outcomes, context), rest, heavy)


def _mean_ever(arms: ModelArms) -> float:
    """The typical reward for a period from before the last reset, which the arms' counts no longer reflect.

    The lift's sums are centred on it, and come back into use if that reset is undone.
    """
    whole = arms.model.periods.filter(level=Level.EVERYTHING).values_list("pulls", "reward")
    pulls, reward = whole.first() or (0, 0.0)
    return (reward + (0 if arms.model.continuous else 0.5)) / (pulls + 1)


def _read_outcomes(ids: Sequence[str], answered: Sequence[bool]) -> tuple[list[int], list[MetricOutcome]]:
    """Returns when each decision's first reward was received (0 if never), and the outcomes for metrics."""
    index_of = {id_: index for index, id_ in enumerate(ids) if answered[index]}
    rows = sql.select(_OUTCOMES, list(index_of), ids[0], ids[-1]) if index_of else []
    paid_at = [0] * len(ids)
    for id_, received_at, _, _, worth, _ in reversed(rows):
        if worth:
            paid_at[index_of[id_]] = received_at
    return paid_at, [
        MetricOutcome(index_of[id_], name, value, measures and json.loads(measures), at)
        for id_, at, name, value, _, measures in rows
    ]


def _read_sets(set_ids: Iterable[int | None]) -> Iterator[tuple[int, Keys]]:
    for batch in in_batches(list(set(set_ids) - {None}), _SETS_A_READ):
        for set_id, model_id, listed, packed in sql.select(_SETS, batch):
            yield set_id, set_members(model_id, json.loads(listed), packed)
