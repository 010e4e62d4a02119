"""Creating a model, and changing its settings."""

import json
from collections.abc import Container, Mapping
from contextlib import suppress
from typing import Any, Self, cast

from django import forms
from django.db import transaction
from django.forms.widgets import Script
from django.http import HttpRequest
from pydantic.alias_generators import to_camel

from models_app.catalog.locks import lock
from models_app.catalog.models import (
    create_model,
    default_retention,
    update_model,
)
from models_app.catalog.roles import may_shorten_retention
from models_app.core.policies import POLICIES
from models_app.core.settings import (
    CONTROL_SHARE,
    LEAST_CONTROL_SHARE,
    MOST_CONTROL_SHARE,
    EpsilonGreedySettings,
    FinishWhen,
    Settings,
    about,
    goal_settings,
    settings_of,
)
from models_app.core.wording import counted
from models_app.finishing.rule import already_met
from models_app.forms.actions import ActionForm, RoleAwareForm
from models_app.forms.fields import (
    LinesField,
    OfferField,
    TickField,
    from_link,
    in_words,
    offer_choices,
    setting_field,
)
from models_app.forms.finishing import RULE_FIELDS, rule_as_fields, rule_fields, rule_from_fields
from models_app.forms.retention import allowed_retention, confirmation
from models_app.forms.units import PercentField
from models_app.models import AlgorithmModel
from models_app.schemas.models import ModelBody

_ABOUT = ("name", "key", "description", "model_type", "status")
_GOALS = {
    "click": "Clicks, or any other quick response",
    "purchase": "Purchases: a click alone earns nothing",
    "revenue": "Revenue: a purchase earns its amount",
}
_SET_BY_GOAL = ("reward_type", "initial_value", "outcome_rewards", "sticky_seconds")


def _as_fields(model: AlgorithmModel) -> dict[str, Any]:
    """What a model has stored, by form field. A setting with several parts has a field for each."""
    settings = Settings.from_json(model.config)
    control: Mapping[str, Any] = settings.control or {}
    return {
        **{name: getattr(model, name) for name in _ABOUT},
        **vars(settings),
        **rule_as_fields(settings.finish_when),
        "control": control.get("offerId"),
        "control_share": control.get("share"),
    }


class ModelFields(ActionForm):
    """A model's fields. Each also posts the value that it was shown with, to tell what the user changed."""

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

    class Media:
        js = [Script("kaireon/model-form.js", type="module")]

    def prepare(self) -> None:
        model = self.subject or AlgorithmModel(config={})
        self.initial = _as_fields(model)
        if model.shipped_offer is None:  # only shipping an offer makes a model finished
            self.fields["status"].choices = [  # type: ignore[attr-defined]
                each for each in AlgorithmModel.STATUSES.items() if each[0] != "finished"
            ]
        self.section_of: dict[str, str] = {}  # the page's section for each setting's field
        for setting in settings_of(Settings).values():
            if setting.name == "finish_when":
                for name, field in rule_fields().items():
                    self.fields[name], self.section_of[name] = field, about(setting).section
                continue
            if setting.name in ("metrics", "objective"):
                continue
            field = setting_field(setting)
            if setting.name == "control":
                self._add_control(model, field, about(setting).section)
                continue
            if isinstance(field, OfferField):
                if self.subject is None:  # a new model has no offer to choose
                    continue
                field.widget.choices = offer_choices(model, "The leader")
            self.fields[setting.name], self.section_of[setting.name] = field, about(setting).section
        for field in self.fields.values():
            field.show_hidden_initial = True

    def _add_control(self, model: AlgorithmModel, offer: forms.Field, section: str) -> None:
        """Adds the `control` setting, which takes two fields: the offer and the share."""
        if self.subject is None:
            offer.widget, offer.help_text = forms.TextInput(), f"One of the offers above. {offer.help_text}"
        else:
            offer.widget.choices = offer_choices(model, "No control group")
        share = PercentField(
            label="Control share",
            least=LEAST_CONTROL_SHARE,
            most=MOST_CONTROL_SHARE,
            help_text=f"Blank is {CONTROL_SHARE:.0%} of visitors. "
            "Changing the offer or the share starts a new comparison.",
        )
        for name, field in {"control": offer, "control_share": share}.items():
            self.fields[name], self.section_of[name] = field, section

    def values(self) -> dict[str, Any]:
        """What the model will have: the fields that the user changed, and what is stored for the others."""
        changed = {name: value for name, value in self.cleaned_data.items() if name in self.changed_data}
        return _as_fields(self.subject) | changed if self.subject else self.cleaned_data

    def clean(self) -> dict[str, Any] | None:
        values = self.values()
        for name, why in self._ignored(values).items():
            if name in self.changed_data and name in self.cleaned_data:
                back = in_words(self.fields[name], self[name].initial)
                if self.cleaned_data[name] != self[name].initial:
                    self.add_error(name, f"{why}, or put this back to {back}.")
        return super().clean()

    def _ignored(self, values: dict[str, Any]) -> dict[str, str]:
        """The fields that would have no effect, given the others, and what would give them one."""
        ignored, types = {}, AlgorithmModel.TYPES
        policy, reward_type = values.get("model_type", ""), values.get("reward_type")
        if policy in POLICIES and not issubclass(POLICIES[policy], EpsilonGreedySettings):
            why = f"{types[policy]} does not use this. Choose the policy {types['epsilon_greedy']}"
            ignored = dict.fromkeys(vars(EpsilonGreedySettings()), why)
            if values.get("initial_value") == Settings().changed({"reward_type": reward_type}).initial_value:
                del ignored["initial_value"]  # it only follows the reward type
        if reward_type == "binary":
            ignored["reward_cap"] = "Binary rewards have no cap. Make the reward type continuous"
        if values.get("control_share") and not values.get("control"):
            ignored["control_share"] = "There is no control offer to give this share to. Choose one"
        return ignored

    def config(self, names: Container[str]) -> dict[str, Any]:
        """The settings of these fields, as the API takes them."""
        values = self.values()
        config = {to_camel(name): values[name] for name in self.section_of if name in names}
        if "control" in config or "controlShare" in config:
            offer, share = values["control"], values["control_share"]
            config.pop("controlShare", None)
            config["control"] = offer and {"offerId": offer, "share": share or CONTROL_SHARE}
        if parts := [name for name in map(to_camel, RULE_FIELDS.values()) if name in config]:
            config = {name: value for name, value in config.items() if name not in parts}
            config["finishWhen"] = rule_from_fields(values)
        return config

    def sections(self) -> dict[str | None, list[forms.BoundField]]:
        sections: dict[str | None, list[forms.BoundField]] = {}
        section = "Model"
        for field in self:
            section = self.section_of.get(field.name, section)  # a box to tick stays with its field
            sections.setdefault(section, []).append(field)
        return sections


class SettingsForm(RoleAwareForm, ModelFields):
    title, button = "Settings", "Save the settings"
    lead = "Changes apply from the next decision, and keep the counts."
    success = "The settings are saved. They apply from the next decision."

    def prepare(self) -> None:
        super().prepare()
        if not may_shorten_retention(self.subject, self.role):
            field, stored = self.fields["retention_seconds"], self.subject.settings.retention_seconds
            field.help_text = f"{field.help_text} Only an admin can {'shorten' if stored else 'set'} it."
            field.widget.attrs["readonly"] = not stored

    def clean(self) -> dict[str, Any] | None:
        changed = set(self.changed_data)
        may_prune = "retention_seconds" in changed and may_shorten_retention(self.subject, self.role)
        if may_prune and (tick := confirmation(self.subject, self.typed_retention())):
            self.ask("confirm_pruning", tick, after="retention_seconds")
        # Reopening drops a time that has passed, unless the rule is sent with it.
        if "status" in changed and "finish_at" not in changed and changed & set(RULE_FIELDS.values()):
            self.ask_if_past("finish_at")
        if not self.errors and changed & (set(RULE_FIELDS.values()) - {"finish_at"}):
            self._ask_if_met()
        return super().clean()

    def _ask_if_met(self) -> None:
        rule = rule_from_fields(self.cleaned_data | {"finish_at": None})
        if (
            self.cleaned_data["status"] == "active"
            and rule
            and (met := already_met(self.subject, cast(FinishWhen, rule)))
        ):
            said = "This is met already, so the model will ship its best guess within seconds."
            tick = TickField(label="Finish the model now", help_text=said, for_value=json.dumps(rule))
            self.ask("confirm_finish", tick, after=RULE_FIELDS[met[0]])

    def typed_retention(self) -> float | None:
        """The retention in seconds, or None if it is blank or invalid. The other fields need not be valid."""
        return allowed_retention(
            self.subject, *map(self._typed, ("retention_seconds", "attribution_seconds"))
        )

    def _typed(self, name: str) -> Any:
        with suppress(forms.ValidationError):
            return self.fields[name].clean(self[name].data)
        return None

    def propose(self, texts: Mapping[str, str]) -> list[tuple[str, str, str]]:
        """Shows a link's values as if they were typed. Returns each change's label, old value and new."""
        values = {name: from_link(self.fields[name], text) for name, text in texts.items()}
        proposed = [
            (
                str(field.label),
                in_words(field.field, field.initial),
                in_words(field.field, values[field.name]),
            )
            for field in self
            if field.name in values
        ]
        self.data = {self.add_initial_prefix(name): self[name].value() for name in self.fields}
        self.initial = {**self.initial, **values}
        self._bound_fields_cache.clear()  # type: ignore[attr-defined]
        return [(label, old, new) for label, old, new in proposed if old != new]

    def changes(self) -> dict[str, Any]:
        """The changed fields, as the API takes them."""
        sent = set(self.changed_data)
        if "reward_type" in sent:  # otherwise `initial_value` would be reset to the type's default
            sent.add("initial_value")
        described = {to_camel(name): self.cleaned_data[name] for name in _ABOUT if name in sent}
        return {**described, "config": self.config(sent)}

    @transaction.atomic
    def perform(self, actor: str) -> AlgorithmModel:
        self.subject = lock(self.subject)  # so that the parts which this user left alone are the latest
        body = ModelBody.parse(self.changes())
        return update_model(model=self.subject, body=body, actor=actor, role=self.role)


class NewModelForm(ModelFields):
    """Saves every value as it is shown. The goal only fills the form in."""

    title, button = "New model", "Create the model"
    lead = "A goal, a name and the offers are enough. You can change the rest later."

    goal = forms.ChoiceField(
        label="What do you want more of?",
        choices=_GOALS,
        required=False,
        widget=forms.RadioSelect,
        help_text="It fills in Reward type, Outcome rewards and Sticky, below.",
    )
    key = forms.CharField(required=False, help_text="Its name in the API. Blank makes one from the name.")
    offers = LinesField(
        required=False,
        rows=4,
        help_text="One offer id to a line. With none, “Add arms automatically” takes the callers' own.",
    )
    field_order = ["goal", "name", "key", "offers"]

    @classmethod
    def from_request(cls, request: HttpRequest, subject: Any = None, **options: Any) -> Self:
        form = super().from_request(request, subject, **options)
        if (goal := request.GET.get("goal")) in _GOALS and not form.is_bound:
            form.initial = {**form.initial, "goal": goal, **form.filled_in(goal)}
        return form

    def prepare(self) -> None:
        super().prepare()
        self.initial = {**self.initial, "goal": "click", "auto_add_arms": True}
        self.initial["retention_seconds"] = default_retention(Settings.attribution_seconds)
        self.fields["goal"].widget.attrs["data-fills"] = json.dumps(
            {goal: self.filled_in(goal) for goal in _GOALS}
        )

    def filled_in(self, goal: Any) -> dict[str, Any]:
        """The values that choosing `goal` puts into the form's fields."""
        settings = Settings().changed(goal_settings(goal))
        return {name: self.fields[name].prepare_value(getattr(settings, name)) for name in _SET_BY_GOAL}

    def clean(self) -> dict[str, Any] | None:
        if "goal" in self.changed_data and (goal := self.cleaned_data.get("goal")):
            # The page's script did not run, so the settings that it shows are still another goal's.
            filled = self.filled_in(goal) | {self["goal"].html_initial_name: goal}
            self.data = (
                dict(self.data.items()) | filled | {"sticky_seconds_unit": ""}
            )  # the text has its unit
            raise forms.ValidationError(
                "The goal has filled in the settings. Check them, then create the model."
            )
        return super().clean()

    def perform(self, actor: str) -> AlgorithmModel:
        body = {
            **self.api_values(*map(to_camel, _ABOUT)),
            "config": self.config(self.section_of),
            "modelState": {"arms": {offer: {} for offer in self.cleaned_data["offers"]}},
        }
        return create_model(body=ModelBody.parse(body), actor=actor)

    def success_text(self) -> str:
        return f"The model is created, with {counted(self.result.arms.count(), 'arm')}."
