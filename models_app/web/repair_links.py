"""Turns a finding's repair into a link to the page that confirms it."""

from typing import Any

from django.urls import reverse

from models_app.core.inference.findings import Repair
from models_app.forms.base import field_name
from models_app.models import AlgorithmModel
from models_app.templatetags.ui import Link

#: Each action's page, and the ability that it needs.
_PAGES = {
    "config": ("settings", "edit"),
    "retire": ("retire", "edit"),
    "reset_offer": ("reset_offer", "manage"),
    "retract": ("retract", "manage"),
    "receipts": ("receipts", "read"),
}


def repair_link(model: AlgorithmModel, repair: Repair | None, abilities: frozenset[str]) -> Link | None:
    if repair is None or _PAGES[repair.action][1] not in abilities:
        return None
    return Link(repair.label, reverse(_PAGES[repair.action][0], args=[model.key], query=_query(repair)))


def _query(repair: Repair) -> dict[str, Any]:
    values: dict[str, Any] = dict(repair.values)
    values |= values.pop("prior", {})
    if "offerIds" in values:
        values["offerIds"] = "\n".join(values["offerIds"])
    return {field_name(name): "" if value is None else value for name, value in values.items()}
