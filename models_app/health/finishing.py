"""Finishing a model: by hand, or by the sweep that acts on `finishWhen`."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

import numpy as np
from django.db import transaction

from models_app.catalog.arm_queries import get_arm
from models_app.catalog.audit import audit
from models_app.catalog.finishing import decisions_made
from models_app.catalog.learned import Learned
from models_app.catalog.locks import lock
from models_app.catalog.payloads import read_payloads
from models_app.catalog.turns import Turn
from models_app.catalog.visits import earliest, visit_models
from models_app.core import clock
from models_app.core.arms import Mask
from models_app.core.evidence.belief import Belief
from models_app.core.evidence.fitting import fit
from models_app.core.finishing import Progress, Reason, Result, conditions_met, expected_loss, result_in_words
from models_app.errors import Conflict, Message
from models_app.health.alerts import announce_finish, announce_winner
from models_app.health.assessments import Assessment, assess
from models_app.health.records import read_records
from models_app.health.remnants import latest_attributes
from models_app.health.standings import ModelArms
from models_app.models import AlgorithmModel

_SAMPLED_VISITORS, _SAMPLED_CELLS = 50, 400
#: While one of these findings is open, the evidence finishes no model.
_BROKEN_TRACKING = ("only_successes", "outcomes_gap")


def _contenders(arms: ModelArms) -> Mask:
    """The arms that can be served or, if a campaign's dates have all run out, those that ended."""
    active = arms.standing.active
    return active if active.any() else np.array([row.status == "ended" for row in arms.rows], dtype=bool)


def _best_offer(arms: ModelArms) -> str | None:
    """None while nothing has been learned."""
    index = arms.learned.best(_contenders(arms))
    return None if index is None else arms.standing.offers[index]


def _usual_offer(arms: ModelArms) -> str:
    """What to ship when nothing has been learned: the control, the fallback, or else the first arm."""
    offers = [arms.standing.offers[at] for at in np.flatnonzero(_contenders(arms)).tolist()]
    config = arms.model.settings
    named = [config.control["offerId"] if config.control else None, config.fallback_offer]
    return next((offer for offer in named if offer is not None and offer in offers), offers[0])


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
        return _best_offer(self.assessment.arms) == self.offer_id

    @cached_property
    def expected_loss(self) -> float | None:
        """None while nothing has been learned."""
        arms = self.assessment.arms
        return self._loss(arms.learned) if _best_offer(arms) else None

    def confirmed_loss(self) -> float | None:
        """The worse of two readings, for a finish that nobody looks at first.

        The usual one allows for rewards that are still on their way and adds the very latest counts. After a
        burst of traffic, either can flatter the offer that was served most. The second does neither.
        """
        arms = self.assessment.arms
        evidence = fit(replace(read_records(arms), silence_counts=False))
        if evidence is None or self.expected_loss is None:
            return None
        return max(self.expected_loss, self._loss(arms.learned.by_another_fit(evidence)))

    def _loss(self, learned: Learned) -> float:
        arms = self.assessment.arms
        active = _contenders(arms)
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
    """Of that offer or, without one, of the best."""
    if model.status in ("draft", "archived"):
        raise Conflict(f"model_{model.status}", f"Model {model.key} is not serving. Make it active first.")
    (assessment,) = assess([model])
    if offer_id is None:
        if (best := _best_offer(assessment.arms)) is None:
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
    """Sent again, it changes nothing. A finished model can be made to ship another offer by naming it."""
    model = lock(model)
    if model.status != "finished" or offer_id is not None:
        shipment = plan_shipment(model, offer_id)
        if (shipment.offer_id, shipment.by_segment) != (model.shipped_offer, model.ships_by_segment):
            _ship(model, shipment, "request", actor)
    return model


def finish_models(*, seconds: float = 5) -> int:
    """Finishes the active models whose rule is met. Returns how many."""
    active = AlgorithmModel.objects.filter(status="active")
    return visit_models("finish", _visit, seconds=seconds, among=active, forgiving=True)


def _visit(model: AlgorithmModel, _deadline: float) -> Turn:
    rule, started = model.config.get("finishWhen"), clock.now()
    if not rule:
        return Turn()
    (assessment,) = assess([model])
    if _finish_if_due(assessment):
        return Turn(1)
    ends_at = clock.to_micros(datetime.fromisoformat(rule["at"])) if "at" in rule else None
    return Turn(0, earliest([ends_at, assessment.outdated_at], after=started))


def _finish_if_due(assessment: Assessment) -> bool:
    arms, seen, verdict = assessment.arms, assessment.arms.model, assessment.verdict
    rule = seen.settings.finish_when
    if rule is None or not _contenders(arms).any():
        return False
    offer_id = _best_offer(arms) or _usual_offer(arms)  # a deadline holds even if nobody came
    shipment = Shipment(assessment, offer_id, bool(seen.settings.personalize_by))
    progress = Progress(clock.utcnow(), decisions_made(seen))
    if _can_trust(assessment, progress.decisions):
        loss = shipment.expected_loss if "expectedLoss" in rule else None
        if loss is not None and loss <= rule["expectedLoss"]:
            loss = shipment.confirmed_loss()
        progress = progress._replace(expected_loss=loss, has_winner=verdict.offer_id == offer_id)
    if not (met := conditions_met(rule, progress)):
        return False
    with transaction.atomic():
        model = lock(seen)
        # Another worker, or a person, may have got there first. The next sweep then looks again.
        if model.updated_at != seen.updated_at:
            return False
        _ship(model, shipment, met[0], "worker")
    return True


def _can_trust(assessment: Assessment, decisions: int) -> bool:
    """Whether there is a choice, and evidence about it that is more than an accident of reporting."""
    arms = assessment.arms
    stats, own_pulls = arms.standing.stats, sum(row.pulls - row.opening_pulls for row in arms.rows)
    has_failures = arms.standing.continuous or stats.total_reward.sum() < stats.pulls.sum()
    return bool(
        arms.standing.active.sum() > 1
        and arms.learned.fit is not None
        and has_failures
        and 2 * own_pulls >= decisions  # at first, successes are counted and failures are still waited for
        and not any(finding.code in _BROKEN_TRACKING for finding in assessment.findings)
    )


def _ship(model: AlgorithmModel, shipment: Shipment, reason: Reason, actor: str) -> None:
    result: Result = {
        "finishedAt": clock.iso(clock.utcnow()),
        "reason": reason,
        "proven": shipment.proven,
        "wasBest": shipment.is_best,
        "expectedLoss": shipment.expected_loss,
        "decisions": decisions_made(model),
    }
    model.status, model.result = "finished", result
    model.shipped_offer, model.ships_by_segment = shipment.offer_id, shipment.by_segment
    model.save()
    words = result_in_words(shipment.offer_id, shipment.by_segment, result)
    audit(model, actor, "finish", words)
    arm = model.arms.get(offer_id=shipment.offer_id)
    announce_winner(shipment.assessment)
    announce_finish(model, words, {"label": arm.label, "payload": read_payloads([arm]).get(arm.pk)})
