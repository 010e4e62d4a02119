"""Keeps outcomes' statuses, and their tallies, true when an undo counts what was ignored.

An outcome that was recorded stays so through a reset or a retraction. It was learned from, and a restore's
counts may still hold it.
"""

from collections import defaultdict
from collections.abc import Collection

from msgspec.structs import replace

from models_app.core.accounting import NOT_PRESENTED, DecisionState, exclusion
from models_app.db import sql
from models_app.db.batches import delete_by_id
from models_app.ledger.tallies import Tallies, tallied_as
from models_app.models import Outcome

_OUTCOMES = """SELECT HEX(o.id), HEX(o.decision_id), model_id, received_at, name, worth, reason
    FROM models_app_outcome o WHERE o.{} AMONG $uuid ORDER BY o.id"""


def restate_outcomes(decisions: Collection[DecisionState]) -> None:
    """Gives these decisions' ignored outcomes the status that they would get now. It needs the lock."""
    # Copies, in which `not_presented` is set again by the outcome that said so.
    states = {each.id: replace(each, not_presented=False) for each in decisions if each.answered}
    restated, tallies = defaultdict(list), Tallies()
    for id_, decision_id, model_id, at, name, worth, was in _read("decision_id", states):
        if was in ("early", "late"):
            continue
        decision = states[decision_id]
        reason = exclusion(decision, decision.arm_epoch)
        decision.not_presented |= name == NOT_PRESENTED
        if was not in (None, reason):
            restated[reason].append(id_)
            tallies.of(model_id, at).subtract(tallied_as(was, worth))
            tallies.of(model_id, at).update(tallied_as(reason, worth))
    writes = sql.Writes()
    writes.update_each(Outcome, "reason = $text WHERE id AMONG $uuid", list(restated.items()))
    tallies.save(writes)
    writes.run()


def remove_outcomes(ids: list[str]) -> None:
    """Deletes outcomes as if they had never been sent. It needs their model's lock."""
    writes, tallies = sql.Writes(), Tallies()
    for _, _, model_id, at, _, worth, reason in _read("id", ids):
        tallies.of(model_id, at).subtract(tallied_as(reason, worth))
    tallies.save(writes)
    writes.run()
    delete_by_id(Outcome, ids)


def _read(column: str, ids: Collection[str]) -> list[sql.Row]:
    return sql.select(_OUTCOMES.format(column), list(ids)) if ids else []
