"""Shows what a retention would delete, and asks before it is saved."""

from contextlib import suppress

from django.template.defaultfilters import filesizeformat

from models_app.core.wording import counted, exact_duration
from models_app.errors import Invalid
from models_app.forms.fields import TickField
from models_app.health.storage import Prunable, would_prune
from models_app.models import AlgorithmModel


def allowed_retention(
    model: AlgorithmModel, seconds: float | None, attribution: float | None
) -> float | None:
    """A retention that was typed into the settings form, or None if the attribution rules it out."""
    # If the typed attribution does not allow it, try the stored one: the page's may be stale.
    for least in {attribution, model.settings.attribution_seconds} - {None}:
        with suppress(Invalid):
            model.settings.changed({"retention_seconds": seconds, "attribution_seconds": least})
            return seconds
    return None


def in_words(seconds: float, prunable: Prunable) -> str:
    amount, age = prunable.amount, exact_duration(seconds)
    later = f"From then on, decisions and outcomes are deleted once they are {age} old."
    if not (amount.decisions or amount.outcomes):
        return f"Nothing is that old yet. {later}"
    rows = f"{counted(amount.decisions, 'decision')} and {counted(amount.outcomes, 'outcome')}"
    return (
        f"Saving deletes about {rows} from more than {age} ago "
        f"({filesizeformat(amount.bytes)}), for good. They can no longer be exported or retracted. "
        f"Counts, charts and the verdict stay. {later}"
    )


def confirmation(model: AlgorithmModel, seconds: float | None) -> TickField | None:
    """A required checkbox if the new retention would delete rows that the current one keeps, else None."""
    stored = model.settings.retention_seconds
    if seconds is None or (stored is not None and seconds >= stored):
        return None
    prunable = would_prune(model, seconds)
    if not prunable.amount.bytes:
        return None
    return TickField(label="Delete them", help_text=in_words(seconds, prunable), for_value=f"{seconds:.15g}")
