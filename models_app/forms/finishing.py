"""The settings fields for `finishWhen`."""

from datetime import datetime
from typing import Any

from django import forms

from models_app.core import clock
from models_app.core.settings import LEAST_LOSS, MOST_LOSS, FinishWhen
from models_app.forms.moments import MomentField
from models_app.forms.units import PercentField
from models_app.schemas.types import MAX_COUNT

#: The field of each condition of `finishWhen`.
RULE_FIELDS = {
    "expectedLoss": "finish_loss",
    "decisions": "finish_decisions",
    "at": "finish_at",
    "winner": "finish_winner",
}


def rule_fields() -> dict[str, forms.Field]:
    return {
        "finish_loss": PercentField(
            label="Finish at an expected loss of",
            least=LEAST_LOSS,
            most=MOST_LOSS,
            help_text="5% ships the best offer once that is expected to cost 5% of the reward, or less. "
            "The first of these four that is met finishes the model. With none, it goes on.",
        ),
        "finish_decisions": forms.IntegerField(
            label="Finish after this many decisions",
            required=False,
            min_value=1,
            max_value=MAX_COUNT,
            help_text="Where rewards come quickly, auto plans its exploring to fit.",
        ),
        "finish_at": MomentField(
            label="Finish at", if_past="If the model is active, it will finish within seconds."
        ),
        "finish_winner": forms.BooleanField(
            label="Finish when a winner is proven",
            required=False,
            help_text="Between close offers, that may never happen.",
        ),
    }


def rule_as_fields(rule: FinishWhen | None) -> dict[str, Any]:
    values: dict[str, Any] = {name: (rule or {}).get(condition) for condition, name in RULE_FIELDS.items()}
    at = values["finish_at"] and datetime.fromisoformat(values["finish_at"])
    return values | {"finish_at": at, "finish_winner": bool(values["finish_winner"])}


def rule_from_fields(values: dict[str, Any]) -> dict[str, Any] | None:
    values = values | {"finish_at": clock.optional_iso(values["finish_at"])}
    return {condition: values[name] for condition, name in RULE_FIELDS.items() if values[name]} or None
