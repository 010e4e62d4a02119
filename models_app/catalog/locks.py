"""The model's lock.

A model's row is the lock for its decisions and arms. Respond, the worker and every repair take it, in id
order, before they read what they will change, and hold it until their transaction ends. It is FOR NO KEY
UPDATE, so it never blocks the foreign-key check in a plain score, which takes no lock.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from django.db import OperationalError, connection
from psycopg.errors import LockNotAvailable

from models_app.catalog.live import MODEL_COLUMNS, LiveModels, live_model, possible_keys
from models_app.catalog.model_queries import unknown_model
from models_app.db import sql
from models_app.errors import Unavailable
from models_app.models import AlgorithmModel

#: After waiting for a model's lock has timed out, further attempts fail at once for this many seconds.
_STUCK_SECONDS = 5
#: The SQL for each way of naming models. A statement includes only those in use, since each adds to its cost.
_CONDITIONS = {
    "keys": "key AMONG $text",
    "uids": "uid AMONG $text",
    "ids": "id AMONG $bigint",
    "decisions": "id IN (SELECT model_id FROM models_app_decision WHERE id AMONG $uuid)",
}
Wanted = dict[str, list[Any]]
_short_wait: ContextVar["ShortWait | None"] = ContextVar("short_wait", default=None)


class ModelBusy(Unavailable):
    """A short wait for a lock ran out, and its transaction was rolled back."""

    def __init__(self) -> None:
        super().__init__("overloaded", "The model is locked. This changed nothing: send it again.")


class ShortWait:
    """A lock timeout for work on many models, so that one locked model does not hold up the rest.

    Each thread or sweep needs its own instance. It has no effect on SQLite, which has one lock for all
    models.
    """

    def __init__(self, seconds: float = 1) -> None:
        self._seconds = seconds
        self._gave_up_at = -float("inf")
        self._stuck_until: dict[int, float] = {}

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Inside this block, a wait for a lock that times out raises ModelBusy."""
        token = _short_wait.set(self)
        try:
            yield
        except OperationalError as error:
            if not isinstance(error.__cause__, LockNotAvailable):
                raise
            self._gave_up_at = time.monotonic()
            raise ModelBusy from error
        finally:
            _short_wait.reset(token)

    def lock(self, wanted: Wanted, strength: str) -> list[sql.Row]:
        now = time.monotonic()
        if now - self._gave_up_at > _STUCK_SECONDS:
            return _lock(wanted, strength, _waiting_at_most(self._seconds))
        # A timeout does not say whose lock it was. So after one, models are locked one by one to find out.
        rows = []
        for (id_,) in sql.select(
            f"SELECT id FROM models_app_algorithmmodel WHERE {_any_of(wanted)} ORDER BY id", *wanted.values()
        ):
            stuck = self._stuck_until.get(id_, 0) > now
            if not stuck:
                self._stuck_until[id_] = now + _STUCK_SECONDS  # stays if the next line times out
            rows += _lock({"ids": [id_]}, strength, _waiting_at_most(0 if stuck else self._seconds))
            del self._stuck_until[id_]
        return rows


def without_waiting() -> str:
    """A WHERE clause that stops an insert's foreign-key check from waiting for a model being deleted.

    It is empty outside `ShortWait.applied`.
    """
    return f"WHERE {_waiting_at_most(0)}" if _current_wait() else ""


def _current_wait() -> ShortWait | None:
    wait = _short_wait.get()
    return wait if wait and connection.vendor == "postgresql" else None


def _waiting_at_most(seconds: float) -> str:
    """An always-true SQL condition that sets the transaction's `lock_timeout` without a round trip."""
    return f"set_config('lock_timeout', '{max(round(seconds * 1000), 1)}ms', true) IS NOT NULL"


def _any_of(wanted: Wanted) -> str:
    return " OR ".join(_CONDITIONS[kind] for kind in wanted) or "false"


def _lock(wanted: Wanted, strength: str, condition: str = "true") -> list[sql.Row]:
    statement = f"""SELECT {MODEL_COLUMNS}, CAST(config AS text) FROM models_app_algorithmmodel m
        WHERE ({_any_of(wanted)}) AND {condition} ORDER BY id {strength}"""
    return sql.select(statement, *wanted.values())


def lock_models(
    references: Iterable[str] = (),
    ids: Iterable[int] = (),
    decision_ids: Iterable[str] = (),
    *,
    stop_scores: bool = False,
) -> LiveModels:
    """Locks the models with these keys or ids, and those that own these decisions.

    `stop_scores` also waits for plain scores, and holds them off, as deleting a model must.
    """
    names, wait = possible_keys(references), _current_wait()
    by_kind: Wanted = {"keys": names, "uids": names, "ids": list(ids), "decisions": list(decision_ids)}
    wanted = {kind: values for kind, values in by_kind.items() if values}
    strength = "FOR UPDATE" if stop_scores else "FOR NO KEY UPDATE"
    rows = wait.lock(wanted, strength) if wait else _lock(wanted, strength)
    return LiveModels.of(live_model(*row) for row in rows)


def lock(model: AlgorithmModel, *, stop_scores: bool = False) -> AlgorithmModel:
    """Locks one model, and returns a fresh copy of it."""
    if not lock_models(ids=[model.pk], stop_scores=stop_scores):
        raise unknown_model(model.key)
    return AlgorithmModel.objects.get(pk=model.pk)
