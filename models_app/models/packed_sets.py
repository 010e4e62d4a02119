"""How a long eligible set is stored: as its arms' places among all of its model's arms, compressed.

Places are dense however ids are mixed with other models'. An arm keeps its place, because arms are added
under their model's lock, with ever higher ids, and are deleted only with it.
"""

import zlib
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from django.db import transaction

from models_app.core.packing import Words, gaps, pack, unpack
from models_app.models.bandits import Arm

#: A set whose JSON is no longer than this is stored as it is.
_SHORT = 500
_ID_BYTES = 8
_MOST_REMEMBERED_ARMS = 2_000_000


@dataclass(frozen=True, eq=False)
class _Roster:
    """The ids of a model's arms in order, retired ones included."""

    ids: Words

    def has(self, arm_id: int) -> bool:
        place = self.ids.searchsorted(arm_id)
        return bool(place < len(self.ids) and self.ids[place] == arm_id)


_rosters: dict[int, _Roster] = {}


def stored_set(model_id: int, arm_ids: str) -> tuple[str, bytes | None]:
    """An eligible set's `listed` and `packed` columns, from its ids as a JSON list."""
    if len(arm_ids) <= _SHORT:
        return arm_ids, None
    last = int(arm_ids[arm_ids.rindex(",") + 1 : -1])
    return _packed(_roster_with(model_id, last), arm_ids)


def set_members(model_id: int, listed: list[int], packed: bytes | memoryview | None) -> Words:
    """The arm ids in those two columns."""
    if packed is None:
        return np.array(listed, dtype=np.int64)
    last = int.from_bytes(packed[:_ID_BYTES])
    ids = _roster_with(model_id, last).ids[unpack(packed[_ID_BYTES:]).cumsum()]
    if ids[-1] != last:
        raise ValueError(f"An eligible set cannot be read, because model {model_id} has lost an arm's row.")
    return ids


@lru_cache(maxsize=32)
def _packed(roster: _Roster, arm_ids: str) -> tuple[str, bytes | None]:
    """The last arm's id, and then the gaps between places."""
    ids = np.fromstring(arm_ids[1:-1], dtype=np.int64, sep=",")
    places = roster.ids.searchsorted(ids)
    if places.max() == len(roster.ids) or (roster.ids[places] != ids).any():  # the model was just deleted
        return arm_ids, None
    # Gaps have no repeats worth looking for, other than runs.
    return "[]", int(ids[-1]).to_bytes(_ID_BYTES) + pack(gaps(places), zlib.Z_RLE)


def _roster_with(model_id: int, arm_id: int) -> _Roster:
    """One that has this arm has every older one, so it is read again only for a new arm."""
    roster = _rosters.get(model_id)
    if roster is None or not roster.has(arm_id):
        ids = Arm.objects.filter(model=model_id).order_by("id").values_list("id", flat=True)
        roster = _Roster(np.array(list(ids), dtype=np.int64))
        # Not sooner, since it may hold arms that this transaction will take back.
        transaction.on_commit(partial(_remember, model_id, roster))
    return roster


def _remember(model_id: int, roster: _Roster) -> None:
    if sum(len(each.ids) for each in list(_rosters.values())) > _MOST_REMEMBERED_ARMS:
        _rosters.clear()
    _rosters[model_id] = roster
