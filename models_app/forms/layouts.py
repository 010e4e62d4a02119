"""The field for the parts of a layout, and the form that changes them."""

from copy import copy
from typing import Any

from django import forms
from pydantic_core import from_json, to_json

from models_app.catalog.features import FeatureNames
from models_app.catalog.layout_merging import Parts, merge
from models_app.catalog.layouts import Layout, follow_layout
from models_app.catalog.models import update_model
from models_app.catalog.spellings import Spellings
from models_app.core.wording import listed
from models_app.errors import KaireonError
from models_app.forms.actions import RehearsedForm, RoleAwareForm
from models_app.forms.base import refusal_text
from models_app.models import AlgorithmModel, Arm
from models_app.repairs.previews import ChangePreview
from models_app.schemas.features import MAX_COMBINATIONS
from models_app.schemas.models import ModelBody


def factors_in(text: str) -> Any:
    return from_json(text) if text else {}


def _parts(text: str) -> Parts:
    try:
        factors = ModelBody.parse({"factors": factors_in(text)}).factors or {}
    except KaireonError as error:
        raise forms.ValidationError(refusal_text(error)) from None
    return {name: levels for name, levels in factors.items() if levels}


class FactorsWidget(forms.Textarea):
    """JSON in a box. Its script puts a row for each value in its place, and counts the combinations."""

    class Media:
        css = {"all": ["kaireon/layout.css"]}
        js = [forms.Script("kaireon/layout.js", type="module")]


class FactorsField(forms.CharField):
    """Cleans to canonical JSON text, so that spacing is no change."""

    widget = FactorsWidget({"rows": 4, "spellcheck": "false", "data-factors": MAX_COMBINATIONS})

    def to_python(self, value: Any) -> str:
        try:
            if isinstance(factors := factors_in(str(super().to_python(value))), dict):
                return to_json(factors).decode() if factors else ""
        except ValueError:
            pass
        raise forms.ValidationError('Write JSON such as {"headline": ["a", "b"], "image": ["x", "y"]}.')


class LayoutForm(RoleAwareForm, RehearsedForm):
    needs, button_style = "edit", "primary"
    title, button = "Edit the layout", "Save the layout"
    lead = "Each combination of the parts' values is an arm. What a value has earned stays with its name."
    effects, success = "effects/layout.html", "The layout is saved. It applies from the next decision."

    factors = FactorsField(label="Parts", required=False, show_hidden_initial=True)

    def __init__(self, model: AlgorithmModel, data: Any = None, **options: Any) -> None:
        initial = {"factors": FactorsField().to_python(model.factors)}
        super().__init__(model, data if data and "factors" in data else None, initial=initial, **options)

    def clean_factors(self) -> str:
        """Brings a stale page up to date: only what its user changed is applied to the stored layout."""
        field, typed, stored = self["factors"], self.cleaned_data["factors"], self.initial["factors"]
        shown = field.field.clean(self.data.get(field.html_initial_name, stored))
        if shown == stored:
            return str(typed)
        merged, conflicts = merge(_parts(shown), _parts(typed), Layout.of(self.subject).factors)
        text = to_json(merged).decode() if merged else ""
        data: Any = copy(self.data)  # a request's own is read-only
        data[field.html_name], data[field.html_initial_name] = text, stored
        self.data = data
        if conflicts:
            theirs = listed([*conflicts[:5], *(["changed more"] if conflicts[5:] else [])])
            raise forms.ValidationError(
                f"While you were editing, someone {theirs}. Nothing was saved. "
                "Preview again to put your version in its place. Their other changes stay."
            )
        return text

    def _body(self) -> ModelBody:
        """The page shows the whole layout, so a part that it lacks is dropped."""
        typed = factors_in(self.cleaned_data["factors"])
        dropped = {name: None for name in Layout.of(self.subject).factors if name not in typed}
        return ModelBody.parse({"factors": typed | dropped if self.has_changed() else None})

    def dry_run(self) -> ChangePreview:
        model, old = self.subject, Layout.of(self.subject)
        new, arms = old.changed(self._body().factors), list(model.arms.all())
        self.changes_nothing, self.edits = new is old, list(new.changes_from(old))
        stored = {arm.offer_id for arm in arms}
        wanted = map(Spellings(stored).of, new.combinations)
        arms += [Arm(model=model, offer_id=offer_id) for offer_id in wanted if offer_id not in stored]
        self.followed = follow_layout(arms, old, new, FeatureNames(model, new.combinations))
        self.earned = sum(arm.pulls for arm in self.followed["updated"])
        return ChangePreview()

    def perform(self, actor: str) -> AlgorithmModel:
        return update_model(model=self.subject, body=self._body(), actor=actor, role=self.role)
