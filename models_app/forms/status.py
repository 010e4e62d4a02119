"""Pausing, activating, archiving, finishing and deleting a model."""

import hashlib
import json
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from models_app.catalog.models import check_deletable, delete_model, update_model
from models_app.core import limit_wording
from models_app.core.inference.guardrails import against_the_baseline
from models_app.core.wording import moment, named
from models_app.errors import Conflict
from models_app.finishing.shipping import Shipment, catch_up_for_result, finish_model, plan_shipment
from models_app.forms.actions import ConfirmedForm, RehearsedForm, RoleAwareForm
from models_app.forms.fields import OfferField, offer_choices
from models_app.health.limits import limit_uses
from models_app.health.serving import serving_now
from models_app.models import AlgorithmModel
from models_app.repairs.previews import ChangePreview
from models_app.schemas.models import ModelBody


class FinishForm(RehearsedForm):
    needs, button_style = "edit", "primary"
    title, button = "Ship an offer", "Ship it"
    lead = "This finishes the model. You can reopen it."
    effects, blank_has_preview = "effects/finish.html", True

    offer_id = OfferField(label="Offer", required=False, empty_value=None)

    def prepare(self) -> None:
        best = "The best for each segment" if self.subject.settings.personalize_by else "The best"
        shippable = self.subject.arms.filter(status="active", withheld_by="")
        offers = {"", *shippable.values_list("offer_id", flat=True)}
        choices = offer_choices(self.subject, best)
        self.fields["offer_id"].widget.choices = [choice for choice in choices if choice[0] in offers]

    @cached_property
    def shipment(self) -> Shipment:
        catch_up_for_result(self.subject)
        return plan_shipment(self.subject, self.cleaned_data["offer_id"])

    def side_effects(self) -> list[str]:
        """A sentence for each metric on which what would be shipped is, or seems, worse than the baseline."""
        assessment, standing = self.shipment.assessment, self.shipment.assessment.arms.standing
        offers, clear = standing.offers, dict[str, None]()
        served = standing.active
        if not self.shipment.by_segment:
            served = np.array([offer == self.shipment.offer_id for offer in offers])
        for measured, found in zip(assessment.measured, assessment.metrics, strict=True):
            worse = served & np.array([found.judgement(offer) == "worse" for offer in offers])
            clear |= dict.fromkeys(text for _, text in against_the_baseline(standing, measured, worse))
        unclear = [each.evidence for each in assessment.harms if served[each.arm] and not each.is_clear]
        return [*clear, *(f"{text} That is not clear yet." for text in unclear if text not in clear)]

    def restrictions(self) -> Iterator[tuple[str, str]]:
        """The audience and limits that go on binding the shipped offer, each as a lead and the rest."""
        if self.shipment.by_segment:
            return
        arms = self.shipment.assessment.arms
        row = arms.rows[arms.standing.offers.index(self.shipment.offer_id)]
        whom = [f"only if {limit_wording.audience(json.loads(row.audience))}"] if row.audience else []
        whom += [limit_wording.limit(each.setting) for each in arms.model.settings.caps_of(row.limits)]
        if whom:
            yield "Not everyone gets it", "; ".join(whom)
        for use in limit_uses(arms.model, [row])[row.id]:
            setting = use.limit.setting
            if use.is_reached:
                until = f"until {moment(row.exhausted_until or 0)}" if row.comes_back else "any more"
                yield f"Nobody gets it {until}", f"it is {row.state}, with {limit_wording.limit(setting)}"
            elif use.used is not None:
                left = limit_wording.used(setting["max"] - use.used)
                lead = "It rests at its limit" if use.limit.meter.window else "It stops at its limit"
                yield lead, f"{limit_wording.limit(setting)}, with {left} left"

    def dry_run(self) -> ChangePreview:
        if self.shipment.is_shipped:
            what = "the best for each segment" if self.shipment.by_segment else named(self.shipment.offer_id)
            text = f"The model is already finished, and ships {what}. To ship another offer, choose it."
            raise Conflict("conflict", text)
        return ChangePreview()

    def _values_hash(self) -> str:
        """Also hashes the previewed offer, so that confirming cannot ship a different one."""
        shown = self.attempt(self.dry_run) and (self.shipment.by_segment or self.shipment.offer_id)
        return super()._values_hash() + hashlib.sha256(ascii(shown).encode()).hexdigest()

    def perform(self, actor: str) -> AlgorithmModel:
        offer_id = self.cleaned_data["offer_id"]
        return finish_model(model=self.subject, offer_id=offer_id, actor=actor, choose_again=True)

    def success_text(self) -> str:
        return f"The model is finished. {serving_now(self.result)}"


class ModelStatusForm(RoleAwareForm, RehearsedForm):
    needs, button_style = "edit", "primary"
    success = "The model is {result.status}."

    def __init__(self, *args: Any, status: str, role: str) -> None:
        super().__init__(*args, role=role)
        start = {"paused": "Resume", "finished": "Reopen"}.get(self.subject.status, "Activate")
        verb = {"active": start, "paused": "Pause", "archived": "Archive"}[status]
        self.title, self.button = f"{verb} this model?", f"{verb} the model"
        self.status, self.effects = status, f"effects/model_{status}.html"

    def obstacle(self) -> str | None:
        now = self.subject.status
        if now == self.status:
            return f"The model is already {now}."
        if self.status == "paused" and now != "active":
            return f"Only an active model can be paused, and this one's status is {now}."
        return None

    def perform(self, actor: str) -> AlgorithmModel:
        body = ModelBody.parse({"status": self.status})
        return update_model(model=self.subject, body=body, actor=actor, role=self.role)


class DeleteModelForm(ConfirmedForm):
    title = button = "Delete the model"
    effects, success = "effects/delete_model.html", "Deleted {subject.key}."

    def prepare(self) -> None:
        self.must_type = self.subject.key

    def dry_run(self) -> ChangePreview:
        check_deletable(self.subject)
        return ChangePreview()

    def perform(self, actor: str) -> None:
        delete_model(model=self.subject, actor=actor)
