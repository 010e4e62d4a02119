"""The model's lock.

A model's row is the lock for its decisions and arms. Respond, the sweeps and every repair take it, in id
order, before they read what they will change, and hold it until their transaction ends. It is FOR NO KEY
UPDATE, so it never blocks the foreign-key check in a plain score, which takes no lock.
"""

from collections.abc import Iterable

from models_app.catalog.live import MODEL_COLUMNS, LiveModels, live_model, possible_keys
from models_app.catalog.model_queries import unknown_model
from models_app.db import sql
from models_app.models import AlgorithmModel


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
    names = possible_keys(references)
    statement = f"""SELECT {MODEL_COLUMNS}, CAST(config AS text) FROM models_app_algorithmmodel m
        WHERE key AMONG $text OR uid AMONG $text OR id AMONG $bigint
        OR id IN (SELECT model_id FROM models_app_decision WHERE id AMONG $uuid)
        ORDER BY id {"FOR UPDATE" if stop_scores else "FOR NO KEY UPDATE"}"""
    rows = sql.select(statement, names, names, list(ids), list(decision_ids))
    return LiveModels.of(live_model(*row) for row in rows)


def lock(model: AlgorithmModel, *, stop_scores: bool = False) -> AlgorithmModel:
    """Locks one model, and gives it as it is now."""
    if not lock_models(ids=[model.pk], stop_scores=stop_scores):
        raise unknown_model(model.key)
    return AlgorithmModel.objects.get(pk=model.pk)
