"""Adding an arm, and changing its content, dates, weight or status."""

import json
from typing import Any, Self

from django import forms
from django.db import transaction
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html

from models_app.catalog.arms import add_arm, change_arm
from models_app.catalog.layouts import Layout
from models_app.catalog.payloads import read_payloads
from models_app.catalog.retiring import Retirement, plan_retirement, retire_arms
from models_app.core import limit_wording, metric_wording
from models_app.core.wording import counted, named
from models_app.errors import Cause
from models_app.forms.actions import ActionForm, RehearsedForm, RestrictingForm
from models_app.forms.base import field_name
from models_app.forms.features import FeaturesField, check_numbers, features_help, features_in, features_text
from models_app.forms.fields import LinesField, PriorFields, one_name
from models_app.forms.limits import AudienceField, LimitsField
from models_app.forms.moments import MomentField
from models_app.forms.payloads import PayloadField, payload_in, payload_text
from models_app.forms.rehearsal import why_unserved
from models_app.forms.requests import can
from models_app.forms.weights import uses_weights, weight_field
from models_app.health.serving import serving_now
from models_app.models import Arm
from models_app.repairs.previews import ChangePreview
from models_app.repairs.resets import reset_offer
from models_app.schemas.models import ArmChange, NewArm, RetireArms
from models_app.schemas.repairs import ResetOffer


def _change(arm: Arm, changes: dict[str, Any], actor: str, *, may_release: bool = False) -> Arm:
    body = ArmChange.parse(changes)
    return change_arm(model=arm.model, offer_id=arm.offer_id, body=body, actor=actor, may_release=may_release)


def _but_unserved(arm: Arm) -> str:
    """The end of a sentence about an active arm, if score cannot serve it."""
    why = why_unserved(arm.availability)
    return (
        f", but is not served, since {why}"
        if why and arm.offer_id not in serving_now(arm.model).chances
        else ""
    )


class NewArmForm(PriorFields, ActionForm):
    needs, title, button = "edit", "Add an arm", "Add the arm"
    lead = "A prior gives it a starting estimate without adding pulls."

    offer_id = forms.CharField(label="Offer id")
    label = forms.CharField(required=False)
    field_order = ["offer_id", "label"]

    def clean_offer_id(self) -> str:
        return one_name(self.cleaned_data["offer_id"])

    def content(self) -> dict[str, Any]:
        return self.api_values("label")

    def perform(self, actor: str) -> Arm:
        body = NewArm.parse({**self.api_values("offerId"), **self.content(), "prior": self.prior()})
        return add_arm(model=self.subject, body=body, actor=actor)

    def success_text(self) -> str:
        return f"Added {named(self.result.offer_id)}."


class OfferFields(ActionForm):
    """What an offer shows, when, to whom and how often."""

    payload = PayloadField(
        required=False,
        show_hidden_initial=True,
        help_text="Optional. What your page or app needs to show it, such as a title, an image and a link. "
        "Score returns it.",
    )
    features = FeaturesField(required=False, show_hidden_initial=True)
    starts_at = MomentField(show_hidden_initial=True, label="Starts", help_text="Blank is at once.")
    ends_at = MomentField(
        show_hidden_initial=True,
        label="Ends",
        help_text="Blank is never.",
        if_past="The offer will not be served.",
    )

    def prepare(self) -> None:
        assert self.model
        self.fields["features"].help_text = features_help(self.model)
        if uses_weights(self.model):
            said = "Its part of the fixed split, against the other arms' weights."
            self.fields["weight"] = weight_field(initial=1.0, help_text=said)
        settings = self.model.settings
        said = "It is not served while any of these is reached. Leave the time blank for all time."
        if settings.limits:  # escaped, since the admin does not escape a help text
            said = format_html("{} Settings adds: {}.", said, limit_wording.limits(settings.limits))
        self.limits = LimitsField(settings, self.model, help_text=said)
        self.fields |= {"audience": AudienceField(self.model), "limits": self.limits}

    def _refuse(self, cause: Cause) -> None:
        assert self.model
        if cause.field == ("limits",) and self.limits.blame(self.model.settings, self["limits"].data):
            cause = Cause(cause.field, "correct the marked limit.")
        super()._refuse(cause)

    def clean_features(self) -> str:
        field = self["features"]
        if self.model and not field.field.disabled:
            shown = self.data.get(field.html_initial_name, field.initial or "")
            check_numbers(self.model, field.data or "", shown, getattr(self.subject, "offer_id", ""))
        return str(self.cleaned_data["features"])

    def content(self) -> dict[str, Any]:
        return self.api_values("label", "startsAt", "endsAt", "audience", "limits") | {
            "payload": payload_in(self.cleaned_data.get("payload", "")),
            "features": features_in(self.cleaned_data.get("features", "")),
            "weight": self.cleaned_data.get("weight"),
        }


class NewOfferForm(OfferFields, NewArmForm):
    field_order = ["offer_id", "label", "payload", "features", "starts_at", "ends_at"]


class OfferForm(RestrictingForm, OfferFields):
    needs, title, button = "edit", "Edit an offer", "Save"

    offer_id = forms.CharField(disabled=True, strip=False, help_text="Callers use it, so it cannot change.")
    label = forms.CharField(
        required=False, show_hidden_initial=True, help_text="Shown on these pages, and returned by score."
    )
    field_order = ["offer_id", "label"]

    def __init__(self, *args: Any, may_reset: bool = False, **kwargs: Any) -> None:
        self.may_reset = may_reset
        super().__init__(*args, **kwargs)

    @classmethod
    def from_request(cls, request: HttpRequest, subject: Any = None, **options: Any) -> Self:
        return super().from_request(request, subject, may_reset=can(request, "manage"), **options)

    def prepare(self) -> None:
        super().prepare()
        arm = self.subject
        self.initial = forms.model_to_dict(arm, list(self.fields))
        self.initial["payload"] = payload_text(read_payloads([arm]).get(arm.pk))
        self.initial["features"] = features_text(arm.feature_values)
        self.initial |= {name: json.loads(getattr(arm, name) or "null") for name in ("audience", "limits")}
        if Layout.of(arm.model).combination(arm.offer_id):
            del self.fields["payload"]
            said = 'The layout sets its features and its payload. <a href="{}">Edit the layout</a>.'
            self.fields["features"].help_text = format_html(said, reverse("layout", args=[arm.model.key]))
            self.fields["features"].disabled = True
        if not arm.pulls:
            return
        earned = f"Its {counted(arm.pulls, 'pull')} came from what it has shown so far."
        if self.may_reset:
            control = " It restarts the comparison with the control group." * bool(arm.model.settings.control)
            self.fields["reset"] = forms.BooleanField(
                required=False,
                label="Also reset the arm",
                help_text=f"{earned} Reset it if visitors will see a different offer, but not for a typing "
                f"mistake.{control} A reset can be undone from History.",
            )
        else:
            self.lead = f"{earned} If visitors will see a different offer, ask an admin to reset the arm."

    @transaction.atomic
    def perform(self, actor: str) -> Arm:
        changes = {
            name: value for name, value in self.content().items() if field_name(name) in self.changed_data
        }
        arm = _change(self.subject, changes, actor)
        if self.cleaned_data.get("reset"):
            reset_offer(model=arm.model, body=ResetOffer.parse({"offerId": arm.offer_id}), actor=actor)
        return arm

    def success_text(self) -> str:
        reset = ", and reset it" if self.cleaned_data.get("reset") else ""
        return f"Saved {named(self.subject.offer_id)}{reset}."


class ArmForm(ActionForm):
    """One row of the admin's table of arms."""

    label = forms.CharField(required=False, show_hidden_initial=True)
    status = forms.ChoiceField(choices=Arm.STATUSES, show_hidden_initial=True)

    def prepare(self) -> None:
        if uses_weights(self.subject.model):
            self.fields["weight"] = weight_field()
        self.initial = forms.model_to_dict(self.subject, list(self.fields))
        for name, field in self.fields.items():
            field.widget.attrs["aria-label"] = f"{name.capitalize()} of {self.subject.offer_id}"

    def perform(self, actor: str) -> Arm:
        return _change(self.subject, {name: self.cleaned_data[name] for name in self.changed_data}, actor)


class ArmStatusForm(RehearsedForm):
    needs, button_style = "edit", "primary"

    def __init__(self, *args: Any, status: str) -> None:
        super().__init__(*args)
        verb = {"active": "Bring back", "retired": "Retire"}[status]
        self.title, self.button = f"{verb} {named(self.subject.offer_id)}?", f"{verb} the arm"
        self.status, self.effects = status, f"effects/arm_{status}.html"

    def obstacle(self) -> str | None:
        arm = self.subject
        return f"{named(arm.offer_id)} is already {arm.status}." if arm.status == self.status else None

    def perform(self, actor: str) -> Arm:
        return _change(self.subject, {"status": self.status}, actor)

    def success_text(self) -> str:
        arm = self.result
        return f"{named(arm.offer_id)} is {arm.status}{_but_unserved(arm)}."


class ReleaseForm(RehearsedForm):
    """Lets an arm that a guardrail withheld be served again. No other form does."""

    needs, button_style = "edit", "primary"
    button, effects = "Release the arm", "effects/release.html"

    def prepare(self) -> None:
        self.title = f"Release {named(self.subject.offer_id)}?"
        metric = self.subject.model.settings.guarded.get(self.subject.withheld_by)
        self.guardrail = metric and metric_wording.guardrail(metric)

    def obstacle(self) -> str | None:
        arm = self.subject
        if not arm.withheld_by:
            return f"{named(arm.offer_id)} is not withheld."
        return f"{named(arm.offer_id)} is retired. Bring it back first." if arm.status == "retired" else None

    def perform(self, actor: str) -> Arm:
        return _change(self.subject, {"status": "active"}, actor, may_release=True)

    def success_text(self) -> str:
        return f"{named(self.result.offer_id)} is released{_but_unserved(self.result)}."


class RetireArmsForm(RehearsedForm):
    needs, title, button = "edit", "Retire several arms", "Retire the arms"
    effects = "effects/retire_arms.html"
    lead = "Retires the active arms that meet every filter that you fill in."

    keep = LinesField(required=False, label="All but these offers", help_text="One offer id to a line.")
    offer_ids = LinesField(required=False, label="Only these offers", help_text="One offer id to a line.")
    max_pulls = forms.IntegerField(
        required=False,
        min_value=0,
        label="With at most this many pulls",
        help_text="0 finds the arms with none.",
    )

    def _body(self) -> RetireArms:
        return RetireArms.parse(
            {**self.api_values("offerIds", "keep"), "maxPulls": self.cleaned_data["max_pulls"]}
        )

    def dry_run(self) -> ChangePreview:
        self.plan = plan_retirement(self.subject, self._body())
        self.changes_nothing = not self.plan.offer_ids
        return ChangePreview()

    def perform(self, actor: str) -> Retirement:
        return retire_arms(model=self.subject, body=self._body(), actor=actor)

    def success_text(self) -> str:
        arms = counted(len(self.result.offer_ids), "arm")
        return f"Retired {arms}, which leaves {self.result.still_active:,} active."
