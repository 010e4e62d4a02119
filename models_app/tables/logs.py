"""Reads a log for offline evaluation: a row per decision, with its offer, propensity and reward."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache

from models_app.core.inference.evaluation import Logged
from models_app.errors import Invalid, Message
from models_app.schemas.types import MAX_ARMS
from models_app.tables import columns
from models_app.tables.cells import identifier, quoted
from models_app.tables.doubts import Currencies
from models_app.tables.table import Table, is_blank, no_rows

_RANK = re.compile(r"[1-9][0-9]?(\.0)?")
# COUNTED and ELIGIBLE are columns of Kaireon's own export of decisions.
LOG_ROLES = [
    columns.OFFER.needed(),
    columns.PROPENSITY.needed(),
    columns.SUCCESSES.needed(),
    columns.COUNTED,
    columns.ELIGIBLE,
]


def read_log(table: Table) -> Iterator[Logged]:
    """Yields the log's decisions. Without an eligibleOffers column, all its offers count as eligible."""
    is_export = "eligible" in table.columns
    offers = frozenset() if is_export else log_offers(table)
    propensities, rewards, pulls = map(table.numbers, ("propensity", "reward", "pulls"))
    currencies = Currencies(table)
    rank_at = table.header.index("rank") if is_export and "rank" in table.header else None
    for number, cells in table.data_rows(["offer"]):
        if is_blank(cells[1:]):
            table.skip(number, "note", cells)
            continue
        propensity = table.read("propensity", propensities.amount, number, cells)
        if "pulls" in table.columns:
            count = table.read("pulls", pulls.count, number, cells)
            if not count or (is_export and propensity is None):
                continue
            if count > 1:
                raise table.fault("pulls", number, cells, "is more than one. A log has a row a decision")
        if propensity is None or not 1e-12 <= propensity <= 1:
            raise table.fault("propensity", number, cells, "is not a probability above 0 and at most 1")
        offer = table.read("offer", identifier, number, cells)
        if not offer:
            raise table.lacks_id("offer", number, cells)
        eligible = table.read("eligible", _eligible, number, cells) if is_export else offers
        if reward := table.read("reward", rewards.amount, number, cells):
            currencies.see(number, cells)
        rank = "" if rank_at is None else cells[rank_at].strip()
        if rank and not _RANK.fullmatch(rank):
            raise Invalid(f"Row {number:,} has the rank {quoted(rank)}, which is not a place in a list.")
        yield Logged(offer, propensity, reward or 0.0, eligible, int(float(rank)) if rank else None)
    currencies.ask()


def log_offers(table: Table) -> frozenset[str]:
    offers = set()
    for number, cells in table.data_rows(["offer"], quietly=True):
        offer = table.read("offer", identifier, number, cells)
        if offer not in offers and not is_blank(cells[1:]):
            offers.add(offer)
            if len(offers) > MAX_ARMS:
                problem = Message("is past the limit of 10,000 offers. Check {offer}")
                raise table.fault("offer", number, cells, problem)
    if not offers:
        raise no_rows()
    return frozenset(offers)


@lru_cache(maxsize=256)
def _eligible(cell: str) -> frozenset[str]:
    try:
        offers = json.loads(cell)
    except (ValueError, RecursionError):
        offers = None
    if not offers or not isinstance(offers, list):
        raise ValueError('is not a list of offers such as ["a", "b"]')
    return frozenset(map(str, offers))
