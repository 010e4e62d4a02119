"""Compresses a long eligible set, by storing each arm's index among its model's arms instead of its id.

Indices are dense even where ids are interleaved with other models'. They never change, because arms are added
under their model's lock with ever higher ids, and are deleted only with the model.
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
        index = self.ids.searchsorted(arm_id)
        return bool(index < len(self.ids) and self.ids[index] == arm_id)


_rosters: dict[int, _Roster] = {}


def stored_set(model_id: int, arm_ids: str) -> tuple[str, bytes | None]:
    """An eligible set's `listed` and `packed` columns, from its ids as a JSON list."""
    if len(arm_ids) <= _SHORT:
        return arm_ids, None
    last = int(arm_ids[arm_ids.rindex(",") + 1 : -1])
    return _packed(_roster_with(model_id, last), arm_ids)


def set_members(model_id: int, listed: list[int], packed: bytes | memoryview | None) -> Words:
    """Decodes an eligible set's `listed` and `packed` columns into arm ids."""
    if packed is None:
        return np.array(listed, dtype=np.int64)
    last = int.from_bytes(packed[:_ID_BYTES])
    ids = _roster_with(model_id, last).ids[unpack(packed[_ID_BYTES:]).cumsum()]
    if ids[-1] != last:
        raise ValueError(f"An eligible set cannot be read, because model {model_id} has lost an arm's row.")
    return ids


@lru_cache(maxsize=32)
def _packed(roster: _Roster, arm_ids: str) -> tuple[str, bytes | None]:
    """Encodes a set as its last arm's id, followed by the compressed gaps between its arms' indices."""
    ids = np.fromstring(arm_ids[1:-1], dtype=np.int64, sep=",")
    indices = roster.ids.searchsorted(ids)
    if indices.max() == len(roster.ids) or (roster.ids[indices] != ids).any():  # the model was just deleted
        return arm_ids, None
    # Run-length encoding is enough, since runs are the only repeats in the gaps.
    return "[]", int(ids[-1]).to_bytes(_ID_BYTES) + pack(gaps(indices), zlib.Z_RLE)


def _roster_with(model_id: int, arm_id: int) -> _Roster:
    """The model's arm ids, from the cache if that has `arm_id`, since it then has every older arm too."""
    roster = _rosters.get(model_id)
    if roster is None or not roster.has(arm_id):
        ids = Arm.objects.filter(model=model_id).order_by("id").values_list("id", flat=True)
        roster = _Roster(np.array(list(ids), dtype=np.int64))
        # Cache it only after the commit, since it may hold new arms that a rollback would remove.
        transaction.on_commit(partial(_remember, model_id, roster))
    return roster


def _remember(model_id: int, roster: _Roster) -> None:
    if sum(len(each.ids) for each in list(_rosters.values())) > _MOST_REMEMBERED_ARMS:
        _rosters.clear()
    _rosters[model_id] = roster
