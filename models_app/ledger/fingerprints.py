"""What respond remembers of pruned rows, in eight bytes each, so that their outcomes do not count anew.

An entry is 44 bits of a hash of its subject, which is a customer or an idempotency key, then a tag of 12
bits, then the month in which it was made. Entries are kept sorted, in pages that split when they are full. A
row for each would take several times the space. Pages are written under their model's lock.
"""

import hashlib
import struct
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

from models_app.core import clock
from models_app.db import sql
from models_app.models import FingerprintPage
from models_app.tables.cells import folded

_MONTH = 32 * 86_400 * clock.SECOND
#: Ages in months, as eight bits hold them. The highest come from before the clock was set back.
_EXPIRED = range(13, 128)
_PAGE = 64
_SUBJECT, _TAG = 20, 8  # how far each is shifted
# A customer's tag is one of these, plus ten bits of an arm's id or of an outcome's name.
_IMPRESSED, _UNIMPRESSED, _LISTED, _DETAILS = 0, 1024, 2048, 1024
_PAGE_OF = """SELECT $subject:bigint AS subject, lowest, entries FROM models_app_fingerprintpage
    WHERE model_id = $model_id:bigint AND lowest <= $subject:bigint ORDER BY lowest DESC LIMIT 1"""
_REPLACE = "ON CONFLICT (model_id, lowest) DO UPDATE SET entries = excluded.entries"


class Fingerprint(NamedTuple):
    subject: int
    tag: int


def of_key(key_hash: str) -> Fingerprint:
    return Fingerprint(int(key_hash[:11], 16), int(key_hash[11:14], 16))


def customer_subject(model_uid: str, customer_id: str) -> int:
    text = f"{model_uid}\0{folded(customer_id)}".encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(text, digest_size=6).digest()) >> 4


def decision_tag(arm_id: int, impressed: bool) -> int:
    """For a decision that an outcome could have found by its customer."""
    return (_IMPRESSED if impressed else _UNIMPRESSED) + arm_id % _DETAILS


def by_decision_tag(offers: Mapping[int, str]) -> dict[int, list[str]]:
    """The offers that each tag can stand for, from the offers by their arms' ids."""
    found = defaultdict(list)
    for arm_id, offer in offers.items():
        for impressed in (False, True):
            found[decision_tag(arm_id, impressed)].append(offer)
    return found


def listed_tag(name: str) -> int:
    """For an outcome that an uploaded list brought."""
    return _LISTED + zlib.crc32(name.encode()) % _DETAILS


def had_decision(tags: Iterable[int], arm_id: int | None, *, unimpressed: bool = False) -> bool:
    """Whether a customer with these tags had a pruned decision, for this arm if one is given."""
    return any(
        (_UNIMPRESSED if unimpressed else _IMPRESSED) <= tag < _LISTED
        and (arm_id is None or (tag - arm_id) % _DETAILS == 0)
        for tag in tags
    )


def read_tags(model_id: int, subjects: Collection[int]) -> dict[int, set[int]]:
    """The tags of each of these subjects."""
    pages, page_of = _read_pages(model_id, subjects)
    return {
        subject: {each >> _TAG & 0xFFF for each in pages[page_of[subject]] if each >> _SUBJECT == subject}
        for subject in subjects
    }


def remember(model_id: int, fingerprints: Iterable[Fingerprint]) -> None:
    tags, month = defaultdict(set), clock.now() // _MONTH % 256
    for subject, tag in fingerprints:
        tags[subject].add(tag)

    def add(entries: list[int], subjects: list[int]) -> list[int]:
        new = (subject << _SUBJECT | tag << _TAG | month for subject in subjects for tag in tags[subject])
        return sorted({entry >> _TAG: entry for entry in (*entries, *new)}.values())

    _rewrite(model_id, tags, add)


def forget(model_id: int, subjects: Collection[int]) -> None:
    _rewrite(model_id, subjects, lambda entries, gone: [e for e in entries if e >> _SUBJECT not in gone])


def _read_pages(model_id: int, subjects: Collection[int]) -> tuple[dict[int, list[int]], dict[int, int]]:
    """The entries that have not expired, by page, and each subject's page."""
    pages: dict[int, list[int]] = {}
    page_of, month = dict.fromkeys(subjects, 0), clock.now() // _MONTH
    wanted: list[Any] = [SimpleNamespace(model_id=model_id, subject=subject) for subject in page_of]
    for subject, lowest, stored in sql.select_each(_PAGE_OF, wanted):
        page_of[subject] = lowest
        if lowest not in pages:
            entries = struct.unpack(f"<{len(stored) // 8}Q", stored)
            pages[lowest] = [entry for entry in entries if (month - entry) % 256 not in _EXPIRED]
    return {0: []} | pages, page_of


def _rewrite(
    model_id: int, subjects: Collection[int], change: Callable[[list[int], list[int]], list[int]]
) -> None:
    pages, page_of = _read_pages(model_id, subjects)
    by_page = defaultdict(list)
    for subject, lowest in page_of.items():
        by_page[lowest].append(subject)
    rows = [
        (model_id, first, struct.pack(f"<{len(part)}Q", *part))
        for lowest, its_subjects in by_page.items()
        if (entries := change(pages[lowest], its_subjects)) != pages[lowest]
        for first, part in _split(lowest, entries)
    ]
    sql.insert(FingerprintPage, ("model_id", "lowest", "entries"), rows, _REPLACE)


def _split(lowest: int, entries: list[int]) -> Iterator[tuple[int, list[int]]]:
    """Pages that are not too full. One subject's entries stay together."""
    middle = entries[len(entries) // 2] >> _SUBJECT if len(entries) > _PAGE else 0
    if below := [entry for entry in entries if entry >> _SUBJECT < middle]:
        yield from _split(lowest, below)
        yield from _split(middle, entries[len(below) :])
    else:
        yield lowest, entries
