"""Works out which offer a model would ship if it finished now, and finishes it."""

import logging
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from django.db import transaction

from models_app.alerts.announcements import announce_finish, announce_winner
from models_app.catalog.arm_queries import get_arm
from models_app.catalog.audit import audit
from models_app.catalog.locks import lock
from models_app.catalog.payloads import read_payloads
from models_app.core import clock
from models_app.core.arms import Mask
from models_app.core.by_segment import segment_offers
from models_app.core.finishing import (
    Reason,
    Result,
    best_guess,
    expected_loss,
    loss_of_one_offer,
    result_in_words,
)
from models_app.core.learned import Learned
from models_app.core.wording import named
from models_app.db.outages import is_outage
from models_app.errors import Conflict, KaireonError, Message
from models_app.finishing.report import report_of
from models_app.health.assessments import Assessment, assess_safely
from models_app.health.visitor_sample import visitor_sample
from models_app.learning.fits import fit_model, refit
from models_app.learning.standings import ModelArms
from models_app.models import AlgorithmModel

logger = logging.getLogger(__name__)

#: A shipment by segment is judged over this many visitors at least, however many arms there are.
_FEWEST_VISITORS = 50


def catch_up_for_result(model: AlgorithmModel) -> None:
    """A result is stored for good, so it needs the outcomes and repairs that the worker has not seen yet.

    Call it before finishing on request, outside any transaction. If the fit fails, the model still finishes.
    """
    try:
        refit(model)
    except Exception as error:
        if isinstance(error, KaireonError) or is_outage(error):
            raise
        logger.exception("Model %s could not be fitted for its result.", model.key)


def assess_for_result(model: AlgorithmModel) -> Assessment:
    """A result is stored for good, so an assessment that fails is tried once more."""
    (assessment,) = assess_safely([model])
    return assessment if assessment.is_whole else assess_safely([model])[0]


def candidate_arms(arms: ModelArms) -> Mask:
    """The arms that compete or, if there are none, those that ended or are used up."""
    active = arms.standing.active
    return (
        active
        if active.any()
        else np.array([row.status in ("ended", "exhausted") for row in arms.rows], dtype=bool)
    )


def best_offer(arms: ModelArms) -> str | None:
    """The candidate with the best estimate, or None while nothing has been learned."""
    index = best_guess(arms.learned, candidate_arms(arms))
    return None if index is None else arms.standing.offers[index]


def _usual_offer(arms: ModelArms) -> str:
    """What to ship when nothing has been learned: the control, the fallback, or else the first arm."""
    offers = [arms.standing.offers[at] for at in np.flatnonzero(candidate_arms(arms)).tolist()]
    config = arms.model.settings
    usual = [config.control_offer, config.fallback_offer]
    return next((offer for offer in usual if offer is not None and offer in offers), offers[0])


@dataclass(frozen=True)
class Shipment:
    """What finishing would ship now, and how sure that is."""

    assessment: Assessment
    offer_id: str
    by_segment: bool

    @classmethod
    def of(cls, assessment: Assessment) -> "Shipment":
        """What is shipped when no offer is named. The model must have a candidate."""
        arms = assessment.arms
        if best := best_offer(arms):
            return cls(assessment, best, bool(arms.model.settings.personalize_by))
        return cls(assessment, _usual_offer(arms), False)

    @property
    def is_shipped(self) -> bool:
        """Whether the model ships just this already."""
        model = self.assessment.arms.model
        return (self.offer_id, self.by_segment) == (model.shipped_offer, model.ships_by_segment)

    @property
    def proven(self) -> bool:
        verdict = self.assessment.verdict
        return not self.by_segment and verdict.state == "winner" and verdict.offer_id == self.offer_id

    @property
    def is_best(self) -> bool:
        return best_offer(self.assessment.arms) == self.offer_id

    @cached_property
    def expected_loss(self) -> float | None:
        """The share of reward that shipping this is expected to forgo. None if nothing has been learned."""
        arms = self.assessment.arms
        return self._loss(arms.learned) if best_offer(arms) else None

    def confirmed_loss(self) -> float | None:
        """The expected loss for an automatic finish: the larger of the usual one and a cautious one.

        The usual one credits recent decisions with rewards that may still arrive, and adds the counts since
        the last fit. Either can flatter the most served offer, as when a mailing is reported sooner than the
        last one was. The cautious one does neither, and leaves out opening totals that are not like for like.
        """
        arms = self.assessment.arms
        fits = fit_model(arms, cautiously=True)
        if not fits or self.expected_loss is None:
            return None
        return max(self.expected_loss, self._loss(arms.learned.by_other_fits(fits)))

    def _loss(self, learned: Learned) -> float:
        arms = self.assessment.arms
        candidates, single = candidate_arms(arms), arms.standing.offers.index(self.offer_id)
        if not (self.by_segment and learned.personalized_by):
            is_uneven = arms.standing.opening_is_uneven
            return loss_of_one_offer(learned, single, candidates, opening_is_uneven=is_uneven)
        visitors = visitor_sample(arms.model, len(arms.rows), at_least=_FEWEST_VISITORS) or [None]
        shipped, _ = segment_offers(learned, candidates, single, visitors)
        return expected_loss(learned.believed(None, visitors), shipped, candidates)


def plan_shipment(model: AlgorithmModel, offer_id: str | None) -> Shipment:
    """What finishing would ship: the named offer, or else the best. Raises Conflict if it cannot."""
    if model.status in ("draft", "archived"):
        raise Conflict(f"model_{model.status}", f"Model {model.key} is not serving. Make it active first.")
    assessment = assess_for_result(model)
    if offer_id is None:
        if not assessment.arms.learned.known(candidate_arms(assessment.arms)).any():
            lack = "values of the objective's metrics" if model.settings.objective else "a pull"
            text = Message(
                f"No arm that can be served has {lack}, so there is no best. Name one in {{offerId}}."
            )
            raise Conflict("no_best_offer", text)
        return Shipment.of(assessment)
    arm = get_arm(model, offer_id)
    if arm.offer_id not in (row.offer_id for row in assessment.arms.rows if row.competes):
        remedy = "Raise its limit" if arm.availability == "exhausted" else "Make it active"
        why = f"{named(arm.offer_id)} is {arm.state}. {remedy}, or ship another."
        raise Conflict("no_eligible_offer", why, field="offerId")
    return Shipment(assessment, arm.offer_id, False)


@transaction.atomic
def finish_model(
    *, model: AlgorithmModel, offer_id: str | None, actor: str, choose_again: bool = False
) -> AlgorithmModel:
    """Finishes a model on request.

    So that a retry changes nothing, a finished model changes only with an `offer_id` or `choose_again`.
    """
    model = lock(model)
    if model.status != "finished" or offer_id is not None or choose_again:
        shipment = plan_shipment(model, offer_id)
        if not shipment.is_shipped:
            ship(model, shipment, "request", actor)
    return model


def ship(model: AlgorithmModel, shipment: Shipment, reason: Reason, actor: str) -> None:
    """Stores the result, and queues its alerts. Call it with the model locked."""
    result: Result = {
        "finishedAt": clock.iso(clock.utcnow()),
        "reason": reason,
        "proven": shipment.proven,
        "wasBest": shipment.is_best,
        "expectedLoss": shipment.expected_loss,
        "decisions": shipment.assessment.arms.learned.decisions_made,
    }
    model.status, model.result = "finished", result
    model.shipped_offer, model.ships_by_segment = shipment.offer_id, shipment.by_segment
    model.report = report_of(shipment.assessment, shipment.offer_id).model_dump(mode="json", by_alias=True)
    model.save()
    words = result_in_words(
        shipment.offer_id, shipment.by_segment, result, has_objective=bool(model.settings.objective)
    )
    audit(model, actor, "finish", words)
    arm = model.arms.get(offer_id=shipment.offer_id)
    announce_winner(shipment.assessment)
    announce_finish(model, words, {"label": arm.label, "payload": read_payloads([arm]).get(arm.pk)})
