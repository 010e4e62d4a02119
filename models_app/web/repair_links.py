"""Turns a finding's repair into a link to the page that confirms it."""

import json
from collections.abc import Mapping
from typing import Any

from django.urls import reverse

from models_app.core.inference.findings import Repair
from models_app.forms.base import field_name
from models_app.forms.control import as_challenger
from models_app.forms.fields import LinesField, RewardsField
from models_app.models import AlgorithmModel
from models_app.templatetags.ui import Link

#: Each action's page, and the ability that it needs.
_PAGES = {
    "config": ("settings", "edit"),
    "retire": ("retire", "edit"),
    "bring_back": ("bring_back", "edit"),
    "release": ("release", "edit"),
    "edit_offer": ("edit_offer", "edit"),
    "new_model": ("new_model", "edit"),
    "reset_learning": ("reset_learning", "manage"),
    "reset_offer": ("reset_offer", "manage"),
    "retract": ("retract", "manage"),
    "receipts": ("receipts", "read"),
}


def repair_link(model: AlgorithmModel, repair: Repair | None, abilities: frozenset[str]) -> Link | None:
    if repair is None or _PAGES[repair.action][1] not in abilities:
        return None
    under = [] if repair.action == "new_model" else [model.key]
    return Link(repair.label, reverse(_PAGES[repair.action][0], args=under, query=_query(repair.values)))


def challenger_link(
    model: AlgorithmModel, changes: Mapping[str, Any], abilities: frozenset[str]
) -> Link | None:
    """Opens the settings with a change of policy proposed as a challenger. None for any other change.

    `changes` has the API's names, as the values of a `config` repair do.
    """
    if "edit" not in abilities or (fields := as_challenger(model, changes)) is None:
        return None
    return Link(
        "Try it on a share of the traffic", reverse("settings", args=[model.key], query=_query(fields))
    )


def _query(given: Mapping[str, Any]) -> dict[str, Any]:
    values = dict(given)
    values |= values.pop("prior", {})
    if values.get("control"):  # a repair changes nothing else of a challenger
        values["challenger_personalize_by"] = values.pop("control")["policy"]["personalizeBy"]
    for name in values.keys() & {"customerIds", "browserAddresses", "offerIds", "recommendationIds"}:
        values[name] = "\n".join(values[name])
    for name in values.keys() & {"personalizeBy", "challenger_personalize_by", "beaconOutcomes"}:
        values[name] = LinesField().prepare_value(values[name])
    for name in values.keys() & {"metrics", "objective"}:
        values[name] = json.dumps(values[name], separators=(",", ":"))
    if "outcomeRewards" in values:
        values["outcomeRewards"] = RewardsField().prepare_value(values["outcomeRewards"])
    return {field_name(name): "" if value is None else value for name, value in values.items()}
