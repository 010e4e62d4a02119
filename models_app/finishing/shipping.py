"""Works out which offer a model would ship if it finished now, and finishes it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from django.db import transaction

from models_app.alerts.announcements import announce_finish, announce_winner
from models_app.catalog.arm_queries import get_arm
from models_app.catalog.audit import audit
from models_app.catalog.locks import lock
from models_app.catalog.payloads import read_payloads
from models_app.core import clock
from models_app.core.arm_rows import decisions_made
from models_app.core.arms import Mask
from models_app.core.evidence.belief import Belief
from models_app.core.evidence.fitting import fit
from models_app.core.finishing import Reason, Result, expected_loss, result_in_words
from models_app.core.learned import Learned
from models_app.errors import Conflict, Message
from models_app.health.assessments import Assessment, assess
from models_app.learning.records import read_records
from models_app.learning.standings import ModelArms
from models_app.ledger.search import latest_attributes
from models_app.models import AlgorithmModel

_SAMPLED_VISITORS, _SAMPLED_CELLS = 50, 400


def candidate_arms(arms: ModelArms) -> Mask:
    """The arms that can be served or, if a campaign's dates have all run out, those that ended."""
    active = arms.standing.active
    return active if active.any() else np.array([row.status == "ended" for row in arms.rows], dtype=bool)


def best_offer(arms: ModelArms) -> str | None:
    """The candidate with the best estimate, or None while nothing has been learned."""
    index = arms.learned.best(candidate_arms(arms))
    return None if index is None else arms.standing.offers[index]


@dataclass(frozen=True)
class Shipment:
    """What finishing would ship now, and how sure that is."""

    assessment: Assessment
    offer_id: str
    by_segment: bool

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
        last one was. The cautious one does neither.
        """
        arms = self.assessment.arms
        evidence = fit(replace(read_records(arms), silence_counts=False))
        if evidence is None or self.expected_loss is None:
            return None
        return max(self.expected_loss, self._loss(arms.learned.by_another_fit(evidence)))

    def _loss(self, learned: Learned) -> float:
        arms = self.assessment.arms
        active = candidate_arms(arms)
        if not (self.by_segment and learned.personalized_by):
            return expected_loss([(learned.overall, arms.standing.offers.index(self.offer_id))], active)
        count = min(_SAMPLED_VISITORS, _SAMPLED_CELLS // len(arms.rows) + 1)
        visitors = latest_attributes(arms.model, count)
        each = learned.believed(None, visitors or [None])
        beliefs = (
            Belief(*counts, each.signal, each.scale) for counts in zip(each.alpha, each.beta, strict=True)
        )
        known = learned.known(active)
        return expected_loss(
            ((one, int((one.alpha / one.pulls * known).argmax())) for one in beliefs), active
        )


def plan_shipment(model: AlgorithmModel, offer_id: str | None) -> Shipment:
    """What finishing would ship: the named offer, or else the best. Raises Conflict if it cannot."""
    if model.status in ("draft", "archived"):
        raise Conflict(f"model_{model.status}", f"Model {model.key} is not serving. Make it active first.")
    (assessment,) = assess([model])
    if offer_id is None:
        if (best := best_offer(assessment.arms)) is None:
            text = Message(
                "No arm that can be served has a pull, so there is no best. Name one in {offerId}."
            )
            raise Conflict("no_best_offer", text)
        return Shipment(assessment, best, bool(model.settings.personalize_by))
    arm = get_arm(model, offer_id)
    if arm.availability != "active":
        why = f"{arm.offer_id} is retired or outside its dates. Bring it back, or ship another."
        raise Conflict("no_eligible_offer", why, field="offerId")
    return Shipment(assessment, arm.offer_id, False)


@transaction.atomic
def finish_model(*, model: AlgorithmModel, offer_id: str | None, actor: str) -> AlgorithmModel:
    """Finishes a model on request. A finished model changes only if `offer_id` names another offer."""
    model = lock(model)
    if model.status != "finished" or offer_id is not None:
        shipment = plan_shipment(model, offer_id)
        if (shipment.offer_id, shipment.by_segment) != (model.shipped_offer, model.ships_by_segment):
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
        "decisions": decisions_made(shipment.assessment.arms.rows),
    }
    model.status, model.result = "finished", result
    model.shipped_offer, model.ships_by_segment = shipment.offer_id, shipment.by_segment
    model.save()
    words = result_in_words(shipment.offer_id, shipment.by_segment, result)
    audit(model, actor, "finish", words)
    arm = model.arms.get(offer_id=shipment.offer_id)
    announce_winner(shipment.assessment)
    announce_finish(model, words, {"label": arm.label, "payload": read_payloads([arm]).get(arm.pk)})
