"""The ledger's time, in whole microseconds since 1970, and the ids that sort by it."""

import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import cycle

SECOND = 1_000_000
#: A score reads the clock and its model's settings before it commits. It usually commits within this long.
IN_FLIGHT = 5 * SECOND
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_ID = re.compile("[0-9a-f]{12}7[0-9a-f]{19}")
#: What follows the milliseconds in an id: the version, and the microseconds times four.
_MICROSECONDS = [f"7{micros * 4:03x}" for micros in range(1000)]
_WITH_VARIANT = bytes(0x80 | byte & 0x0F for byte in range(256))
_lock = threading.Lock()
_last = 0
_shift = 0


def now() -> int:
    return time.time_ns() // 1000 + _shift


def utcnow() -> datetime:
    return to_datetime(now())


@contextmanager
def shifted(seconds: float) -> Iterator[None]:
    """Moves this process's clock, so that simulated history can go through the real write path."""
    global _shift, _last
    before, _shift, _last = _shift, _shift + round(seconds * SECOND), 0
    try:
        yield
    finally:
        _shift, _last = before, 0


def reserve(count: int) -> int:
    """Reserves `count` consecutive microseconds, unique within this process, and returns the first."""
    global _last
    with _lock:
        first = now()
        if first <= _last < first + SECOND:  # a larger gap means the system clock was set back
            first = _last + 1
        _last = first + count - 1
    return first


def to_micros(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def last_instant(moment: datetime) -> int:
    """The latest microsecond that a timestamp can mean, if its sender cut it to seconds or milliseconds."""
    cut_to = SECOND if not moment.microsecond else 1 if moment.microsecond % 1000 else 1000
    return to_micros(moment) + cut_to - 1


def to_datetime(micros: int) -> datetime:
    return _EPOCH + micros * _MICROSECOND


def iso(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def iso_micros(micros: int) -> str:
    return iso(to_datetime(micros))


def optional_iso(moment: datetime | None) -> str | None:
    return iso(moment) if moment else None


def stamps(count: int) -> Iterator[tuple[int, str]]:
    """`count` pairs of a reserved time and a new id for that time."""
    first = reserve(count)
    return enumerate(new_ids(first, count), first)


def new_ids(first: int, count: int, *, secret: bool = True) -> list[str]:
    """Version 7 UUIDs in hex for consecutive microseconds: the time, then 60 random bits.

    With `secret=False`, all the ids share their random bits, so that they compress well in the feed.
    """
    # Each id's last 16 hex digits: one for the UUID variant, then 15 random ones.
    noise = bytearray(os.urandom(8 * count if secret else 8))
    noise[::8] = noise[::8].translate(_WITH_VARIANT)
    ends, ids = cycle(noise.hex(" ", 8).split()), list[str]()
    while (done := len(ids)) < count:  # a millisecond at a time
        milliseconds, rest = divmod(first + done, 1000)
        head, tails = f"{milliseconds:012x}", _MICROSECONDS[rest : rest + count - done]
        ids += [f"{head}{tail}{end}" for tail, end in zip(tails, ends, strict=False)]
    return ids


def lowest_id(micros: int) -> str:
    """The lowest possible id for this time, for turning a time range into an id range."""
    return id_prefix(max(micros, 0)) + "0" * 16


def id_prefix(micros: int) -> str:
    return f"{micros // 1000:012x}{_MICROSECONDS[micros % 1000]}"


def instant_of(id_: str) -> int:
    return int(id_[:12], 16) * 1000 + int(id_[13:16], 16) // 4


def was_made_before(text: str, micros: int | None) -> bool:
    """Whether `text` is a well-formed id whose time is before `micros`. False if that is None."""
    return micros is not None and _ID.fullmatch(text) is not None and instant_of(text) < micros
