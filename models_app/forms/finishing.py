"""The form that finishes a model by shipping an offer, and the settings fields for `finishWhen`."""

import hashlib
from datetime import datetime
from typing import Any, Self

from django import forms
from django.http import HttpRequest

from models_app.core import clock
from models_app.core.settings import LEAST_LOSS, MOST_LOSS, FinishWhen
from models_app.finishing.shipping import Shipment, finish_model, plan_shipment
from models_app.forms.actions import ConfirmedForm
from models_app.forms.fields import MomentField, OfferField, offer_choices
from models_app.models import AlgorithmModel
from models_app.repairs.previews import ChangePreview
from models_app.schemas.types import MAX_COUNT

#: The field of each condition of `finishWhen`.
RULE_FIELDS = {
    "expectedLoss": "finish_loss",
    "decisions": "finish_decisions",
    "at": "finish_at",
    "winner": "finish_winner",
}


def rule_fields() -> dict[str, forms.Field]:
    return {
        "finish_loss": forms.FloatField(
            label="Finish at an expected loss of",
            required=False,
            min_value=LEAST_LOSS,
            max_value=MOST_LOSS,
            help_text="0.05 ships the best offer once that is expected to cost 5% of the reward, or less. "
            "The first of these four that is met finishes the model. With none, it goes on.",
        ),
        "finish_decisions": forms.IntegerField(
            label="Finish after this many decisions",
            required=False,
            min_value=1,
            max_value=MAX_COUNT,
            help_text="Where rewards come quickly, auto plans its exploring to fit.",
        ),
        "finish_at": MomentField(label="Finish at (UTC)"),
        "finish_winner": forms.BooleanField(
            label="Finish when a winner is proven",
            required=False,
            help_text="Between close offers, that may never happen.",
        ),
    }


def rule_as_fields(rule: FinishWhen | None) -> dict[str, Any]:
    values: dict[str, Any] = {name: (rule or {}).get(condition) for condition, name in RULE_FIELDS.items()}
    at = values["finish_at"] and datetime.fromisoformat(values["finish_at"]).replace(microsecond=0)
    return values | {"finish_at": at, "finish_winner": bool(values["finish_winner"])}


def rule_from_fields(values: dict[str, Any]) -> dict[str, Any] | None:
    values = values | {"finish_at": clock.optional_iso(values["finish_at"])}
    return {condition: values[name] for condition, name in RULE_FIELDS.items() if values[name]} or None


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
