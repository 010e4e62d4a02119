"""Offers' payloads. They have their own table, to keep small the arm rows that every score reads.

An arm's row holds only its payload's digest, which is the key of each process's payload cache.
"""

import hashlib
from collections.abc import Iterable
from typing import Any

from pydantic_core import from_json

from models_app.core.arm_rows import ArmRow
from models_app.db import sql
from models_app.models import Arm, Payload

_MOST_CACHED = 4_000  # 64 MB, if all are of the largest size
_BY_ARM = "SELECT arm_id, json FROM models_app_payload WHERE arm_id AMONG $bigint"
_cache: dict[str, str] = {}


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()


def payload_of(arm: ArmRow) -> Any:
    """An arm's payload, from this process's cache. A miss costs one query."""
    if not arm.payload_digest:
        return None
    text = _cache.get(arm.payload_digest)
    if text is None:
        text = next((text for _, text in sql.select(_BY_ARM, [arm.id])), "null")
        if len(_cache) >= _MOST_CACHED:
            _cache.clear()
        # Cache it under its own digest, not the arm's: the payload may have changed since the arm was read.
        _cache[_digest(text)] = text
    return from_json(text)


def read_payloads(arms: Iterable[Arm | ArmRow]) -> dict[int, Any]:
    """Maps arm ids to payloads, leaving out arms that have none."""
    ids = [arm.id for arm in arms if arm.payload_digest]
    return {arm_id: from_json(text) for arm_id, text in sql.select(_BY_ARM, ids)} if ids else {}


def set_payload(arm: Arm, payload: Any) -> bool:
    """Stages a payload on the arm for `save_payloads`, or its removal if None. Returns whether it differs."""
    text = "" if payload is None else sql.as_json(payload)
    digest = text and _digest(text)
    if digest == arm.payload_digest:
        return False
    arm.payload_digest, arm.unsaved_payload = digest, text
    return True


def save_payloads(arms: Iterable[Arm]) -> None:
    """Writes the payloads that `set_payload` staged. Call it in the transaction that saves the arms."""
    changed = {arm.pk: arm.unsaved_payload for arm in arms if arm.unsaved_payload is not None}
    if changed:
        Payload.objects.filter(arm_id__in=changed).delete()
        Payload.objects.bulk_create(Payload(arm_id=id_, json=text) for id_, text in changed.items() if text)
