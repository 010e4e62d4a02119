"""What a slot of a ranked list takes from the slots above it: the arms that they took, and the attributes."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from models_app.core.slots import list_id, slot_id
from models_app.db import sql
from models_app.models import Decision

_ARMS = "SELECT HEX(d.id), d.arm_id FROM models_app_decision d WHERE d.id AMONG $uuid"
_ATTRIBUTES = "SELECT HEX(d.id), CAST(attributes AS text) FROM models_app_decision d WHERE d.id AMONG $uuid"


class Slot(NamedTuple):
    id: str
    rank: int
    arm_id: int


def arms_above(slots: Iterable[Slot]) -> dict[str, list[int]]:
    """Maps each slot's id to the arm ids ranked above it. Higher slots that were not passed in are read."""
    lists: dict[str, dict[int, Slot]] = defaultdict(dict)
    for slot in slots:
        lists[list_id(slot.id, slot.rank)][slot.rank] = slot
    missing = {
        slot_id(id_, rank): (id_, rank)
        for id_, known in lists.items()
        for rank in range(1, max(known))
        if rank not in known
    }
    for id_, arm_id in sql.select(_ARMS, list(missing)) if missing else ():
        its_list, rank = missing[id_]
        lists[its_list][rank] = Slot(id_, rank, arm_id)
    above: dict[str, list[int]] = {}
    for known in lists.values():
        ranked = [known[rank] for rank in sorted(known)]
        arm_ids = [slot.arm_id for slot in ranked]
        above |= {slot.id: arm_ids[:index] for index, slot in enumerate(ranked)}
    return above


def drawn_among(decision: Decision) -> list[int] | None:
    """The ids of the arms that this decision chose among. None if an outcome created it without a score."""
    if decision.eligible_set is None:
        return None
    slots = [Slot(decision.id.hex, decision.rank, decision.arm_id)] if decision.rank else []
    taken = arms_above(slots).get(decision.id.hex, ())
    return [arm_id for arm_id in decision.eligible_set.arm_ids if arm_id not in taken]


def visitor_attributes(rows: Iterable[tuple[str, int | None, str | None]]) -> list[Any]:
    """Parses the attributes of decisions given as (id, rank, JSON). A slot that has none gets its list's."""
    rows = list(rows)
    if not any(rank or text for _, rank, text in rows):
        return [None] * len(rows)
    texts: dict[str, str | None] = {}
    holders = []
    for id_, rank, text in rows:
        texts[id_] = text
        holders.append(slot_id(list_id(id_, rank), 1) if rank and text is None else id_)
    if missing := set(holders) - texts.keys():
        texts.update((id_, text) for id_, text in sql.select(_ATTRIBUTES, missing))
    parsed = json.loads(f"[{','.join(text or 'null' for text in texts.values())}]")
    return list(map(dict(zip(texts, parsed, strict=True)).get, holders))


def attributes_of(decision: Decision) -> Any:
    if decision.attributes is not None:
        return decision.attributes
    return visitor_attributes([(decision.id.hex, decision.rank, None)])[0]
