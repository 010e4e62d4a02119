"""Decides which of a model's offers a request may be served, with a reason for each that it may not."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple, TypeVar

Time = TypeVar("Time", int, datetime)


def availability(status: str, starts_at: Time | None, ends_at: Time | None, now: Time) -> str:
    """An arm's status, unless it is an active one outside its dates. Only `active` can be served.

    >>> [availability("active", 10, 20, now) for now in (9, 10, 19, 20)]
    ['scheduled', 'active', 'active', 'ended']
    """
    if status == "active" and starts_at is not None and now < starts_at:
        return "scheduled"
    if status == "active" and ends_at is not None and now >= ends_at:
        return "ended"
    return status


class Eligibility(NamedTuple):
    offers: list[str]
    #: Why each other candidate is not eligible: excluded, retired, scheduled, ended or unknown.
    reasons: dict[str, str]
    unknown: list[str]  # the requested offers that the model has no arm for


def eligible_offers(
    statuses: Mapping[str, str], requested: Iterable[str] | None = None, excluded: Iterable[str] = ()
) -> Eligibility:
    """Filters the `requested` offers, or all if None. `statuses` has each offer's `availability`.

    >>> eligible_offers({"a": "active", "b": "ended", "c": "active"}, ["a", "b", "c", "d"], excluded=["c"])
    Eligibility(offers=['a'], reasons={'b': 'ended', 'c': 'excluded', 'd': 'unknown'}, unknown=['d'])
    """
    offers, reasons, excluded = [], {}, set(excluded)
    for offer in statuses if requested is None else dict.fromkeys(requested):
        status = "excluded" if offer in excluded else statuses.get(offer, "unknown")
        if status == "active":
            offers.append(offer)
        else:
            reasons[offer] = status
    return Eligibility(offers, reasons, [offer for offer, why in reasons.items() if why == "unknown"])
