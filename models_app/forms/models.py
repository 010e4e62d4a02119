"""Creating a model, changing its settings, and adding an arm."""

from typing import Any

from django import forms
from pydantic.alias_generators import to_camel

from models_app.catalog.arms import add_arm
from models_app.catalog.models import create_model, update_model
from models_app.core.settings import Settings
from models_app.forms.base import ModelServiceForm, ServiceForm
from models_app.forms.fields import LinesField, OfferField, PriorFields, RewardsField, offer_choices
from models_app.models import AlgorithmModel, Arm
from models_app.schemas.config import Config
from models_app.schemas.models import ModelBody, NewArm

_ABOUT = ("name", "key", "description", "model_type", "status")


class ModelFields(ServiceForm):
    """Each field carries the value that it was shown with, so only what the person changed is sent."""

    SECTIONS: dict[str, tuple[str, ...]] = {
        "Model": _ABOUT,
        "Exploration": ("epsilon", "decay_rate", "min_epsilon", "initial_value"),
        "Rewards": (
            "reward_type", "outcome_rewards", "reward_wait_seconds", "require_impression",
            "attribution_seconds",
        ),
        "Serving": ("sticky_seconds", "auto_add_arms", "fallback_offer", "beacon_outcomes"),
    }  # fmt: skip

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
    epsilon = forms.FloatField(label="Epsilon (ε)")
    decay_rate = forms.FloatField()
    min_epsilon = forms.FloatField(label="Minimum epsilon")
    initial_value = forms.FloatField(required=False)
    reward_type = forms.ChoiceField(choices={"binary": "Binary", "continuous": "Continuous"})
    outcome_rewards = RewardsField(required=False, help_text="One to a line, such as purchase = 1.")
    reward_wait_seconds = forms.FloatField(required=False, label="Reward wait (seconds)")
    require_impression = forms.BooleanField(required=False)
    attribution_seconds = forms.FloatField(label="Attribution (seconds)")
    sticky_seconds = forms.FloatField(label="Sticky (seconds)")
    auto_add_arms = forms.BooleanField(required=False, label="Add arms automatically")
    fallback_offer = OfferField(required=False, empty_value=None)
    beacon_outcomes = LinesField(required=False, rows=2, help_text="One to a line.")

    def show(self, model: AlgorithmModel) -> None:
        config = model.settings
        self.initial = {
            **{name: getattr(model, name) for name in _ABOUT},
            **vars(config),
            "outcome_rewards": "\n".join(
                f"{name} = {value}" for name, value in config.outcome_rewards.items()
            ),
            "beacon_outcomes": "\n".join(config.beacon_outcomes),
            **self.initial,
        }
        for name, field in self.fields.items():
            field.show_hidden_initial = True
            if name in Config.model_fields:
                meaning = str(Config.model_fields[name].description).replace("Null", "Blank")
                field.help_text = f"{meaning} {field.help_text}".strip()

    def sections(self) -> list[tuple[str, list[forms.BoundField]]]:
        return [
            (title, [self[name] for name in names if name in self.fields])
            for title, names in self.SECTIONS.items()
        ]

    def changes(self) -> dict[str, Any]:
        """The changed fields, as the API takes them."""

        def changed(names: Any) -> dict[str, Any]:
            return {to_camel(name): self.cleaned_data[name] for name in self.changed_data if name in names}

        return {**changed(_ABOUT), "config": changed(Config.model_fields)}


class SettingsForm(ModelFields, ModelServiceForm):
    def __init__(self, model: AlgorithmModel, *args: Any, **kwargs: Any) -> None:
        super().__init__(model, *args, **kwargs)
        self.fields["fallback_offer"].widget.choices = offer_choices(model, "The leader")
        self.show(model)

    def propose(self, values: dict[str, Any]) -> None:
        """Shows these values in place of the stored ones, as if the person had typed them."""
        self.data = {self.add_initial_prefix(name): self[name].value() for name in self.fields}
        self.initial = {**self.initial, **values}
        self._bound_fields_cache.clear()  # type: ignore[attr-defined]

    def perform(self, actor: str) -> AlgorithmModel:
        return update_model(model=self.model, body=ModelBody.parse(self.changes()), actor=actor)


class NewModelForm(ModelFields):
    SECTIONS = {**ModelFields.SECTIONS, "Model": (*_ABOUT, "offers")}

    key = forms.CharField(required=False, help_text="Its name in the API. Blank makes one from the name.")
    offers = LinesField(
        required=False,
        rows=4,
        help_text="One offer id to a line. With none, the model adds the offers that callers send.",
    )
    fallback_offer = None  # type: ignore[assignment]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.show(AlgorithmModel(config=Settings().as_json()))

    def perform(self, actor: str) -> AlgorithmModel:
        arms: dict[str, Any] = {offer: {} for offer in self.cleaned_data["offers"]}
        body = self.changes() | {to_camel(name): self.cleaned_data[name] or None for name in _ABOUT}
        return create_model(body=ModelBody.parse({**body, "modelState": {"arms": arms}}), actor=actor)


class NewArmForm(PriorFields, ModelServiceForm):
    offer_id = forms.CharField(label="Offer id")
    label = forms.CharField(required=False)
    field_order = ["offer_id", "label"]

    def perform(self, actor: str) -> Arm:
        data = self.cleaned_data
        body = NewArm.parse({"offerId": data["offer_id"], "label": data["label"], "prior": self.prior()})
        return add_arm(model=self.model, body=body, actor=actor)
