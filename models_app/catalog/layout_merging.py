"""Joins two people's changes to one layout."""

from typing import Any

from models_app.catalog.features import are_the_same
from models_app.schemas.features import content_of, id_of, quote, value_key, value_text

Parts = dict[str, list[Any]]


def merge(shown: Parts, ours: Parts, theirs: Parts) -> tuple[Parts, list[str]]:
    """`theirs`, with the changes that lead from `shown` to `ours`.

    Where both changed the same thing ours is taken, and a phrase says what they had done.

    >>> merge({"h": ["a", "b"]}, {"h": ["a"]}, {"h": ["a", "b", "c"]})
    ({'h': ['a', 'c']}, [])
    """
    merged: Parts = {}
    conflicts: list[str] = []
    for name in _keys(shown, ours, theirs):
        old, our, their = (parts.get(name, []) for parts in (shown, ours, theirs))
        if our and their:
            merged[name] = _merge_values(name, old, our, their, conflicts)
            continue
        merged[name], is_conflict = _pick(old, our, their)
        if is_conflict:
            conflicts.append(f"{'changed' if their else 'dropped'} the part {name}")
    return {name: levels for name, levels in merged.items() if levels}, conflicts


def _merge_values(
    name: str, shown: list[Any], ours: list[Any], theirs: list[Any], conflicts: list[str]
) -> list[Any]:
    old, our, their = ({value_key(id_of(each)): each for each in side} for side in (shown, ours, theirs))
    merged = []
    for key in _keys(old, our, their):
        level, is_conflict = _pick(old.get(key), our.get(key), their.get(key))
        merged += [] if level is None else [level]
        if is_conflict and key in their:
            value, content = (quote(value_text(part(their[key]))) for part in (id_of, content_of))
            conflicts.append(f"set the content of {value} in {name} to {content}")
        elif is_conflict:
            conflicts.append(f"dropped {quote(value_text(id_of(old[key])))} from {name}")
    if not merged:
        conflicts.append(f"dropped every value of {name} that you kept")
    return merged or ours


def _keys(shown: dict[str, Any], ours: dict[str, Any], theirs: dict[str, Any]) -> list[str]:
    return list(ours | theirs if list(theirs) == list(shown) else theirs | ours)


def _pick(shown: Any, ours: Any, theirs: Any) -> tuple[Any, bool]:
    """The side that has changed, and whether both have, in different ways."""
    if are_the_same(ours, shown):
        return theirs, False
    return ours, not (are_the_same(theirs, shown) or are_the_same(theirs, ours))
