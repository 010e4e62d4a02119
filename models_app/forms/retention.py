"""Shows what a retention would delete, and asks before it is saved."""

from contextlib import suppress
from typing import Any

from django import forms
from django.template.defaultfilters import filesizeformat

from models_app.core.wording import counted, duration
from models_app.errors import Invalid
from models_app.health.storage import Prunable, would_prune
from models_app.models import AlgorithmModel
from models_app.schemas.config import Config


def typed_retention(model: AlgorithmModel, retention: Any, attribution: Any) -> float | None:
    """The retention in seconds that was typed into the settings form, or None if blank or invalid."""
    # If the typed attribution does not allow it, try the stored one: the page's may be stale.
    for least in (attribution, model.settings.attribution_seconds):
        with suppress(TypeError, ValueError, Invalid):
            typed = {"retentionSeconds": float(retention), "attributionSeconds": float(least)}
            return model.settings.changed(Config.parse(typed).changes()).retention_seconds
    return None


def in_words(seconds: float, prunable: Prunable) -> str:
    amount = prunable.amount
    later = f"From then on, decisions and outcomes are deleted once they are {duration(seconds)} old."
    if not (amount.decisions or amount.outcomes):
        return f"Nothing is that old yet. {later}"
    rows = f"{counted(amount.decisions, 'decision')} and {counted(amount.outcomes, 'outcome')}"
    return (
        f"Saving deletes about {rows} from before {prunable.before:%Y-%m-%d %H:%M:%S} UTC "
        f"({filesizeformat(amount.bytes)}), for good. They can no longer be exported or retracted. "
        f"Counts, charts and the verdict stay. {later}"
    )


def confirmation(model: AlgorithmModel, seconds: float | None) -> forms.BooleanField | None:
    """A required checkbox if the new retention would delete rows that the current one keeps, else None."""
    stored = model.settings.retention_seconds
    if seconds is None or (stored is not None and seconds >= stored):
        return None
    prunable = would_prune(model, seconds)
    if not prunable.amount.bytes:
        return None
    return forms.BooleanField(
        label="Delete them",
        help_text=in_words(seconds, prunable),
        error_messages={"required": "Nothing was saved yet. Tick this to confirm, or change the retention."},
        # The value ties the tick to the retention that it was given for.
        widget=CheckboxInput({"value": f"{seconds:.15g}", "autofocus": True}),
    )


class CheckboxInput(forms.CheckboxInput):
    """A checkbox that is ticked only if posted with its own value. Templates rely on the class's name."""

    def value_from_datadict(self, data: Any, files: Any, name: str) -> bool:
        return bool(data.get(name) == self.attrs["value"])

    def use_required_attribute(self, initial: Any) -> bool:
        return False  # or the browser would demand it even after the retention is changed back
