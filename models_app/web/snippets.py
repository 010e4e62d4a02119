"""Code that scores and responds for one model, ready to paste."""

from django.template.loader import render_to_string

from models_app.models import AlgorithmModel


def snippets(model: AlgorithmModel, url: str, has_arms: bool) -> dict[str, str]:
    """Plain text, by language. A model's key needs no quoting, in a shell or in Python."""
    # The outcome without which this model would count only successes, and when to send it.
    also = when = ""
    if model.settings.reward_wait_seconds is None:
        also, when = "dismiss", "when the customer does not act, because this model does not count silence"
    elif model.settings.require_impression:
        also, when = "impression", "as soon as the offer is shown, because silence counts only after that"
    context = {"model": model, "origin": url.rstrip("/"), "has_arms": has_arms, "also": also, "when": when}
    return {
        language: render_to_string(f"health/snippet_{language.lower()}.txt", context).strip()
        for language in ("Shell", "Python")
    }
