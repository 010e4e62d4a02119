"""Code that scores and responds for one model, ready to paste."""

import re
from typing import Any, NamedTuple
from urllib.parse import urlencode

from django.template.loader import render_to_string

from models_app.accounts.keys import browser_key_for
from models_app.catalog.payloads import read_payloads
from models_app.models import AlgorithmModel, ApiKey

_LINK = re.compile("url|link|href", re.IGNORECASE)
_IMAGE = re.compile("image|img|photo|picture|src", re.IGNORECASE)
_MOST_FIELDS, _MOST_SLOTS = 6, 3


class PageTag(NamedTuple):
    html: str
    key: ApiKey | None
    unlisted: list[str]  # the outcomes that the script reports, and the model would refuse
    allowing: str  # the query string that pre-fills the settings form to allow those outcomes


def snippets(model: AlgorithmModel, url: str, has_arms: bool) -> dict[str, str]:
    """Example code as plain text, keyed by language. A model's key never needs quoting in either."""
    # If the model would otherwise count only successes: the extra outcome to send, and when to send it.
    also = when = ""
    if model.settings.reward_wait_seconds is None:
        also, when = "dismiss", "when the customer does not act, because this model does not count silence"
    elif model.settings.require_impression:
        also, when = "impression", "as soon as the offer is shown, because silence counts only after that"
    context = {"model": model, "origin": url.rstrip("/"), "has_arms": has_arms, "also": also, "when": when}
    return {
        language: render_to_string(f"integration/snippet_{language.lower()}.txt", context).strip()
        for language in ("Shell", "Python")
    }


def page_tag(model: AlgorithmModel, url: str, *, slots: int) -> PageTag:
    """The HTML to paste into a site: the script's tag, and markup for the fields of one offer's payload."""
    key = browser_key_for(model.key)
    payload = next(
        iter(read_payloads(model.arms.filter(status="active").exclude(payload_digest="")[:1]).values()), None
    )
    context = {
        "model": model,
        "origin": url.rstrip("/"),
        "key": key.published_secret if key else "BROWSER_KEY",
        "slots": range(min(slots, _MOST_SLOTS)),
    }
    html = render_to_string("integration/snippet_html.txt", context | _roles_of_fields(payload)).strip()
    unlisted = [name for name in ("impression", "click") if name not in model.settings.page_outcomes()]
    allowing = urlencode({"beacon_outcomes": "\n".join([*model.settings.page_outcomes(), *unlisted])})
    return PageTag(html, key, unlisted, allowing)


def _roles_of_fields(payload: Any) -> dict[str, Any]:
    """Sorts a payload's fields by name into images, a link and texts. "" is the whole payload or label."""
    if not isinstance(payload, dict):
        return {"texts": [""]}
    names = [name for name, value in payload.items() if isinstance(value, str | int | float)][:_MOST_FIELDS]
    images = [name for name in names if _IMAGE.search(name)]
    links = [name for name in names if _LINK.search(name) and name not in images]
    return {
        "images": images,
        "link": next(iter(links), None),
        "texts": [name for name in names if name not in images + links],
    }
