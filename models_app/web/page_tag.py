"""The HTML that shows a model's offers on another site, and the form that shapes it."""

from itertools import zip_longest
from typing import Any, NamedTuple
from urllib.parse import urlencode

from django import forms
from django.http import QueryDict
from django.template.loader import render_to_string
from django.utils.text import Truncator

from models_app.accounts.keys import browser_keys_for
from models_app.catalog.layouts import Layout
from models_app.catalog.payloads import read_payloads
from models_app.core.accounting import IMPRESSION
from models_app.core.settings import SCRIPT_OUTCOMES
from models_app.models import AlgorithmModel, ApiKey
from models_app.schemas.features import content_of, value_text
from models_app.web.payload_fields import PLACES, PayloadField, payload_fields
from models_app.web.snippets import literal, main_success, needed_attributes, needed_for_failures

_ARMS_READ, _MOST_SLOTS = 20, 20
_RATINGS = {"thumbs_up": "Helpful", "thumbs_down": "Not helpful"}


class PageTag(NamedTuple):
    html: str
    #: For a later page, if the outcome that earns is not one that the script sees for itself.
    later: str
    key: ApiKey | None
    unlisted: list[str]  # the outcomes that this HTML reports, and the model would refuse
    allowing: str  # the query string that pre-fills the settings form to allow those outcomes


class TagForm(forms.Form):
    """Which browser key the tag has, and which field goes where. What the address leaves out is guessed."""

    key = forms.ChoiceField(
        label="Browser key",
        error_messages={"invalid_choice": "That key does not work for this model, so the tag has another."},
    )
    slots = forms.IntegerField(
        label="Offers shown at once",
        min_value=1,
        max_value=_MOST_SLOTS,
        help_text="More than one is a ranked list.",
    )

    def __init__(self, model: AlgorithmModel, query: QueryDict) -> None:
        self.model = model
        self.keys = {str(key.pk): key for key in browser_keys_for(model.key)}
        self.content = _content(model)
        guesses = {f"field.{each.path}": each.place for each in self.content}
        self.defaults = {"key": next(iter(self.keys), ""), "slots": _slots_asked_for(model), **guesses}
        super().__init__(self.defaults | query.dict())
        if self.keys:
            self.fields["key"].choices = [  # type: ignore[attr-defined]
                (pk, f"{key}, for {Truncator(', '.join(key.origins)).chars(60)}")
                for pk, key in self.keys.items()
            ]
        else:
            del self.fields["key"]
        for number, each in enumerate(self.content):
            self.fields[f"field.{each.path}"] = forms.ChoiceField(
                label=each.path or "The offer's content",
                choices=PLACES,
                help_text=f"Such as “{Truncator(each.example).chars(60)}”",
                widget=forms.Select(
                    {"id": f"place-{number}", "aria-describedby": f"place-{number}_helptext"}
                ),
            )

    def places(self) -> list[forms.BoundField]:
        return [self[f"field.{each.path}"] for each in self.content]

    def _chosen(self, name: str) -> Any:
        self.is_valid()
        return self.cleaned_data.get(name, self.defaults[name])

    def tag(self, origin: str) -> PageTag:
        settings, key = self.model.settings, self.keys.get(self._chosen("key"))
        rules = settings.rules()
        success, dismisses = main_success(rules), needed_for_failures(rules) == "dismiss"
        paths = {
            place: [each.path for each in self.content if self._chosen(f"field.{each.path}") == place]
            for place in PLACES
        }
        comes_later = success.name not in SCRIPT_OUTCOMES
        ratings = {name: text for name, text in _RATINGS.items() if name in rules.unrewarded}
        context = {
            "model": self.model,
            "origin": origin,
            "key": key.published_secret if key else "BROWSER_KEY",
            "slots": range(self._chosen("slots")),
            "is_list": self._chosen("slots") > 1,
            "images": list(zip_longest(paths["image"], paths["alt"])),
            "texts": paths["text"] if self.content else [""],
            "variants": paths["variant"],
            "links": list(zip_longest(paths["link"], paths["link_text"])) or [(None, None)],
            "dismisses": dismisses or success.name == "dismiss",
            "ratings": ratings,
            "comes_later": comes_later,
            "needed_attributes": list(needed_attributes(self.model)),
            "outcome": literal(success.name),
            "amount": success.amount,
        }
        html = render_to_string("integration/snippet_html.txt", context).strip()
        later = render_to_string("integration/snippet_later.txt", context).strip() if comes_later else ""
        # A page cannot report an amount, so the server reports that outcome.
        reported = [IMPRESSION, "click", *["dismiss"] * dismisses, *[success.name] * (not success.amount)]
        unlisted = [
            name for name in dict.fromkeys([*reported, *ratings]) if name not in settings.page_outcomes()
        ]
        allowing = urlencode({"beacon_outcomes": "\n".join([*settings.page_outcomes(), *unlisted])})
        return PageTag(html, later, key, unlisted, allowing)


def _content(model: AlgorithmModel) -> list[PayloadField]:
    if factors := Layout.of(model).factors:  # a sample of its arms could miss a value that is unlike the rest
        parts = ((name, content_of(level)) for name, levels in factors.items() for level in levels)
        return payload_fields(
            {name: value_text(each) if isinstance(each, bool) else each} for name, each in parts
        )
    arms = list(model.arms.filter(status="active").order_by("-payload_digest")[:_ARMS_READ])
    payloads = read_payloads(arms)
    return payload_fields(payloads.get(arm.pk, arm.label) for arm in sorted(arms, key=lambda arm: arm.pk))


def _slots_asked_for(model: AlgorithmModel) -> int:
    """The length of the lists among the model's latest decisions, or 1."""
    ranks = model.decisions.order_by("-id").values_list("rank", flat=True)[:_MOST_SLOTS]
    return min(max(filter(None, ranks), default=1), _MOST_SLOTS)
