"""Links, columns and small tables. Users' text is always escaped."""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

from django.contrib import admin
from django.db.models import Model
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.html import format_html
from django.utils.http import urlencode

from models_app.models import AlgorithmModel
from models_app.repairs.previews import ArmPreview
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


def row_column(title: str, show: Callable[[Any], Any]) -> Any:
    """A column that shows something made from the whole row."""
    return admin.display(description=title)(lambda self, row: show(row))


def table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    return render_to_string("admin/kaireon/table.html", {"headings": headings, "rows": list(rows)})


def changes_table(arms: Sequence[ArmPreview], model: AlgorithmModel) -> str:
    """Each arm before and after a repair."""

    def change(show: Callable[[Any], str], before: Any, after: Any) -> str:
        if before == after:
            return show(before)
        return format_html("{} → <strong>{}</strong>", show(before), show(after))

    rate = partial(ui.rate, model=model)
    shown: dict[str, Callable[[Any], str]] = {"pulls": ui.count, "reward": ui.number, "mean": rate}
    if any(arm.before.prior or arm.after.prior for arm in arms):
        shown["prior"] = prior
    rows = (
        [
            ui.offer(offer_id, model),
            *(change(show, getattr(old, name), getattr(new, name)) for name, show in shown.items()),
        ]
        for offer_id, old, new in arms
    )
    return table(
        ["Offer", "Pulls", "Total reward", "Mean" if model.continuous else "Rate", "Prior"][: len(shown) + 1],
        rows,
    )
