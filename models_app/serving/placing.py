"""Narrows down which models a rejected outcome was meant for, when it names none that exists."""

from collections.abc import Callable
from functools import cached_property

from models_app.catalog.live import MODEL_COLUMNS, LiveModel, find_owners, live_model
from models_app.core import clock
from models_app.core.scope import Scope
from models_app.db import sql
from models_app.schemas.traffic import InvalidOutcome, OutcomeRequest

#: Up to this many models are told apart one by one.
FEW_MODELS = 10

_SERVING = f"""SELECT EXISTS (SELECT 1 FROM models_app_decision d WHERE d.model_id = m.id),
    {MODEL_COLUMNS}, CAST(config AS text) FROM models_app_algorithmmodel m
    WHERE status NOT IN ('draft', 'archived') ORDER BY key"""
# The range and the order keep PostgreSQL on the customer index, as in `ledger/queries.py`.
_OF_CUSTOMER = """SELECT model_id FROM models_app_decision
    WHERE model_id = $bigint AND customer_id BETWEEN $text AND $text ORDER BY customer_id LIMIT 1"""


class Placer:
    """Places one batch's outcomes. It reads nothing until it is asked, and locks nothing."""

    def __init__(self) -> None:
        self._known: dict[tuple[object, ...], list[LiveModel]] = {}

    def candidates(self, item: OutcomeRequest | InvalidOutcome, scope: Scope) -> list[LiveModel]:
        """The serving models within the sender's scope that fit the outcome best."""
        models = self._with_offer(item.offer_id, scope)
        if id_ := item.recommendation_id:
            models = _narrowed(models, lambda model: clock.was_made_before(id_, model.pruned_before))
        if (who := item.customer_id) and 1 < len(models) <= FEW_MODELS:
            theirs = sql.select_each(_OF_CUSTOMER, [(model.id, who, who) for model in models])
            models = _narrowed(models, lambda model: any(model.id == id_ for (id_,) in theirs))
        if item.recommendation_id:
            models = _narrowed(models, lambda model: self._serving[model.id][1])
        return models

    def _with_offer(self, offer_id: str | None, scope: Scope) -> list[LiveModel]:
        if (offer_id, scope) not in self._known:
            models = [model for model, _ in self._serving.values() if scope.covers(model.key)]
            if offer_id and len(models) > 1:
                owners = find_owners({offer_id}, scope)[offer_id].chosen
                models = _narrowed(models, lambda model: model.id in owners)
            self._known[offer_id, scope] = models
        return self._known[offer_id, scope]

    @cached_property
    def _serving(self) -> dict[int, tuple[LiveModel, bool]]:
        """Each serving model by its id, with whether it has any decision."""
        return {row[0]: (live_model(*row), bool(has_scored)) for has_scored, *row in sql.select(_SERVING)}


def _narrowed(models: list[LiveModel], fits: Callable[[LiveModel], bool]) -> list[LiveModel]:
    """The models that fit a clue. One that fits none may be the very mistake, and so rules none out."""
    return list(filter(fits, models)) or models
