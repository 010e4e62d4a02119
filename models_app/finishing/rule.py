"""Finishes a model when a condition of its `finishWhen` is met."""

from collections.abc import Callable
from datetime import datetime

import numpy as np
from django.db import transaction
from django.db.models import Max

from models_app.catalog.locks import lock
from models_app.core import clock
from models_app.core.arm_rows import decisions_made
from models_app.core.finishing import Progress, Reason, conditions_met
from models_app.finishing.shipping import Shipment, best_offer, candidate_arms, ship
from models_app.health.assessments import Assessment, assess
from models_app.learning.standings import ModelArms
from models_app.models import AlgorithmModel

#: While one of these findings is open, neither a winner nor a low expected loss finishes a model.
_UNTRUSTED = ("only_successes", "outcomes_gap")

#: The id of a model's newest audit entry, and whether a long repair of the model is under way.
Edit = tuple[int | None, bool]


def last_edit(model: AlgorithmModel) -> Edit:
    """A value that changes whenever the model is edited or repaired, and not with its traffic."""
    return model.audit_entries.aggregate(id=Max("id"))["id"], model.repair_runs.exists()


def finish_if_due(model: AlgorithmModel, edit: Edit, update_findings: Callable[[], None]) -> int | None:
    """Finishes the model if its rule says so. Otherwise returns when to look again, if there is such a time.

    Call it only once the periods and the fit have caught up with the ledger. `edit` is `last_edit` from
    before they did: a later edit or repair is not in them, and puts the finish off until the next refresh.
    """
    rule, started = model.settings.finish_when, clock.now()
    if rule is None or model.status != "active" or model.repair_runs.exists():
        return None
    ending = _ending(model)
    if ending and ending[1] in ("winner", "expectedLoss"):
        # The stored findings can be a minute old, and a newer one may say not to trust the evidence.
        update_findings()
        ending = _ending(model)
    if not ending:
        deadline = clock.to_micros(datetime.fromisoformat(rule["at"])) if "at" in rule else 0
        return deadline if deadline > started else None
    with transaction.atomic():
        locked = lock(model)
        if locked.updated_at != model.updated_at or last_edit(locked) != edit:
            return clock.now()
        ship(locked, *ending, "worker")
    return None


def _ending(model: AlgorithmModel) -> tuple[Shipment, Reason] | None:
    """What to ship and why, if a condition of the model's rule is met."""
    (assessment,) = assess([model])
    arms, rule = assessment.arms, model.settings.finish_when
    if rule is None or not candidate_arms(arms).any():
        return None
    offer_id = best_offer(arms) or _usual_offer(arms)  # a deadline holds even without traffic
    shipment = Shipment(assessment, offer_id, bool(model.settings.personalize_by))
    progress = Progress(clock.utcnow(), decisions_made(arms.rows))
    if _can_trust(assessment):
        loss = shipment.expected_loss if "expectedLoss" in rule else None
        if loss is not None and loss <= rule["expectedLoss"]:
            loss = shipment.confirmed_loss()
        progress = progress._replace(expected_loss=loss, has_winner=assessment.verdict.offer_id == offer_id)
    met = conditions_met(rule, progress)
    return (shipment, met[0]) if met else None


def _usual_offer(arms: ModelArms) -> str:
    """What to ship when nothing has been learned: the control, the fallback, or else the first arm."""
    offers = [arms.standing.offers[at] for at in np.flatnonzero(candidate_arms(arms)).tolist()]
    config = arms.model.settings
    named = [config.control["offerId"] if config.control else None, config.fallback_offer]
    return next((offer for offer in named if offer is not None and offer in offers), offers[0])


def _can_trust(assessment: Assessment) -> bool:
    """Whether a winner or a low expected loss may be believed, rather than blamed on missing outcomes."""
    arms, stats = assessment.arms, assessment.arms.standing.stats
    has_failures = arms.standing.continuous or stats.total_reward.sum() < stats.pulls.sum()
    # Until most decisions have had their wait, an offer whose rewards come sooner would look better.
    are_mostly_pulls = 2 * sum(row.waiting for row in arms.rows) <= decisions_made(arms.rows)
    return bool(
        arms.standing.active.sum() > 1
        and arms.learned.fit is not None
        and has_failures
        and are_mostly_pulls
        and not any(finding.code in _UNTRUSTED for finding in assessment.findings)
    )
