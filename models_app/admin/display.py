"""Links, columns and small tables. Users' text is always escaped."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any

from django.contrib import admin
from django.db.models import Model
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.html import format_html
from django.utils.http import urlencode

from models_app.forms.repairs import ArmPreview, Counts
from models_app.templatetags import ui


def url(target: Model | type[Model], page: str = "change", **query: Any) -> str:
    """The address of a page about a row, or about a table."""
    name = f"admin:{target._meta.app_label}_{target._meta.model_name}_{page}"
    address = reverse(name, args=[target.pk] if isinstance(target, Model) else [])
    return f"{address}?{urlencode(query)}" if query else address


def link(row: Model | None, text: str = "") -> str:
    return format_html('<a href="{}">{}</a>', url(row), text or row) if row else ui.UNKNOWN


def badge(state: str) -> str:
    return format_html('<span class="badge {}">{}</span>', state, state.replace("_", " "))


def code(value: Any) -> str:
    return format_html("<code>{}</code>", value)


def pretty(value: Any) -> str:
    if value is None:
        return ui.UNKNOWN
    return format_html("<pre>{}</pre>", json.dumps(value, indent=2, ensure_ascii=False))


def prior(value: dict[str, float] | None) -> str:
    return f"{ui.number(value['alpha'])}, {ui.number(value['beta'])}" if value else ui.UNKNOWN


def column(attribute: str, title: str, show: Callable[[Any], Any] = str, *, sorts: bool = False) -> Any:
    """An admin column, or read-only field, that shows one attribute."""

    @admin.display(description=title, ordering=attribute if sorts else None)
    def cell(self: Any, row: Model) -> Any:
        value = attrgetter(attribute)(row)
        return ui.UNKNOWN if value is None else show(value)

    return cell


def table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    return render_to_string("admin/kaireon/table.html", {"headings": headings, "rows": list(rows)})


def changes_table(arms: Sequence[ArmPreview]) -> str:
    """Each arm before and after a repair."""

    def change(show: Callable[[Any], str], before: Any, after: Any) -> str:
        if before == after:
            return show(before)
        return format_html("{} → <strong>{}</strong>", show(before), show(after))

    measures = _measures([counts for arm in arms for counts in (arm.before, arm.after)])
    rows = (
        [offer_id, *(change(show, getattr(before, name), getattr(after, name)) for _, name, show in measures)]
        for offer_id, before, after in arms
    )
    return table(["Offer", *(heading for heading, _, _ in measures)], rows)


def counts_table(arms: Mapping[str, Counts]) -> str:
    return changes_table([ArmPreview(offer_id, counts, counts) for offer_id, counts in arms.items()])


def _measures(arms: Iterable[Counts]) -> list[tuple[str, str, Callable[[Any], str]]]:
    return [
        ("Pulls", "pulls", ui.count),
        ("Total reward", "reward", ui.number),
        ("Mean", "mean", ui.mean),
        *([("Prior", "prior", prior)] if any(arm.prior for arm in arms) else []),
    ]
