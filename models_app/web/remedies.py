"""Turns a finding's repair into a link to the page that confirms it."""

from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.urls import reverse

from models_app.core.findings import Repair
from models_app.models import AlgorithmModel

#: Each action's page, and the ability that it needs.
_PAGES = {
    "config": ("settings", "edit"),
    "retire": ("retire", "edit"),
    "reset_offer": ("reset_offer", "manage"),
    "retract": ("retract", "manage"),
    "receipts": ("receipts", "read"),
}


class Link(NamedTuple):
    label: str
    url: str


def repair_link(model: AlgorithmModel, repair: Repair | None, abilities: frozenset[str]) -> Link | None:
    if repair is None or _PAGES[repair.action][1] not in abilities:
        return None
    return Link(repair.label, reverse(_PAGES[repair.action][0], args=[model.key], query=_query(repair)))


def _query(repair: Repair) -> dict[str, Any]:
    values: dict[str, Any] = repair.values
    if repair.action == "config":
        return {name: "" if value is None else value for name, value in values.items()}
    query = dict(values.get("prior", {}))
    if "offerId" in values:
        query["offer_id"] = values["offerId"]
    if "offerIds" in values:
        query["offer_ids"] = "\n".join(values["offerIds"])
    # The form holds whole seconds, so the range is widened to them.
    for name, field, widen in (("from", "start", 0), ("to", "end", 999_999)):
        if name in values:
            when = datetime.fromisoformat(values[name]) + timedelta(microseconds=widen)
            query[field] = f"{when:%Y-%m-%dT%H:%M:%S}"
    return query
