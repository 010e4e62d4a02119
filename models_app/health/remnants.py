"""Pruned decisions, as their periods need them until those are sealed.

A period is always built from all of its decisions, and it can last an hour. Cutting it short where pruning
has got to would weaken the verdict and the lift, which compare decisions within one period. So what a period
reads of a pruned decision is kept, without its customer, until the whole period has been pruned.
"""

import json
import zlib
from itertools import groupby
from typing import Any
from uuid import UUID

from pydantic_core import to_json

from models_app.core import clock
from models_app.core.evidence.attributes import customer_bit
from models_app.core.evidence.periods import Faceless
from models_app.health.control import customer_bucket
from models_app.health.period_queries import (
    PLACE,
    Row,
    Slice,
    first_id_at,
    live_decisions,
    read_rows,
    slice_of,
)
from models_app.health.sealing import Seal
from models_app.health.standings import ModelArms
from models_app.models import AlgorithmModel, Level, Remnant

_LATEST_REMNANTS = 50


def keep_remnants(model: AlgorithmModel, ids: list[str]) -> None:
    """Call it in the transaction that prunes these decisions, whose ids are in order."""
    wanted, stop = set(ids), first_id_at(clock.instant_of(ids[-1]) + 1)
    rows = [row for row in read_rows(model, UUID(ids[0]), stop) if row[-1] in wanted]
    for row in rows:
        if (customer := row[PLACE["customer"]]) is not None:
            bit = customer_bit(customer, row[PLACE["time"]])
            row[PLACE["customer"]] = Faceless(bit, customer_bucket(model, customer))
    remnants = []
    for _, of_an_hour in groupby(rows, lambda row: Level.HOUR.floor(row[PLACE["time"]])):
        part = list(of_an_hour)
        ends = {"first_id": part[0][-1], "last_id": part[-1][-1], "opened": part[0][PLACE["time"]]}
        remnants.append(Remnant(model=model, rows=zlib.compress(to_json(part), 1), **ends))
    Remnant.objects.bulk_create(remnants)


def remnant_hours(model: AlgorithmModel, first: UUID) -> list[tuple[int, int]]:
    """For each remnant that reaches this id, the time from its start to the end of its hour."""
    times = map(clock.to_micros, model.remnants.filter(last_id__gte=first).values_list("opened", flat=True))
    return [(opened, Level.HOUR.floor(opened) + Level.HOUR.span) for opened in times]


def latest_attributes(model: AlgorithmModel, count: int) -> list[Any]:
    """Of the newest decisions, newest first, for as far back as any are kept."""
    found = list(live_decisions(model).reverse().values_list("attributes", flat=True)[:count])
    if model.pruned_before and len(found) < count:
        for stored in model.remnants.order_by("-last_id").values_list("rows", flat=True)[:_LATEST_REMNANTS]:
            found += (row[PLACE["attributes"]] for row in reversed(_unpacked(stored)))
            if len(found) >= count:
                break
    return found[:count]


def read_with_remnants(arms: ModelArms, seal: Seal, first: UUID, stop: UUID, limit: int) -> Slice:
    """`read_slice`, for a model that is being pruned."""
    rows = {row[-1]: row for row in read_rows(arms.model, first, stop, limit + 1)}
    # After the ledger, so that a decision which is pruned in between is found twice instead of never.
    remnants, pruned = arms.model.remnants.filter(last_id__gte=first, first_id__lt=stop), 0
    following = remnants.order_by("first_id").values_list("first_id", "rows")
    newest = ""
    for first_id, stored in following.iterator(chunk_size=20):
        if pruned > limit and first_id.hex > newest:
            break
        for row in _unpacked(stored):
            if first.hex <= row[-1] < stop.hex:
                rows[row[-1]], pruned, newest = _restored(row, seal), pruned + 1, max(newest, row[-1])
    return slice_of(arms, [rows[id_] for id_ in sorted(rows)], limit)


def _unpacked(stored: bytes | memoryview) -> list[Row]:
    return list(json.loads(zlib.decompress(stored)))


def _restored(row: Row, seal: Seal) -> Row:
    if row[PLACE["customer"]] is not None:
        row[PLACE["customer"]] = Faceless(*row[PLACE["customer"]])
    row[PLACE["epoch"]] = seal.epoch_now(row[PLACE["arm_id"]], row[PLACE["epoch"]])
    return row
