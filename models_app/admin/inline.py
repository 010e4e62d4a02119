"""A model's settings with a page of its arms, saved together."""

from typing import Any

from django.core.paginator import Paginator
from django.db import transaction
from django.db.models import Q
from django.http import QueryDict

from models_app.forms.actions import ActionForm
from models_app.forms.arms import ArmForm, NewArmForm
from models_app.forms.models import SettingsForm
from models_app.forms.weights import uses_weights
from models_app.models import AlgorithmModel

#: Each arm posts up to seven fields, and Django refuses a request with more than 1,000.
ARMS_A_PAGE = 50


class ModelWithArms:
    def __init__(self, model: AlgorithmModel, query: QueryDict, data: QueryDict | None, role: str) -> None:
        self.search = query.get("arm", "").replace("\x00", "").strip()
        found = model.arms.filter(Q(offer_id__icontains=self.search) | Q(label__icontains=self.search))
        self.page = Paginator(found, ARMS_A_PAGE).get_page(query.get("page"))
        arms: Any = self.page
        if data is not None:  # save the arms that were shown, even if the page has since changed
            shown = [pk for pk in data.getlist("arms") if pk.isdecimal() and len(pk) < 19]
            arms = model.arms.filter(pk__in=shown[:ARMS_A_PAGE])
        self.arms = [ArmForm(arm, data, prefix=f"arm-{arm.pk}") for arm in arms]
        self.new_arm = NewArmForm(
            model, data, prefix="new", empty_permitted=True, use_required_attribute=False
        )
        self.has_weights = uses_weights(model)
        self.settings = SettingsForm(model, data, role=role)

    @property
    def forms(self) -> list[ActionForm]:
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
