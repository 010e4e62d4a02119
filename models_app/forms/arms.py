"""Adding an arm, and changing its label or its status."""

from typing import Any

from django import forms

from models_app.catalog.arms import add_arm, change_arm
from models_app.catalog.retiring import Retirement, plan_retirement, retire_arms
from models_app.core.wording import counted
from models_app.forms.actions import ActionForm, ConfirmedForm
from models_app.forms.fields import LinesField, PriorFields, one_name
from models_app.models import Arm
from models_app.repairs.previews import ChangePreview
from models_app.schemas.models import ArmChange, NewArm, RetireArms


def _change(arm: Arm, changes: dict[str, Any], actor: str) -> Arm:
    return change_arm(model=arm.model, offer_id=arm.offer_id, body=ArmChange.parse(changes), actor=actor)


class NewArmForm(PriorFields, ActionForm):
    needs, title, button, success = "edit", "Add an arm", "Add the arm", "Added {result.offer_id}."
    lead = "It can be served from the next score. A prior gives it a starting estimate without adding pulls."

    offer_id = forms.CharField(label="Offer id")
    label = forms.CharField(required=False)
    field_order = ["offer_id", "label"]

    def clean_offer_id(self) -> str:
        return one_name(self.cleaned_data["offer_id"])

    def perform(self, actor: str) -> Arm:
        body = NewArm.parse({**self.api_values("offerId", "label"), "prior": self.prior()})
        return add_arm(model=self.subject, body=body, actor=actor)


class LabelForm(ActionForm):
    needs, title, button = "edit", "Label an arm", "Save the label"
    success = "Saved the label of {subject.offer_id}."

    offer_id = forms.CharField(disabled=True, strip=False, help_text="Callers use it, so it cannot change.")
    label = forms.CharField(
        required=False, show_hidden_initial=True, help_text="Shown beside the offer id on these pages."
    )

    def prepare(self) -> None:
        self.initial = forms.model_to_dict(self.subject, list(self.fields))

    def perform(self, actor: str) -> Arm:
        return _change(self.subject, {name: self.cleaned_data[name] for name in self.changed_data}, actor)


class ArmForm(ActionForm):
    """One row of the admin's table of arms."""

    label = forms.CharField(required=False, show_hidden_initial=True)
    status = forms.ChoiceField(choices=Arm.STATUSES, show_hidden_initial=True)

    def prepare(self) -> None:
        self.initial = forms.model_to_dict(self.subject, list(self.fields))
        for name, field in self.fields.items():
            field.widget.attrs["aria-label"] = f"{name.capitalize()} of {self.subject.offer_id}"

    def perform(self, actor: str) -> Arm:
        return _change(self.subject, {name: self.cleaned_data[name] for name in self.changed_data}, actor)


class ArmStatusForm(ConfirmedForm):
    needs, button_style = "edit", "primary"
    success = "{result.offer_id} is {result.status}."

    def __init__(self, *args: Any, status: str) -> None:
        super().__init__(*args)
        verb = {"active": "Bring back", "retired": "Retire"}[status]
        self.title, self.button = f"{verb} {self.subject.offer_id}?", f"{verb} the arm"
        self.status, self.effects = status, f"effects/arm_{status}.html"

    def obstacle(self) -> str | None:
        arm = self.subject
        return f"{arm.offer_id} is already {arm.status}." if arm.status == self.status else None

    def other_active_arms(self) -> int:
        return self.subject.model.arms.filter(status="active").exclude(pk=self.subject.pk).count()

    def perform(self, actor: str) -> Arm:
        return _change(self.subject, {"status": self.status}, actor)


class RetireArmsForm(ConfirmedForm):
    needs, title, button, effects = (
        "edit",
        "Retire several arms",
        "Retire the arms",
        "effects/retire_arms.html",
    )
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
