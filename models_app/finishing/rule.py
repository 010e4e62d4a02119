"""Finishes a model when a condition of its `finishWhen` is met."""

from collections.abc import Callable
from datetime import datetime

from django.db import transaction
from django.db.models import Max

from models_app.catalog.due import earliest
from models_app.catalog.locks import lock
from models_app.core import clock
from models_app.core.finishing import Condition, Progress, conditions_met
from models_app.core.settings import FinishWhen
from models_app.finishing.length import decisions_answered
from models_app.finishing.shipping import Shipment, assess_for_result, candidate_arms, ship
from models_app.health.assessments import Assessment
from models_app.models import AlgorithmModel

#: While one of these findings is open, neither a winner nor a low expected loss finishes a model.
_UNTRUSTED = ("only_successes", "outcomes_gap", "offer_broken", "side_effect")

#: The id of a model's newest audit entry, and whether a long repair of the model is under way.
Edit = tuple[int | None, bool]


def last_edit(model: AlgorithmModel) -> Edit:
    """A value that changes whenever the model is edited or repaired, and not with its traffic."""
    return model.audit_entries.aggregate(id=Max("id"))["id"], model.repair_runs.exists()


def finish_if_due(
    model: AlgorithmModel, edit: Edit, update_findings: Callable[[], None], is_caught_up: bool
) -> int | None:
    """Finishes the model if its rule says so. Otherwise returns when to look again, if there is such a time.

    Call it once the periods and the fit have caught up with the ledger, or have failed to. `edit` is
    `last_edit` from before they tried: a later edit or repair puts the finish off until the next refresh.

    If they failed, only `at` and `decisions` apply. The offer is then chosen as score would choose it, from
    the last fit and the live counts, which between them hold every decision.
    """
    rule, started = model.settings.finish_when, clock.now()
    if rule is None or model.status != "active" or model.repair_runs.exists():
        return None
    assessment = assess_for_result(model)
    if not candidate_arms(assessment.arms).any():
        return None
    shipment = Shipment.of(assessment if is_caught_up else assessment.without_periods())
    decisions, more_at = decisions_answered(assessment.arms, rule.get("decisions"))
    # These two come first, so that no failure in weighing the evidence can hold back a deadline.
    met = conditions_met(rule, Progress(clock.utcnow(), decisions))
    if not met and _met_by_evidence(rule, shipment):
        # The stored findings can be a minute old, and a newer one may say not to trust the evidence.
        update_findings()
        shipment = Shipment.of(assess_for_result(model))
        met = _met_by_evidence(rule, shipment)
    if not met:
        deadline = clock.to_micros(datetime.fromisoformat(rule["at"])) if "at" in rule else None
        return earliest([deadline, more_at], after=started)
    with transaction.atomic():
        locked = lock(model)
        if locked.updated_at != model.updated_at or last_edit(locked) != edit:
            return clock.now()
        ship(locked, shipment, met[0], "worker")
    return None


def already_met(model: AlgorithmModel, rule: FinishWhen) -> list[Condition]:
    """The conditions of a proposed rule that would finish the model now."""
    assessment = assess_for_result(model)
    if not candidate_arms(assessment.arms).any():
        return []
    decisions, _ = decisions_answered(assessment.arms, rule.get("decisions"))
    met = conditions_met(rule, Progress(clock.utcnow(), decisions))
    return met or _met_by_evidence(rule, Shipment.of(assessment))


def _met_by_evidence(rule: FinishWhen, shipment: Shipment) -> list[Condition]:
    if not _can_trust(shipment.assessment):
        return []
    loss = shipment.expected_loss if "expectedLoss" in rule else None
    if loss is not None and loss <= rule["expectedLoss"]:
        loss = shipment.confirmed_loss()
    has_winner = shipment.assessment.verdict.offer_id == shipment.offer_id
    return conditions_met(rule, Progress(clock.utcnow(), 0, loss, has_winner))


def _can_trust(assessment: Assessment) -> bool:
    """Whether a winner or a low expected loss may be believed, rather than blamed on missing outcomes.

    That takes two arms, both rewards and failures, and half of the decisions past their wait.
    """
    arms, stats = assessment.arms, assessment.arms.standing.stats
    has_failures = (
        arms.standing.continuous or arms.standing.objective or stats.total_reward.sum() < stats.pulls.sum()
    )
    # Until most decisions have had their wait, an offer whose rewards come sooner would look better.
    are_mostly_pulls = 2 * sum(row.waiting for row in arms.rows) <= arms.learned.decisions_made
    return bool(
        assessment.is_whole
        and arms.standing.active.sum() > 1
        and arms.learned.has_evidence
        and not arms.learned.breaks
        and has_failures
        and are_mostly_pulls
        and not is_held(assessment)
    )


def is_held(assessment: Assessment) -> bool:
    """Whether a finding, or a harm that is not clear yet, keeps the evidence from finishing the model."""
    return any(finding.code in _UNTRUSTED for finding in assessment.findings) or bool(assessment.suspected)
