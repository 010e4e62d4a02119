"""Decides which of a model's offers a request may be served, with a reason for each that it may not."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import islice
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from models_app.core.arm_rows import ArmRow
from models_app.core.settings import Settings

Time = TypeVar("Time", int, datetime)


def availability(
    status: str,
    starts_at: Time | None,
    ends_at: Time | None,
    now: Time,
    withheld_by: str = "",
    exhausted_until: Time | None = None,
) -> str:
    """An arm's status, unless it is outside its dates, withheld or used up. Only `active` can be served.

    >>> [availability("active", 10, 20, now) for now in (9, 10, 19, 20)]
    ['scheduled', 'active', 'active', 'ended']
    """
    if status == "active" and starts_at is not None and now < starts_at:
        return "scheduled"
    if status == "active" and ends_at is not None and now >= ends_at:
        return "ended"
    if status == "active" and exhausted_until is not None and now < exhausted_until:
        return "exhausted"
    return "withheld" if status == "active" and withheld_by else status


def with_one_to_serve(arms: list[ArmRow]) -> list[ArmRow]:
    """A model's arms, with the oldest withheld one active again if no other competes."""
    withheld = [arm for arm in arms if arm.status == "withheld"]
    if not withheld or any(arm.competes for arm in arms):
        return arms
    return [replace(arm, status="active") if arm is withheld[0] else arm for arm in arms]


def baseline_of(config: Settings, arms: Sequence[ArmRow]) -> int | None:
    """The position of the arm that the others are compared with. `arms` are in the order of their ids.

    One that cannot be served gives way to the next choice, since nothing could be compared with it.
    Once no arm can be, as after a campaign, the first choice that is not retired stays.
    """
    positions = {arm.offer_id: at for at, arm in enumerate(arms) if arm.competes}
    positions = positions or {arm.offer_id: at for at, arm in enumerate(arms) if arm.status != "retired"}
    choices = (config.baseline, config.control_offer, *islice(positions, 1))
    return next((positions[offer] for offer in choices if offer in positions), None)


class Eligibility(NamedTuple):
    offers: list[str]
    #: Why each other candidate is not eligible: its `availability`, excluded, unknown, audience or capped.
    reasons: dict[str, str]
    unknown: list[str]  # the requested offers that the model has no arm for


def eligible_offers(
    statuses: Mapping[str, str],
    requested: Iterable[str] | None = None,
    excluded: Iterable[str] = (),
    barred: Mapping[str, str] = {},
) -> Eligibility:
    """Filters the `requested` offers, or all if None. `statuses` has each offer's `availability`.

    `barred` has the offers that this visitor may not get, with the reason: see `allowances.py`.

    >>> eligible_offers({"a": "active", "b": "ended", "c": "active"}, ["a", "b", "c", "d"], excluded=["c"])
    Eligibility(offers=['a'], reasons={'b': 'ended', 'c': 'excluded', 'd': 'unknown'}, unknown=['d'])
    """
    offers, reasons, excluded = [], {}, set(excluded)
    for offer in statuses if requested is None else dict.fromkeys(requested):
        status = "excluded" if offer in excluded else statuses.get(offer, "unknown")
        if status == "active" and (status := barred.get(offer, status)) == "active":
            offers.append(offer)
        else:
            reasons[offer] = status
    return Eligibility(offers, reasons, [offer for offer, why in reasons.items() if why == "unknown"])
