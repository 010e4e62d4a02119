"""Whether an arm can be served at a given time."""

from datetime import datetime
from typing import TypeVar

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
