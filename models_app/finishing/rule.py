"""Finishes a model when a condition of its `finishWhen` is met."""

from datetime import datetime

import numpy as np
from django.db import transaction

from models_app.catalog.locks import lock
from models_app.core import clock
from models_app.core.arm_rows import decisions_made
from models_app.core.finishing import Progress, conditions_met
from models_app.finishing.shipping import Shipment, best_offer, candidate_arms, ship
from models_app.health.assessments import Assessment, assess
from models_app.learning.standings import ModelArms
from models_app.models import AlgorithmModel

#: While one of these findings is open, neither a winner nor a low expected loss finishes a model.
_UNTRUSTED = ("only_successes", "outcomes_gap", "fit_failed")


def finish_if_due(model: AlgorithmModel) -> int | None:
    """Call it only when the periods and the fit have caught up with the ledger.

    Returns the rule's deadline, if the model goes on and has one.
    """
    rule = model.settings.finish_when
    if rule is None or model.status != "active":
        return None
    (assessment,) = assess([model])
    arms = assessment.arms
    if not candidate_arms(arms).any():
        return None
    offer_id = best_offer(arms) or _usual_offer(arms)  # a deadline holds even if nobody came
    shipment = Shipment(assessment, offer_id, bool(model.settings.personalize_by))
    progress = Progress(clock.utcnow(), decisions_made(arms.rows))
    if _can_trust(assessment):
        loss = shipment.expected_loss if "expectedLoss" in rule else None
        if loss is not None and loss <= rule["expectedLoss"]:
            loss = shipment.confirmed_loss()
        progress = progress._replace(expected_loss=loss, has_winner=assessment.verdict.offer_id == offer_id)
    if not (met := conditions_met(rule, progress)):
        return clock.to_micros(datetime.fromisoformat(rule["at"])) if "at" in rule else None
    with transaction.atomic():
        locked = lock(model)
        # An edit since the assessment has marked the model, so the next refresh looks again.
        if locked.updated_at == model.updated_at:
            ship(locked, shipment, met[0], "worker")
    return None


def _usual_offer(arms: ModelArms) -> str:
    """What to ship when nothing has been learned: the control, the fallback, or else the first arm."""
    offers = [arms.standing.offers[at] for at in np.flatnonzero(candidate_arms(arms)).tolist()]
    config = arms.model.settings
    named = [config.control["offerId"] if config.control else None, config.fallback_offer]
    return next((offer for offer in named if offer is not None and offer in offers), offers[0])


def _can_trust(assessment: Assessment) -> bool:
    """Whether there is a choice, and evidence about it that is more than an accident of reporting."""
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
