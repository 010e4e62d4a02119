"""What one visitor may get now and why, worked out with the functions that score runs. It stores nothing."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from numpy.random import default_rng

from models_app.catalog.live import read_models
from models_app.catalog.usage import free_at, read_used
from models_app.core import clock, limit_wording
from models_app.core.allowances import Allowances
from models_app.core.arm_rows import ArmRow
from models_app.core.attribute_paths import value_at
from models_app.core.audiences import Audience
from models_app.core.control import is_held_out
from models_app.core.deciding import SERVING, own_chances
from models_app.core.eligibility import eligible_offers
from models_app.core.limits import EVERYONE, NEVER, customer_key
from models_app.core.wording import moment, named
from models_app.schemas.traffic import DecisionRequest
from models_app.serving.calls import ScoreCall
from models_app.serving.candidates import ArmChooser
from models_app.serving.recall import Recall


class Verdict(NamedTuple):
    offer_id: str
    chance: float | None  # None if the offer is not eligible
    reasons: list[str]
    room: list[str] = []  # what is used of each limit that is not reached


class Inquiry:
    """For a score that names no offers. `browser_address` is that of the caller, as in `ScoreCall`."""

    def __init__(self, uid: str, request: DecisionRequest, browser_address: int | None = None) -> None:
        models, arms = read_models([uid])
        self.model = model = models.named(uid)
        self.arms, self._now = arms[model.id], clock.now()
        self._call = ScoreCall(uid, [request], browser_address=browser_address).cleaned(model, ())
        self.request = request = self._call.requests[0]  # with no placeholder for an id
        self._customer = customer_key(uid, request.customer_id) if request.customer_id else None
        allowances = Allowances(model.config, self.arms)
        customers = [self._customer] if self._customer else []
        allowances.used = read_used(model.id, (arm.id for arm in self.arms), customers, self._now)
        self._used, self._barred = allowances.used, allowances.barred(self._customer, request.attributes)
        statuses = {arm.offer_id: arm.status for arm in self.arms}
        self.eligible = set(eligible_offers(statuses, barred=self._barred).offers)
        self.chances: dict[str, float] = {}
        #: What decides among the eligible offers, if it is not simply the policy.
        self.cause = ""
        if model.status not in SERVING:
            status = "a draft" if model.status == "draft" else model.status
            self.cause = f"The model is {status}, so every score is refused."
        elif not self.eligible:
            self.cause = "No offer is eligible, so a score is refused with no_eligible_offer."
        else:
            self._choose()

    def _choose(self) -> None:
        model, request = self.model, self.request
        chooser = ArmChooser(model, self.arms, default_rng())
        candidates, _ = chooser.candidates(request, {}, self._barred)
        if answer := Recall(model, [self._call]).sticky_answer(self._call, request, candidates):
            offer = self.arms[chooser.by_id[answer[0].arm_id]].offer_id
            until = clock.instant_of(answer[0].id) + self._call.sticky_window(model)
            self.chances = {offer: 1.0}
            self.cause = f"The model is sticky: this customer keeps {named(offer)} until {moment(until)}."
            return
        chances, is_held = own_chances(chooser.state, candidates.mask, request, chooser.rng, candidates.id)
        self.chances = dict(zip((arm.offer_id for arm in self.arms), chances.tolist(), strict=True))
        likeliest = named(self.arms[int(chances.argmax())].offer_id)
        if model.paused:
            self.cause = f"The model is {model.status}, and gives this visitor {likeliest}."
        elif is_held:
            gets = "the challenger's choice" if model.config.challenger else likeliest
            self.cause = f"This customer is held out in the control group, which gets {gets}."
        elif self._would_be_held_out():
            self.cause = (
                f"This customer would be held out, but may not get the control offer "
                f"{named(str(model.config.control_offer))}. So they are on neither side of the comparison."
            )
        elif model.policy.keeps_customers and request.customer_id:
            self.cause = f"The split always gives this customer {likeliest}, among these offers."

    def _would_be_held_out(self) -> bool:
        control, customer = self.model.config.control, self.request.customer_id
        return bool(control and customer and is_held_out(self.model.uid, customer, control["share"]))

    def verdict(self, arm: ArmRow) -> Verdict:
        reasons, room = [*self._unavailable(arm), *self._outside_audience(arm)], []
        for limit in self.model.config.binding_limits(arm.limits):
            if (who := self._customer if limit.meter.per_customer else EVERYONE) is None:
                continue
            used = self._used.get(who, {}).get((arm.id, limit.meter.id), 0)
            said = f"{limit_wording.limit(limit.setting)}, with {limit_wording.number(round(used, 6))} used"
            if limit.is_reached(used):
                at = free_at(self.model.id, arm.id, limit, who, used, self._now)
                frees = f"It frees at {moment(at)}" if at < NEVER else "It does not free by itself"
                reasons.append(f"A limit is reached: {said}. {frees}.")
            else:
                room.append(f"Within its limit of {said}.")
        if arm.offer_id not in self.eligible:
            return Verdict(arm.offer_id, None, reasons, room)
        chance = self.chances.get(arm.offer_id, 0.0)
        why = [] if chance else [self.cause or "It is eligible, but the policy gives it no traffic now."]
        return Verdict(arm.offer_id, chance, why, room)

    def _unavailable(self, arm: ArmRow) -> Iterator[str]:
        if arm.status == "scheduled" and arm.starts_at:
            yield f"It starts at {moment(arm.starts_at)}."
        if arm.status == "ended" and arm.ends_at:
            yield f"It ended at {moment(arm.ends_at)}."
        if arm.status != "active" and arm.withheld_by:
            yield f"The guardrail on {arm.withheld_by} withholds it."

    def _outside_audience(self, arm: ArmRow) -> Iterator[str]:
        attributes = self.request.attributes
        for name, allowed in json.loads(arm.audience or "{}").items():
            if Audience({name: allowed}).unmet(attributes):
                held: Any = value_at(attributes, name) if isinstance(attributes, dict) else None
                has = "missing" if held is None else json.dumps(held, ensure_ascii=False)[:200]
                condition = limit_wording.condition(name, allowed)
                yield f"It is only for visitors whose {condition}. Here it is {has}."
