"""Matches offer ids that are equal after `tidy_id`. An arm keeps the spelling that it was added with."""

from collections.abc import Collection, Iterable

from models_app.core.ids import tidy_id
from models_app.db import sql


class Spellings:
    """Maps an offer id to its stored spelling. For an unknown offer, the first spelling seen is used.

    Version 0.1.0 could store two spellings of one id as two arms, so an exact match comes first.
    """

    def __init__(self, stored: Iterable[str]) -> None:
        self._exact: set[str] = set()
        self._by_tidy_id: dict[str, str] = {}
        for offer_id in stored:
            self._exact.add(offer_id)
            self._by_tidy_id.setdefault(tidy_id(offer_id), offer_id)

    def of(self, offer_id: str) -> str:
        return (
            offer_id if offer_id in self._exact else self._by_tidy_id.setdefault(tidy_id(offer_id), offer_id)
        )


def read_spellings(model_id: int, offer_ids: Collection[str]) -> Spellings:
    """Reads how one model's arms spell these offer ids."""
    statement = (
        "SELECT offer_id FROM models_app_arm WHERE model_id = $bigint AND tidy_id AMONG $text ORDER BY id"
    )
    rows = sql.select(statement, model_id, set(map(tidy_id, offer_ids))) if offer_ids else []
    return Spellings(offer_id for (offer_id,) in rows)


def spelling(model_id: int, offer_id: str) -> str:
    return read_spellings(model_id, [offer_id]).of(offer_id)
