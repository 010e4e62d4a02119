"""The arms' weights in a fixed split."""

from typing import Any

import numpy as np
from django import forms

from models_app.catalog.models import update_model
from models_app.core.arms import ArmStats
from models_app.core.policies.fixed_split import FixedSplit
from models_app.core.wording import distinct_names, percent
from models_app.forms.actions import RehearsedForm, RoleAwareForm
from models_app.forms.units import NumberField
from models_app.health.serving import serving_now
from models_app.models import AlgorithmModel, Arm
from models_app.repairs.previews import ChangePreview
from models_app.schemas.models import MAX_WEIGHT, ModelBody

#: Each arm posts two fields, and Django refuses a request with more than 1,000.
_MOST_ARMS = 400


def uses_weights(model: AlgorithmModel) -> bool:
    challenger = model.settings.challenger
    return "fixed_split" in (model.model_type, challenger and challenger.model_type)


def weight_field(label: str = "Weight", **options: Any) -> forms.Field:
    return NumberField(label=label, min_value=0, max_value=MAX_WEIGHT, show_hidden_initial=True, **options)


class WeightsForm(RoleAwareForm, RehearsedForm):
    needs, button_style = "edit", "primary"
    title, button = "Change the weights", "Save the weights"
    lead = "Each arm's share of the split is its weight, divided by the sum of the weights."
    effects, success = "effects/weights.html", "The weights are saved. They apply from the next decision."

    class Media:
        js = [forms.Script("kaireon/weights.js", type="module")]

    def __init__(self, model: AlgorithmModel, data: Any = None, **options: Any) -> None:
        arms = list(model.arms.filter(status="active")[: _MOST_ARMS + 1]) if uses_weights(model) else []
        self.is_too_long = len(arms) > _MOST_ARMS
        self.arms = {} if self.is_too_long else {f"weight_{arm.pk}": arm for arm in arms}
        stored = {name: NumberField().prepare_value(arm.weight) for name, arm in self.arms.items()}
        if data:  # an arm that the page did not show keeps its weight
            data = stored | {f"initial-{name}": stored[name] for name in stored} | dict(data.items())
        super().__init__(model, None if self.arms and not data else data or {}, initial=stored, **options)

    @classmethod
    def suits(cls, subject: Any) -> bool:
        return uses_weights(subject)

    def prepare(self) -> None:
        names = distinct_names({arm.offer_id: arm.label for arm in self.arms.values()})
        self.servable = serving_now(self.subject).chances if self.arms else {}
        for name, arm in self.arms.items():
            self.fields[name] = weight_field(label=names[arm.offer_id])
            self.fields[name].widget.attrs["data-weight"] = arm.offer_id in self.servable
        self._show_shares({})

    def _show_shares(self, typed: dict[str, float]) -> None:
        weights = np.array([typed.get(name, arm.weight) for name, arm in self.arms.items()])
        eligible = np.array([arm.offer_id in self.servable for arm in self.arms.values()])
        stats = ArmStats(0 * weights, 0 * weights, weight=weights)
        shares = FixedSplit().probabilities(stats, eligible) if eligible.any() else 0 * weights
        for (name, arm), share, is_eligible in zip(self.arms.items(), shares, eligible, strict=True):
            said = f"{percent(share)} of the split" if is_eligible else f"Not served: {arm.state}"
            self.fields[name].help_text = self[name].help_text = said

    def obstacle(self) -> str | None:
        if not uses_weights(self.subject):
            policy = self.subject.get_model_type_display()
            return f"{policy} does not use weights. Choose the policy Fixed split in the settings."
        if self.is_too_long:
            return f"This page takes up to {_MOST_ARMS} active arms. Edit each arm, or use the API."
        return None if self.arms else "This model has no active arm. Add one first."

    def changes(self) -> list[tuple[Arm, float]]:
        """The arms whose weights the user changed, with their new weights."""
        typed = [(self.arms[name], self.cleaned_data[name]) for name in self.changed_data]
        return [(arm, weight) for arm, weight in typed if weight != arm.weight]

    def dry_run(self) -> ChangePreview:
        self.changes_nothing = not self.changes()
        self._show_shares({name: self.cleaned_data[name] for name in self.changed_data})
        return ChangePreview()

    def perform(self, actor: str) -> AlgorithmModel:
        arms = {arm.offer_id: {"weight": weight} for arm, weight in self.changes()}
        body = ModelBody.parse({"modelState": {"arms": arms}})
        return update_model(model=self.subject, body=body, actor=actor, role=self.role)
