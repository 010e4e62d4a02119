"""A model's settings with a page of its arms, saved together."""

from typing import Any

from django import forms
from django.core.paginator import Paginator
from django.db import transaction
from django.db.models import Q
from django.http import QueryDict

from models_app.catalog.arms import change_arm
from models_app.forms import NewArmForm, SettingsForm
from models_app.forms.base import ModelServiceForm
from models_app.models import AlgorithmModel, Arm
from models_app.schemas.models import ArmChange

#: Each arm posts five fields, and Django refuses a request with more than 1,000.
ARMS_A_PAGE = 50


class ArmForm(ModelServiceForm):
    label = forms.CharField(required=False, show_hidden_initial=True)
    status = forms.ChoiceField(choices=Arm.STATUSES, show_hidden_initial=True)

    def __init__(self, model: AlgorithmModel, arm: Arm, data: QueryDict | None) -> None:
        super().__init__(
            model, data, prefix=f"arm-{arm.pk}", initial={"label": arm.label, "status": arm.status}
        )
        self.arm = arm
        for name, field in self.fields.items():
            field.widget.attrs["aria-label"] = f"{name.capitalize()} of {arm.offer_id}"

    def perform(self, actor: str) -> Arm:
        body = ArmChange.parse({name: self.cleaned_data[name] for name in self.changed_data})
        return change_arm(model=self.model, offer_id=self.arm.offer_id, body=body, actor=actor)


class ModelWithArms:
    def __init__(self, model: AlgorithmModel, query: QueryDict, data: QueryDict | None) -> None:
        self.search = query.get("arm", "").replace("\x00", "").strip()
        found = model.arms.filter(Q(offer_id__icontains=self.search) | Q(label__icontains=self.search))
        self.page = Paginator(found, ARMS_A_PAGE).get_page(query.get("page"))
        arms: Any = self.page
        if data is not None:  # the arms that were shown, whatever the page holds by now
            shown = [pk for pk in data.getlist("arms") if pk.isdecimal() and len(pk) < 19]
            arms = model.arms.filter(pk__in=shown[:ARMS_A_PAGE])
        self.arms = [ArmForm(model, arm, data) for arm in arms]
        self.new_arm = NewArmForm(
            model, data, prefix="new", empty_permitted=True, use_required_attribute=False
        )
        self.settings = SettingsForm(model, data)

    @property
    def forms(self) -> list[ModelServiceForm]:
        return [*self.arms, self.new_arm, self.settings]

    @property
    def has_errors(self) -> bool:
        return any(form.errors for form in self.forms)

    def lock_fields(self) -> None:
        for form in self.forms:
            for field in form.fields.values():
                field.disabled = True

    def submit(self, actor: str) -> bool:
        """Saves all that changed, or nothing."""
        changed = [form for form in self.forms if form.has_changed()]
        if changed and not self.has_errors:
            with transaction.atomic():
                if not all(form.submit(actor) for form in changed):
                    transaction.set_rollback(True)
        return not self.has_errors
