"""Keeps what is used of the limits, so that reading it costs the same however long the ledger is.

A use is stored with the time at which it leaves its window, so windows are exact and need no worker.

- A customer's meter is the sum of their rows that are not due yet. There are about `max` of those at most.
- A meter for everyone can have far more. So it has a running total, in a row that is due at 0, and each use
  also adds a negative row. The meter is the sum of the rows that are due, and folding merges those.

Whoever writes here holds the model's lock. An arm whose meter for everyone is at a limit has its
`exhausted_until` set, so that its status can be read without this table.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Protocol

from django.db import transaction

from models_app.catalog.locks import lock_models
from models_app.core import clock
from models_app.core.allowances import Used
from models_app.core.limits import EVERYONE, NEVER, Limit, Meter, customer_key
from models_app.core.settings import Settings
from models_app.db import sql
from models_app.db.batches import delete_in_batches, in_batches
from models_app.models import AlgorithmModel, Arm, Usage

_KEY = ("model_id", "customer", "due_at", "arm_id", "meter")
_ADD = sql.add_on_conflict(_KEY, ["amount"])
_ROWS = "FROM models_app_usage WHERE model_id = $bigint AND customer"
_OF_CUSTOMERS = f"SELECT customer, arm_id, meter, amount {_ROWS} AMONG $bigint AND due_at > $bigint"
_TOTALS = f"""SELECT arm_id, meter, amount, 0 {_ROWS} = {EVERYONE} AND due_at = 0 AND arm_id AMONG $bigint
    UNION ALL
    SELECT arm_id, meter, SUM(amount), COUNT(*) {_ROWS} = {EVERYONE} AND due_at BETWEEN 1 AND $bigint
    GROUP BY arm_id, meter"""
_COMING_BACK = f"""SELECT due_at, amount {_ROWS} = $bigint AND due_at > $bigint
    AND arm_id = $bigint AND meter = $bigint ORDER BY due_at LIMIT $bigint"""
_MARK = "exhausted_until = NULLIF($bigint, 0) WHERE id = $bigint AND COALESCE(exhausted_until, 1) > $bigint"
#: A writer folds once it has had to add up this many rows that are due.
_WORTH_FOLDING = 50


class LimitedArm(Protocol):
    @property
    def id(self) -> int: ...
    @property
    def limits(self) -> str: ...


class Uses:
    """One transaction's additions to the meters."""

    def __init__(self) -> None:
        self._rows: dict[tuple[int, ...], float] = defaultdict(float)

    def add(self, model_id: int, arm_id: int, meter: Meter, customer: int, amount: float, at: int) -> None:
        due_at = NEVER if meter.window is None else at + meter.window
        if customer != EVERYONE:
            self._rows[model_id, customer, due_at, arm_id, meter.id] += amount
            return
        self._rows[model_id, EVERYONE, 0, arm_id, meter.id] += amount
        if due_at < NEVER:
            self._rows[model_id, EVERYONE, due_at, arm_id, meter.id] -= amount

    def save(self, writes: sql.Writes | None = None) -> None:
        """Adds its rows to `writes`, or else writes them at once."""
        own = writes or sql.Writes()
        own.insert(Usage, (*_KEY, "amount"), [(*key, each) for key, each in self._rows.items() if each], _ADD)
        self._rows.clear()
        if writes is None:
            own.run()


def read_customers(model_id: int, customers: Collection[int], now: int) -> Used:
    used: Used = defaultdict(dict)
    for customer, arm_id, meter, amount in sql.select(_OF_CUSTOMERS, model_id, set(customers), now):
        used[customer][arm_id, meter] = used[customer].get((arm_id, meter), 0) + amount
    return used


def read_totals(
    model_id: int, arm_ids: Iterable[int], now: int, *, is_locked: bool = False
) -> dict[tuple[int, int], float]:
    """The meters for everyone, by arm's id and meter's id. With the model's lock, it may also fold them."""
    totals: dict[tuple[int, int], float] = defaultdict(float)
    rows = sql.select(_TOTALS, model_id, list(arm_ids), model_id, now)
    for arm_id, meter, amount, _ in rows:
        totals[arm_id, meter] += amount
    if is_locked and sum(row[-1] for row in rows) >= _WORTH_FOLDING:
        _fold(model_id, now)
    return dict(totals)


def read_used(model_id: int, arm_ids: Iterable[int], customers: Collection[int], now: int) -> Used:
    """The meters for these customers and for everyone."""
    return read_customers(model_id, customers, now) | {EVERYONE: read_totals(model_id, arm_ids, now)}


def _fold(model_id: int, now: int) -> None:
    due = Usage.objects.filter(model=model_id, customer=EVERYONE, due_at__range=(1, now))
    totals: dict[tuple[int, int], float] = defaultdict(float)
    for arm_id, meter, amount in due.values_list("arm_id", "meter", "amount").iterator():
        totals[arm_id, meter] += amount
    due.delete()
    sql.insert(
        Usage, (*_KEY, "amount"), [(model_id, EVERYONE, 0, *key, each) for key, each in totals.items()], _ADD
    )


def mark_exhausted(
    model_id: int, config: Settings, arms: Collection[LimitedArm], *, afresh: bool = False
) -> None:
    """Works out until when each of these arms is used up. Call it after their meters or limits change.

    A time that has passed stays, unless `afresh`: health reads from it that a limit was reached lately.
    """
    now, changes = clock.now(), []
    totals = read_totals(model_id, (arm.id for arm in arms), now, is_locked=True)
    for arm in arms:
        times = [
            free_at(model_id, arm.id, limit, EVERYONE, used, now)
            for limit in config.binding_limits(arm.limits)
            if limit.is_reached(used := totals.get((arm.id, limit.meter.id), 0))
        ]
        changes.append((max(times, default=0), arm.id, 0 if times or afresh else now))
    writes = sql.Writes()
    writes.update_each(Arm, _MARK, changes)
    writes.run()


def free_at(model_id: int, arm_id: int, limit: Limit, who: int, used: float, after: int) -> int:
    """When so much will have left the window that the limit is no longer reached."""
    page = 8
    while limit.meter.window and (
        rows := sql.select(_COMING_BACK, model_id, who, after, arm_id, limit.meter.id, page)
    ):
        for after, amount in rows:
            if not limit.is_reached(used := used + (amount if who == EVERYONE else -amount)):
                return int(after)
        page *= 8
    return NEVER


def drop_expired(model: AlgorithmModel) -> None:
    """Deletes the rows that have left their windows. That changes no meter."""
    now = clock.now()
    delete_in_batches(model.usage.filter(customer__gt=EVERYONE, due_at__lt=NEVER).filter(due_at__lte=now))
    if model.usage.filter(customer=EVERYONE, due_at__range=(1, now)).exists():
        with transaction.atomic():
            lock_models(ids=[model.pk])
            _fold(model.pk, now)


def forget_customers(model_id: int, uid: str, customer_ids: Iterable[str]) -> None:
    for batch in in_batches([customer_key(uid, each) for each in customer_ids]):
        if (theirs := Usage.objects.filter(model=model_id, customer__in=batch)).exists():
            with transaction.atomic():
                lock_models(ids=[model_id])  # or this and a score could each wait for a row of the other
                theirs.delete()
