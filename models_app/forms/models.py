"""Creating a model, and changing its settings."""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self, cast

from django import forms
from django.db import transaction
from django.forms.widgets import Script
from django.http import HttpRequest
from django.utils.text import capfirst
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
    CHALLENGER_SETTINGS,
    FIT_POLICIES,
    FinishWhen,
    Settings,
    about,
    goal_settings,
    settings_of,
)
from models_app.core.wording import counted
from models_app.errors import Cause, Invalid
from models_app.finishing.rule import already_met
from models_app.forms.actions import ActionForm, RestrictingForm, RoleAwareForm
from models_app.forms.base import field_name
from models_app.forms.control import (
    CHALLENGER_FIELDS,
    CONTROL_FIELDS,
    control_as_fields,
    control_fields,
    control_from_fields,
    read_by,
)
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
from models_app.forms.layouts import FactorsField, factors_in
from models_app.forms.limits import LimitsField
from models_app.forms.metric_row import MetricRow
from models_app.forms.metrics import GOAL_ROW, MetricsField, entries_of
from models_app.forms.retention import allowed_retention, confirmation
from models_app.models import AlgorithmModel
from models_app.schemas.config import Config
from models_app.schemas.models import ModelBody

_ABOUT = ("name", "key", "description", "model_type", "status")
_GOALS = {
    "click": "Clicks, or any other quick response",
    "purchase": "Purchases: a click alone earns nothing",
    "revenue": "Revenue: a purchase earns its amount",
    "rating": "Good ratings: thumbs up, among thumbs up and down",
}
_AIMS = {
    "auto": "To earn the most: traffic moves to what works (Auto)",
    "find_best": "To find the best offer, as soon as possible (Find the best)",
    "fixed_split": "To measure a difference: an A/B test (Fixed split)",
    "thompson_bandit": "A textbook bandit: Thompson sampling",
    "epsilon_greedy": "A textbook bandit: ε-greedy",
}
#: What it means to leave each choice of an offer blank.
_NO_OFFER = {"fallback_offer": "The leader", "baseline": "The default", "control": "No control offer"}
_SET_BY_GOAL = ("reward_type", "initial_value", "outcome_rewards", "sticky_seconds")


def _as_fields(model: AlgorithmModel) -> dict[str, Any]:
    """What a model has stored, by form field. A setting with several parts has a field for each."""
    settings = Settings.from_json(model.config)
    return {
        **{name: getattr(model, name) for name in _ABOUT},
        **vars(settings),
        **rule_as_fields(settings.finish_when),
        **control_as_fields(settings),
    }


def _unread(policy: str | None, role: str) -> dict[str, str]:
    """The fields of exploration that a policy ignores, and what would give them an effect."""
    if policy not in POLICIES:
        return {}
    types = AlgorithmModel.TYPES
    ignored = set(CHALLENGER_SETTINGS) - {"personalizeBy", *read_by(policy)}  # the service refuses that one
    greedy = f"the {role} {types['epsilon_greedy']}"
    return {
        field_name(key): f"{types[policy]} does not use this. "
        f"Choose {f'another {role}' if key == 'minEpsilon' else greedy}"
        for key in ignored
    }


def _linked_limits(text: str) -> Any:
    try:
        return Config.parse({"limits": json.loads(text or "[]")}).changes().get("limits", [])
    except (ValueError, RecursionError):
        raise Invalid("The link's limits must be JSON.") from None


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
        self.metrics = MetricsField(
            self.stored, self.data if self.is_bound else None, has_model=self.subject is not None
        )
        self.limits = LimitsField(
            # A new model also gets the outcomes that its goal may add.
            self.stored if self.subject else Settings().changed(goal_settings("revenue")),
            self.subject,
            help_text="These hold for each offer apart, beside its own. Leave the time blank for all time. "
            "A customer who has reached a limit on every offer gets none.",
        )
        in_parts: dict[str, dict[str, forms.Field]] = {
            "metrics": {"metrics": self.metrics},
            "objective": {},  # the metrics' rows hold its weights
            "limits": {"limits": self.limits},
            "control": control_fields(),
            "finish_when": rule_fields(),
        }
        for setting in settings_of(Settings).values():
            name = setting.name
            parts = in_parts[name] if name in in_parts else {name: setting_field(setting)}
            self.fields |= parts
            self.section_of |= dict.fromkeys(parts, about(setting).section)
        for name, field in self.fields.items():
            field.show_hidden_initial = field is not self.metrics
            if isinstance(field, OfferField) and self.subject:
                field.widget.choices = offer_choices(model, _NO_OFFER[name])
            elif isinstance(field, OfferField):
                field.widget, field.help_text = forms.TextInput(), f"One of the offers. {field.help_text}"

    @property
    def stored(self) -> Settings:
        return self.subject.settings if self.subject else Settings()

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
        if values.get("control") and values.get("challenger"):
            self.add_error(
                "challenger", "The control group gets an offer or a challenger. Clear one of them."
            )
        return super().clean()

    def _ignored(self, values: dict[str, Any]) -> dict[str, str]:
        """The fields that would have no effect, given the others, and what would give them one."""
        reward_type, challenger = values.get("reward_type"), values.get("challenger")
        ignored = _unread(values.get("model_type"), "policy")
        if values.get("initial_value") == Settings().changed({"reward_type": reward_type}).initial_value:
            ignored.pop("initial_value", None)  # it only follows the reward type
        if reward_type == "binary":
            ignored["reward_cap"] = "Binary rewards have no cap. Make the reward type continuous"
        if challenger:
            ignored |= {f"challenger_{name}": why for name, why in _unread(challenger, "challenger").items()}
        elif "challenger" not in self.changed_data:
            ignored |= dict.fromkeys(CHALLENGER_FIELDS.values(), "There is no challenger. Choose one")
        if values.get("control_share") and not (values.get("control") or challenger):
            ignored["control_share"] = "There is no control offer or challenger to get this share. Choose one"
        return ignored

    def _refuse(self, cause: Cause) -> None:
        if cause.field[:3] == ("config", "control", "policy") and cause.field[3:]:
            text = cause.explanation(lambda key: f"“{self[CHALLENGER_FIELDS[key]].label}”")
            cause = Cause((CHALLENGER_FIELDS[str(cause.field[3])], *cause.field[4:]), text)
        elif cause.field[:2] == ("config", "objective"):
            text = cause.explanation(self._label)
            is_marked = self.metrics.refuse_weights(capfirst(text))
            cause = Cause(("metrics",), "correct the marked weights." if is_marked else text)
        elif cause.field == ("config", "limits"):
            typed = replace(self.stored, **Config.parse(self.config(self.section_of)).changes())
            if self.limits.blame(typed, self["limits"].data):
                cause = Cause(cause.field, "correct the marked limit.")
        elif cause.field == ("limits",):  # an offer's own, which this form does not show
            cause = Cause((), cause.text)
        super()._refuse(cause)

    def config(self, names: Collection[str]) -> dict[str, Any]:
        """The settings of these fields, as the API takes them."""
        values, sent = self.values(), self.section_of.keys() & names
        whole = sent - {"metrics", *CONTROL_FIELDS, *RULE_FIELDS.values()}
        config = {to_camel(name): values[name] for name in whole} | self.metrics.changes_to(self.stored)
        if sent.intersection(CONTROL_FIELDS):
            config["control"] = control_from_fields(values, self.changed_data, self.stored)
        if sent.intersection(RULE_FIELDS.values()):
            config["finishWhen"] = rule_from_fields(values)
        return config

    def sections(self) -> dict[str | None, list[forms.BoundField]]:
        sections: dict[str | None, list[forms.BoundField]] = {}
        section = "Model"
        for field in self:
            section = self.section_of.get(field.name, section)  # a box to tick stays with its field
            sections.setdefault(section, []).append(field)
        return sections


class SettingsForm(RoleAwareForm, RestrictingForm, ModelFields):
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
        in_rows = {name: texts[name] for name in ("metrics", "objective") if name in texts}
        of_metrics = list(self.metrics.propose(in_rows))
        settable = texts.keys() & {"model_type", *self.section_of} - in_rows.keys()
        values = {name: from_link(self.fields[name], texts[name]) for name in settable}
        if "limits" in values:
            values["limits"] = _linked_limits(texts["limits"])
        proposed = [
            (
                str(field.label),
                in_words(field.field, field.initial),
                in_words(field.field, values[field.name]),
            )
            for field in self
            if field.name in values
        ]
        self.show_as_typed(values)
        return [(label, old, new) for label, old, new in proposed + of_metrics if old != new]

    def typed_policy(self, names: Collection[str]) -> dict[str, Any] | None:
        """What these fields show, by the API's names. None if any is invalid, or is no part of a policy."""
        keys = {to_camel(name): name for name in names}
        with suppress(forms.ValidationError):
            if keys.keys() <= CHALLENGER_FIELDS.keys():
                return {key: self.fields[name].clean(self[name].value()) for key, name in keys.items()}
        return None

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
    lead = "Two answers, a name and the offers are enough. You can change the rest later."

    goal = forms.ChoiceField(
        label="What do you want more of?",
        choices=_GOALS,
        required=False,
        widget=forms.RadioSelect,
        help_text="It fills in Reward type, Outcome rewards, Metrics and Sticky, below.",
    )
    model_type = forms.ChoiceField(
        label="What do you want from this model?",
        choices=_AIMS,
        widget=forms.RadioSelect,
        help_text="This is its policy. You can change it later, and keep the counts.",
    )
    key = forms.CharField(required=False, help_text="Its name in the API. Blank makes one from the name.")
    offers = LinesField(
        required=False,
        rows=4,
        help_text="One offer id to a line. Put today's offer first: the others are compared with it. "
        "With none, “Add arms automatically” takes the callers' own.",
    )
    factors = FactorsField(
        required=False,
        label="Parts of a layout",
        help_text="Optional. A page with several headlines, images or buttons gets an arm for each "
        "combination, and you learn what each value is worth.",
    )
    field_order = ["model_type", "goal", "name", "key", "offers", "factors"]

    @classmethod
    def from_request(cls, request: HttpRequest, subject: Any = None, **options: Any) -> Self:
        form = super().from_request(request, subject, **options)
        if (goal := request.GET.get("goal")) in _GOALS and not form.is_bound:
            form.initial = {**form.initial, "goal": goal, **form.filled_in(goal)}
            form.metrics.read(form.filled_in(goal))
        return form

    def prepare(self) -> None:
        super().prepare()
        self.initial = {**self.initial, "goal": "click", "auto_add_arms": True}
        del self.fields["fallback_offer"], self.section_of["fallback_offer"]
        self.fields["model_type"].widget.attrs["data-follow-objectives"] = " ".join(FIT_POLICIES)
        self.initial["retention_seconds"] = default_retention(Settings.attribution_seconds)
        self.fields["goal"].widget.attrs["data-fills"] = json.dumps(
            {goal: self.filled_in(goal) for goal in _GOALS}
        )

    def filled_in(self, goal: Any) -> dict[str, Any]:
        """The values that choosing `goal` puts into the form's fields."""
        settings = Settings().changed(goal_settings(goal))
        row = MetricRow(next(iter(entries_of(settings).values()), None), prefix=GOAL_ROW)
        return {
            **{name: self.fields[name].prepare_value(getattr(settings, name)) for name in _SET_BY_GOAL},
            **{cell.html_name: cell.value() or "" for cell in row if cell.name != "remove"},
        }

    def clean(self) -> dict[str, Any] | None:
        if "goal" in self.changed_data and (goal := self.cleaned_data.get("goal")):
            # The page's script did not run, so the settings that it shows are still another goal's.
            filled = self.filled_in(goal) | {self["goal"].html_initial_name: goal}
            filled["sticky_seconds_unit"] = ""  # the text has its unit
            if self.cleaned_data.get("model_type") not in FIT_POLICIES:
                filled[f"{GOAL_ROW}-weight"] = ""
            self.data = dict(self.data.items()) | filled
            self.metrics.read(self.data)
            raise forms.ValidationError(
                "The goal has filled in the settings. Check them, then create the model."
            )
        return super().clean()

    def perform(self, actor: str) -> AlgorithmModel:
        body = {
            **self.api_values(*map(to_camel, _ABOUT)),
            "config": self.config(self.section_of),
            "modelState": {"arms": {offer: {} for offer in self.cleaned_data["offers"]}},
            "factors": factors_in(self.cleaned_data["factors"]),
        }
        return create_model(body=ModelBody.parse(body), actor=actor)

    def success_text(self) -> str:
        return f"The model is created, with {counted(self.result.arms.count(), 'arm')}."
