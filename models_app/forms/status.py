"""Pausing, activating, archiving, finishing and deleting a model."""

import hashlib
from typing import Any, Self

from django.http import HttpRequest

from models_app.catalog.models import check_deletable, delete_model, update_model
from models_app.finishing.shipping import Shipment, finish_model, plan_shipment
from models_app.forms.actions import ConfirmedForm, RoleAwareForm
from models_app.forms.fields import OfferField, offer_choices
from models_app.models import AlgorithmModel
from models_app.repairs.previews import ChangePreview
from models_app.schemas.models import ModelBody


class FinishForm(ConfirmedForm):
    needs, button_style = "edit", "primary"
    title, button = "Ship an offer", "Ship it"
    lead = "This finishes the model. You can reopen it."
    effects, success = "effects/finish.html", "The model is finished."
    shipment: Shipment

    offer_id = OfferField(label="Offer", required=False, empty_value=None)

    @classmethod
    def from_request(cls, request: HttpRequest, subject: Any = None, **options: Any) -> Self:
        # Always bind the form, so that it opens with a preview: a blank offer means "the best".
        return cls(subject, request.POST if request.method == "POST" else request.GET, **options)

    def prepare(self) -> None:
        best = "The best for each segment" if self.subject.settings.personalize_by else "The best"
        self.fields["offer_id"].widget.choices = offer_choices(self.subject, best)

    def obstacle(self) -> str | None:
        model, offer_id = self.subject, self.cleaned_data.get("offer_id")
        shipping = None if model.ships_by_segment else model.shipped_offer
        if model.status == "finished" and offer_id in (None, shipping):
            return "The model is already finished. To ship another offer, choose it."
        return None

    def dry_run(self) -> ChangePreview:
        self.shipment = plan_shipment(self.subject, self.cleaned_data["offer_id"])
        return ChangePreview()

    def _values_hash(self) -> str:
        """Also hashes the previewed offer, so that confirming cannot ship a different one."""
        shown = self.preview() and (self.shipment.by_segment or self.shipment.offer_id)
        return super()._values_hash() + hashlib.sha256(ascii(shown).encode()).hexdigest()

    def perform(self, actor: str) -> AlgorithmModel:
        return finish_model(model=self.subject, offer_id=self.cleaned_data["offer_id"], actor=actor)


class ModelStatusForm(RoleAwareForm, ConfirmedForm):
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
