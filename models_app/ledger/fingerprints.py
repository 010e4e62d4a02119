"""Eight-byte fingerprints of pruned rows, so that respond does not count an old outcome as a new one.

An entry is 44 bits of a hash of its subject, which is a customer or an idempotency key, then a tag of 14
bits, then the month in which it was made. Entries are kept sorted, in pages that split when they are full. A
row for each would take several times the space. Pages are written under their model's lock.
"""

import hashlib
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from django.db import connection
from django.db.models.functions import Length
from numpy.typing import NDArray

from models_app.core import clock
from models_app.core.ids import folded
from models_app.db import sql
from models_app.models import FingerprintPage

_MONTH = 32 * 86_400 * clock.SECOND
_SUBJECT, _TAG = 20, 6  # bit offsets within an entry
_MONTHS, _TAGS = 2**_TAG, 2 ** (_SUBJECT - _TAG)
#: Ages in months, modulo 64. An entry expires after _OLDEST. An age from _FUTURE up is really negative,
#: because the clock was set back, and that entry is kept.
_OLDEST, _FUTURE = 12, 48
_PAGE, _SAMPLED_PAGES = 64, 20
# A customer's tag lies in one of three ranges: impressed decisions, unimpressed ones and uploaded outcomes.
# The arm's id, or a hash of the outcome's name, is the offset within the range.
_DETAILS = _TAGS // 3
_IMPRESSED, _UNIMPRESSED, _LISTED = 0, _DETAILS, 2 * _DETAILS
_PAGES = """SELECT lowest, entries FROM models_app_fingerprintpage WHERE model_id = %s AND lowest IN (
    SELECT (SELECT MAX(lowest) FROM models_app_fingerprintpage WHERE model_id = %s AND lowest <= w.column1)
    FROM (VALUES {}) w) ORDER BY lowest"""
_REPLACE = "ON CONFLICT (model_id, lowest) DO UPDATE SET entries = excluded.entries"

Entries = NDArray[np.uint64]


class Fingerprint(NamedTuple):
    subject: int
    tag: int


def of_key(key_hash: str) -> Fingerprint:
    return Fingerprint(int(key_hash[:11], 16), int(key_hash[11:14], 16))


def customer_subject(model_uid: str, customer_id: str) -> int:
    text = f"{model_uid}\0{folded(customer_id)}".encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(text, digest_size=6).digest()) >> 4


def decision_tag(arm_id: int, impressed: bool) -> int:
    """The tag for a pruned decision that an outcome could have been matched to by customer."""
    return (_IMPRESSED if impressed else _UNIMPRESSED) + arm_id % _DETAILS


def by_decision_tag(offers: Mapping[int, str]) -> dict[int, list[str]]:
    """Maps each decision tag to the offers that it can stand for. `offers` is keyed by arm id."""
    found = defaultdict(list)
    for arm_id, offer in offers.items():
        for impressed in (False, True):
            found[decision_tag(arm_id, impressed)].append(offer)
    return found


def listed_tag(name: str) -> int:
    """The tag for a pruned outcome with this name that came from an uploaded list."""
    return _LISTED + zlib.crc32(name.encode()) % _DETAILS


def had_decision(tags: Iterable[int], arm_id: int | None, *, unimpressed: bool = False) -> bool:
    """Whether a customer with these tags had a pruned decision, for this arm if one is given.

    A tag is never updated. So a pruned decision that had no impression refuses every later impression by its
    customer for its offer, where a stored one would take only the first.
    """
    return any(
        (_UNIMPRESSED if unimpressed else _IMPRESSED) <= tag < _LISTED
        and (arm_id is None or (tag - arm_id) % _DETAILS == 0)
        for tag in tags
    )


def read_tags(model_id: int, subjects: Collection[int]) -> dict[int, set[int]]:
    """Maps each of these subjects to its stored tags."""
    _, entries = _read_pages(model_id, subjects)
    tags: dict[int, set[int]] = {subject: set() for subject in subjects}
    for entry in entries[_belong_to(entries, subjects)].tolist():
        tags[entry >> _SUBJECT].add(entry >> _TAG & _TAGS - 1)
    return tags


def estimate_count(model_id: int) -> int:
    """Estimates a model's number of fingerprints from its first pages, since hashes are spread evenly."""
    pages = FingerprintPage.objects.filter(model=model_id).order_by("lowest")
    first = list(pages.values_list("lowest", Length("entries"))[: _SAMPLED_PAGES + 1])
    share = first.pop()[0] / 2 ** (64 - _SUBJECT) if len(first) > _SAMPLED_PAGES else 1
    return round(sum(size for _, size in first) / 8 / share)


def remember(model_id: int, fingerprints: Iterable[Fingerprint]) -> None:
    month = clock.now() // _MONTH % _MONTHS
    if new := [subject << _SUBJECT | tag << _TAG | month for subject, tag in fingerprints]:
        pages, stored = _read_pages(model_id, {entry >> _SUBJECT for entry in new})
        entries = np.concatenate([np.array(new, dtype=np.uint64), stored])
        _, firsts = np.unique(entries >> _TAG, return_index=True)  # a new entry replaces its older copy
        _write_pages(model_id, pages or [0], entries[firsts])


def forget(model_id: int, subjects: Collection[int]) -> None:
    pages, entries = _read_pages(model_id, subjects)
    if (theirs := _belong_to(entries, subjects)).any():
        _write_pages(model_id, pages, entries[~theirs])


def _belong_to(entries: Entries, subjects: Collection[int]) -> NDArray[np.bool_]:
    return np.isin(entries >> _SUBJECT, np.array(list(subjects), dtype=np.uint64))


def _read_pages(model_id: int, subjects: Collection[int]) -> tuple[list[int], Entries]:
    """Reads the pages that cover these subjects: their lower bounds and unexpired entries, both sorted."""
    with connection.cursor() as cursor:
        cursor.execute(_PAGES.format(",".join(f"({each:d})" for each in subjects) or "(-1)"), [model_id] * 2)
        pages = cursor.fetchall()
    entries = np.frombuffer(b"".join(stored for _, stored in pages), "<u8")
    age = (clock.now() // _MONTH - (entries % _MONTHS).astype(int)) % _MONTHS
    return [lowest for lowest, _ in pages], entries[(age <= _OLDEST) | (age >= _FUTURE)]


def _write_pages(model_id: int, pages: list[int], entries: Entries) -> None:
    edges = [*np.searchsorted(entries >> _SUBJECT, np.array(pages, dtype=np.uint64)).tolist(), len(entries)]
    rows = [
        (model_id, first, part.astype("<u8").tobytes())
        for lowest, start, stop in zip(pages, edges, edges[1:], strict=False)
        for first, part in _split(lowest, entries[start:stop])
    ]
    sql.insert(FingerprintPage, ("model_id", "lowest", "entries"), rows, _REPLACE)


def _split(lowest: int, entries: Entries) -> Iterator[tuple[int, Entries]]:
    """Halves an overfull page until the parts fit. One subject's entries are never split up."""
    if len(entries) > _PAGE:
        middle = int(entries[len(entries) // 2]) >> _SUBJECT
        if below := np.count_nonzero(entries >> _SUBJECT < middle):
            yield from _split(lowest, entries[:below])
            yield from _split(middle, entries[below:])
            return
    yield lowest, entries
