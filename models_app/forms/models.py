"""Creating a model, changing its settings or its status, and deleting it."""

from typing import Any

from django import forms
from pydantic.alias_generators import to_camel

from models_app.catalog.models import check_deletable, create_model, delete_model, update_model
from models_app.core.settings import Settings, about, settings_of
from models_app.forms.actions import ActionForm, ConfirmedForm
from models_app.forms.fields import LinesField, OfferField, offer_choices, setting_field
from models_app.models import AlgorithmModel
from models_app.repairs.previews import ChangePreview
from models_app.schemas.models import ModelBody

_ABOUT = ("name", "key", "description", "model_type", "status")


class ModelFields(ActionForm):
    """Each field carries the value that it was shown with, so only what the person changed is sent."""

    needs = "edit"

    name = forms.CharField(required=False)
    key = forms.CharField(help_text="Its name in the API. If it changes, callers must change too.")
    description = forms.CharField(required=False, widget=forms.Textarea({"rows": 2}))
    model_type = forms.ChoiceField(
        label="Policy", choices=AlgorithmModel.TYPES, help_text="Changing it keeps the counts."
    )
    status = forms.ChoiceField(
        choices=AlgorithmModel.STATUSES,
        help_text="Draft only previews. Paused serves the fallback. Archived refuses to score.",
    )

    def prepare(self) -> None:
        model = self.subject or AlgorithmModel(config={})
        self.initial = {name: getattr(model, name) for name in _ABOUT} | vars(
            Settings.from_json(model.config)
        )
        self.section_of: dict[str, str] = {}  # each setting's
        for setting in settings_of(Settings).values():
            field = setting_field(setting)
            if isinstance(field, OfferField):
                if self.subject is None:  # a new model has no offer to choose
                    continue
                field.widget.choices = offer_choices(model, "The leader")
            self.fields[setting.name], self.section_of[setting.name] = field, about(setting).section
        for field in self.fields.values():
            field.show_hidden_initial = True

    def sections(self) -> dict[str | None, list[forms.BoundField]]:
        sections: dict[str | None, list[forms.BoundField]] = {}
        for field in self:
            sections.setdefault(self.section_of.get(field.name, "Model"), []).append(field)
        return sections

    def changes(self) -> dict[str, Any]:
        """The changed fields, as the API takes them."""

        def changed(names: Any) -> dict[str, Any]:
            return {to_camel(name): self.cleaned_data[name] for name in self.changed_data if name in names}

        return {**changed(_ABOUT), "config": changed(self.section_of)}


class SettingsForm(ModelFields):
    title, button = "Settings", "Save the settings"
    lead = "Changes apply from the next decision, and keep the counts."
    success = "The settings are saved. They apply from the next decision."

    def propose(self, values: dict[str, Any]) -> None:
        """Shows these values in place of the stored ones, as if the person had typed them."""
        self.data = {self.add_initial_prefix(name): self[name].value() for name in self.fields}
        self.initial = {**self.initial, **values}
        self._bound_fields_cache.clear()  # type: ignore[attr-defined]

    def perform(self, actor: str) -> AlgorithmModel:
        return update_model(model=self.subject, body=ModelBody.parse(self.changes()), actor=actor)


class NewModelForm(ModelFields):
    title, button, success = "New model", "Create the model", "The model is created."
    lead = "A name and the offers are enough. The defaults suit most uses, and you can change them later."

    key = forms.CharField(required=False, help_text="Its name in the API. Blank makes one from the name.")
    offers = LinesField(
        required=False,
        rows=4,
        help_text="One offer id to a line. With none, the model adds the offers that callers send.",
    )

    def perform(self, actor: str) -> AlgorithmModel:
        arms: dict[str, Any] = {offer: {} for offer in self.cleaned_data["offers"]}
        body = self.changes() | self.api_values(*map(to_camel, _ABOUT))
        return create_model(body=ModelBody.parse({**body, "modelState": {"arms": arms}}), actor=actor)


class ModelStatusForm(ConfirmedForm):
    needs, button_style = "edit", "primary"
    success = "The model is {result.status}."

    def __init__(self, *args: Any, status: str) -> None:
        super().__init__(*args)
        start = "Resume" if self.subject.status == "paused" else "Activate"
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
        return update_model(model=self.subject, body=ModelBody.parse({"status": self.status}), actor=actor)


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
