"""Counts and logs the duplicate and rejected outcomes, for the Receipts page and the findings."""

from typing import Any, NamedTuple

from models_app.accounts.rate_limit import RateLimit
from models_app.catalog.due import mark_dirty
from models_app.catalog.live import LiveModel
from models_app.core.accounting import DecisionState
from models_app.core.scope import Scope
from models_app.db import sql
from models_app.errors import KaireonError
from models_app.ledger.tallies import Tallies
from models_app.ledger.unplaced import as_stored, trim_unplaced
from models_app.models import RefusedOutcome
from models_app.schemas.traffic import InvalidOutcome, KeylessOutcome, OutcomeRequest
from models_app.serving.placing import FEW_MODELS, Placer
from models_app.serving.pruned import pruned_age

Item = OutcomeRequest | InvalidOutcome

#: Anyone can send a beacon with a made-up id. Beyond this many, those cost a process no write.
_UNPLACED_BEACONS_A_MINUTE = 120
_unplaced_beacons = RateLimit()


class _Row(NamedTuple):
    received_at: int
    status: str
    name: str | None
    recommendation_id: str | None
    offer_id: str | None
    code: str | None
    message: str | None
    model_id: int | None = None
    customer_id: str | None = None
    scope: str | None = None
    pruned_age: int | None = None


class Refusals:
    """The refusals of one batch of outcomes."""

    def __init__(self, tallies: Tallies, now: int) -> None:
        self._tallies, self._now, self._placer = tallies, now, Placer()
        self._rows: list[_Row] = []
        self._to_refresh: set[int] = set()

    def duplicate(self, model: LiveModel, item: Item, decision: DecisionState) -> None:
        self._tallies.of(model.id, self._now)["duplicate"] += 1
        # With its decision's customer id, not the request's, so that a retry cannot undo an erasure.
        self._log(item, decision, None, model_id=model.id, customer_id=decision.customer_id)

    def reject(
        self, model: LiveModel, item: Item, decision: DecisionState | None, error: KaireonError
    ) -> None:
        age = None if decision else pruned_age(model, item, error)
        self._tallies.of(model.id, self._now).update(
            rejected=1, from_pages=int(isinstance(item, KeylessOutcome)), pruned=int(age is not None)
        )
        customer_id = item.customer_id or (decision.customer_id if decision else None)
        self._log(item, decision, error, model_id=model.id, customer_id=customer_id, pruned_age=age)

    def reject_without_a_model(self, item: Item, scope: Scope, error: KaireonError) -> None:
        """Charges the rejection to the one model that could be meant, or else logs it as unplaced."""
        if isinstance(item, KeylessOutcome):
            if not _unplaced_beacons.take("", _UNPLACED_BEACONS_A_MINUTE):
                self._log(item, None, error, scope=as_stored(scope))
            return
        models = self._placer.candidates(item, scope)
        if 0 < len(models) <= FEW_MODELS:
            scope = Scope(tuple(model.key for model in models))
            self._to_refresh.update(model.id for model in models)
        if len(models) == 1:
            self.reject(models[0], item, None, error)
        elif models:
            age = next(filter(None, (pruned_age(model, item, error) for model in models)), None)
            self._log(item, None, error, scope=as_stored(scope), pruned_age=age)

    def _log(
        self, item: Item, decision: DecisionState | None, error: KaireonError | None, **columns: Any
    ) -> None:
        status = "beacon" if isinstance(item, KeylessOutcome) else "rejected" if error else "duplicate"
        about = (decision.id, decision.offer_id) if decision else (item.recommendation_id, item.offer_id)
        why = (error.code, error.message) if error else (None, None)
        self._rows.append(_Row(self._now, status, item.outcome, *about, *why, **columns))

    def save(self) -> None:
        if not self._rows:
            return
        writes = sql.Writes()
        writes.insert(RefusedOutcome, _Row._fields, self._rows)
        mark_dirty(writes, [], self._to_refresh)
        writes.run()
        for status in {row.status for row in self._rows if row.model_id is None}:
            trim_unplaced(status)
