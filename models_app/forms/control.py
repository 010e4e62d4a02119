"""The settings fields for `control`, and the ways into and out of trying a challenger."""

from collections.abc import Container, Mapping
from typing import Any

from django import forms

from models_app.catalog.models import update_model
from models_app.core.policies import POLICIES
from models_app.core.settings import (
    CHALLENGER_SETTINGS,
    CONTROL_SHARE,
    FIT_POLICIES,
    LEAST_CONTROL_SHARE,
    MOST_CONTROL_SHARE,
    Settings,
    about,
    settings_of,
)
from models_app.forms.actions import RehearsedForm, RoleAwareForm
from models_app.forms.base import field_name
from models_app.forms.fields import OfferField, in_words, setting_field
from models_app.forms.units import PercentField
from models_app.models import AlgorithmModel
from models_app.schemas.models import ModelBody

#: The field for each part of `control.policy`.
CHALLENGER_FIELDS = {
    "modelType": "challenger",
    **{key: f"challenger_{field_name(key)}" for key in CHALLENGER_SETTINGS},
}
CONTROL_FIELDS = ("control", "control_share", *CHALLENGER_FIELDS.values())


def read_by(policy: str) -> list[str]:
    """Those of `CHALLENGER_SETTINGS` that make a difference to a policy."""
    if policy == "fixed_split":
        return []
    known = [*settings_of(POLICIES[policy]), *["personalizeBy"] * (policy in FIT_POLICIES)]
    return [key for key in CHALLENGER_SETTINGS if key in known]


def control_fields() -> dict[str, forms.Field]:
    fields: dict[str, forms.Field] = {
        "control": OfferField(
            label="Control offer",
            required=False,
            empty_value=None,
            help_text="A share of visitors always gets this offer, which shows what the model earns over it.",
        ),
        "challenger": forms.TypedChoiceField(
            label="Challenger",
            required=False,
            empty_value=None,
            choices={"": "No challenger", **AlgorithmModel.TYPES},
            help_text="In place of an offer: a policy to try on that share, with the same arms and evidence.",
        ),
        "control_share": PercentField(
            label="Control share",
            least=LEAST_CONTROL_SHARE,
            most=MOST_CONTROL_SHARE,
            help_text=f"Blank is {CONTROL_SHARE:.0%} of visitors. Any change here starts a new comparison.",
        ),
    }
    for key in CHALLENGER_SETTINGS:
        setting = settings_of(Settings)[key]
        field = fields[CHALLENGER_FIELDS[key]] = setting_field(setting)
        field.label = f"Challenger: {about(setting).label}"
        field.widget.attrs["data-read-by"] = " ".join(each for each in POLICIES if key in read_by(each))
    return fields


def control_as_fields(settings: Settings) -> dict[str, Any]:
    """Without a challenger, its fields hold what a new one would start from."""
    policy, own = settings.challenger or (None, Settings().changed({"reward_type": settings.reward_type}))
    parts = own.as_json() | {"modelType": policy}
    return {
        "control": settings.control_offer,
        "control_share": settings.control and settings.control["share"],
        **{name: parts[key] for key, name in CHALLENGER_FIELDS.items()},
    }


def control_from_fields(values: Mapping[str, Any], changed: Container[str], stored: Settings) -> Any:
    """The setting `control`. A challenger gets the parts that it had, and those that the user changed."""
    share = values["control_share"] or CONTROL_SHARE
    if not values["challenger"]:
        return values["control"] and {"offerId": values["control"], "share": share}
    had = {"modelType", *(stored.control.get("policy", ()) if stored.control else ())}
    policy = {key: values[name] for key, name in CHALLENGER_FIELDS.items() if key in had or name in changed}
    return {"policy": policy, "share": share}


def as_challenger(model: AlgorithmModel, changes: Mapping[str, Any]) -> dict[str, Any] | None:
    """The control's fields that would try these changes, which have the API's names, on a share of traffic.

    None unless they change the policy or its settings, and nothing else.
    """
    now = model.settings.as_json() | {"modelType": model.model_type}
    changed = {key for key, value in changes.items() if value != now.get(key)}
    wanted = now | dict(changes)
    if not changed or changed - CHALLENGER_FIELDS.keys() or wanted["modelType"] not in POLICIES:
        return None
    own = {CHALLENGER_FIELDS[key]: wanted[key] for key in ("modelType", *read_by(wanted["modelType"]))}
    return {"control": None, CHALLENGER_FIELDS["personalizeBy"]: []} | own


class AdoptChallengerForm(RoleAwareForm, RehearsedForm):
    needs, button_style = "edit", "primary"
    title = button = "Adopt the challenger"
    lead = "It becomes the model's policy, for all of the traffic."
    effects = "effects/adopt_challenger.html"

    @classmethod
    def suits(cls, subject: Any) -> bool:
        return subject.settings.challenger is not None

    def obstacle(self) -> str | None:
        return None if self.suits(self.subject) else "This model has no challenger."

    def _config(self) -> dict[str, Any]:
        policy, settings = self.subject.settings.challenger
        return {key: settings.as_json()[key] for key in {"personalizeBy": 0} | dict.fromkeys(read_by(policy))}

    def changes(self) -> list[tuple[str, str, str]]:
        """Each change's label, old value and new."""
        model, types = self.subject, AlgorithmModel.TYPES
        found = [("Policy", types[model.model_type], types[model.settings.challenger.model_type])]
        for key, value in self._config().items():
            field = setting_field(settings_of(Settings)[key])
            old = model.settings.as_json()[key]
            found.append((str(field.label), in_words(field, old), in_words(field, value)))
        return [(label, old, new) for label, old, new in found if old != new]

    def perform(self, actor: str) -> AlgorithmModel:
        policy = self.subject.settings.challenger.model_type
        body = ModelBody.parse({"modelType": policy, "config": self._config() | {"control": None}})
        return update_model(model=self.subject, body=body, actor=actor, role=self.role)

    def success_text(self) -> str:
        return f"The challenger is adopted. {self.result.get_model_type_display()} serves all of the traffic."
