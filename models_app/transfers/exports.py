"""What an export holds. Rows are read in batches, so memory stays flat and no transaction stays open."""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain
from types import SimpleNamespace
from typing import Any

import numpy as np
from django.db import connection

from models_app.catalog.model_queries import model_document
from models_app.core.accounting import EXCLUSIONS, exclusion
from models_app.core.clock import iso
from models_app.errors import Invalid
from models_app.models import AlgorithmModel, Arm, EligibleSet
from models_app.tables.source import Progress
from models_app.tables.writing import Block, Json, Plain, blocks, csv_chunks, json_chunks

WHATS = ("model", "arms", "decisions", "snapshots")
FORMATS = ("json", "csv")
BATCH = 1000

ARM_COLUMNS = ("offerId", "label", "status", "pulls", "totalReward", "mean")
SPREAD_AND_PRIOR = ("totalSquaredReward", "priorAlpha", "priorBeta")
SNAPSHOT_COLUMNS = (
    "snapshotId",
    "takenAt",
    "reason",
    "epsilon",
    "totalPulls",
    "offerId",
    "pulls",
    "totalReward",
)
DECISION_COLUMNS = (
    "recommendationId", "decidedAt", "customerId", "offerId", "propensity", "explored", "epsilon",
    "eligibleOffers", "pulls", "reward", "leftOut", "reportedReward", "attributes",
)  # fmt: skip

# Building model instances, or even converting ids, times and truth values, would take most of the time.
_DECISIONS = f"""
SELECT REPLACE(CAST(d.id AS TEXT), '-', ''), decided_at, customer_id, arm_id, propensity,
       CAST(explored AS INTEGER), epsilon, eligible_set_id, reward, CAST(attributes AS TEXT),
       epoch, {", ".join(f"CAST({column} AS INTEGER)" for column in ("settled", *EXCLUSIONS.values()))}
FROM models_app_decision d WHERE model_id = %s AND d.id > %s AND d.id <= %s ORDER BY d.id LIMIT %s
"""


def export(model: AlgorithmModel, what: str, format: str, progress: Progress | None = None) -> Iterator[str]:
    if what == "model":
        if format != "json":
            raise Invalid("A model is exported as JSON. For a table, export its arms.")
        return iter([json.dumps(model_document(model), indent=2, ensure_ascii=False) + "\n"])
    if what == "decisions":
        return _export_decisions(model, format, progress)
    columns, rows = (
        (ARM_COLUMNS, _arm_rows(model))
        if what == "arms"
        else (SNAPSHOT_COLUMNS, _snapshot_rows(model, progress))
    )
    header, body = columns + SPREAD_AND_PRIOR, blocks(rows)
    return (
        csv_chunks(header, body) if format == "csv" else json_chunks({"model": model.key}, what, header, body)
    )


def download(
    model: AlgorithmModel, what: str, format: str, progress: Progress | None = None
) -> tuple[str, Iterator[bytes]]:
    """An export's name and content, for a browser."""
    format = "json" if what == "model" else format
    mark = ["\ufeff"] if format == "csv" else []  # Without it, Excel does not take a CSV for UTF-8.
    return f"{model.key}-{what}.{format}", map(str.encode, chain(mark, export(model, what, format, progress)))


def row_count(model: AlgorithmModel, what: str, most: int) -> int:
    """About how many rows an export has. Counting stops at `most`."""
    if what == "decisions":
        return model.decisions.order_by()[:most].count()
    return min(most, model.arms.count() * (model.snapshots.count() if what == "snapshots" else 1))


def _arm_rows(model: AlgorithmModel) -> Iterator[Sequence[Any]]:
    for arm in model.arms.all():
        counts = (arm.pulls, arm.total_reward, arm.mean, arm.known_squares)
        yield (arm.offer_id, arm.label, arm.status, *counts, arm.prior_alpha, arm.prior_beta)


def _snapshot_rows(model: AlgorithmModel, progress: Progress | None) -> Iterator[Sequence[Any]]:
    last, done, size = 0, 0, model.snapshots.count()
    while snapshots := list(model.snapshots.filter(pk__gt=last).order_by("pk")[:50]):
        for snapshot in snapshots:
            head = (
                snapshot.pk,
                iso(snapshot.taken_at),
                snapshot.reason,
                snapshot.epsilon,
                snapshot.total_pulls,
            )
            for offer, arm in sorted(snapshot.arms.items()):
                prior = arm["prior"] or {}
                counts = (arm["pulls"], arm["totalReward"], arm["totalSquaredReward"])
                yield (*head, offer, *counts, prior.get("alpha"), prior.get("beta"))
        last, done = snapshots[-1].pk, done + len(snapshots)
        if progress:
            progress(done / max(size, done))


def _export_decisions(model: AlgorithmModel, format: str, progress: Progress | None) -> Iterator[str]:
    """The sums of `pulls` and `reward` by offer, opening balances included, are the model's counts."""
    ledger = Ledger(model, progress)
    names = ("offerId", "pulls", "reward", *SPREAD_AND_PRIOR)
    openings = [dict(zip(names, _opening(arm), strict=True)) for arm in ledger.arms.values()]
    if format == "json":
        head = {"model": model.key, "excessPulls": model.excess_pulls, "openingBalances": openings}
        return json_chunks(head, "decisions", DECISION_COLUMNS, ledger.blocks())
    header = ("kind", *DECISION_COLUMNS, *SPREAD_AND_PRIOR, "excessPulls")
    balances = [o | {"kind": "opening"} for o in openings if o["pulls"] or o["priorAlpha"]]
    if model.excess_pulls:
        balances.append({"kind": "excess", "excessPulls": model.excess_pulls})
    first = [[balance.get(name) for name in header] for balance in balances]
    return csv_chunks(header, chain(blocks(first), map(_with_kind_and_spread, ledger.blocks())))


def _with_kind_and_spread(block: Block) -> Block:
    rewards = block[DECISION_COLUMNS.index("reward")]
    empty = Plain([""] * len(rewards))
    return [
        Plain(["decision"] * len(rewards)),
        *block,
        [reward**2 for reward in rewards],
        empty,
        empty,
        empty,
    ]


def _opening(arm: Arm) -> Sequence[Any]:
    return (
        arm.offer_id,
        arm.opening_pulls,
        arm.opening_reward,
        arm.opening_squares,
        arm.prior_alpha,
        arm.prior_beta,
    )


class Ledger:
    """A model's decisions up to now, oldest first, under DECISION_COLUMNS."""

    def __init__(self, model: AlgorithmModel, progress: Progress | None = None) -> None:
        self.model, self.progress = model, progress
        # Before the arms, so that no decision is newer than they are.
        self.newest = model.decisions.order_by("-id").values_list("id", flat=True).first()
        self.arms = {arm.pk: arm for arm in model.arms.all()}
        self._eligible = lru_cache(maxsize=1024)(self._read_eligible)
        self._left_out = lru_cache(maxsize=4096)(self._why_left_out)

    def _why_left_out(self, arm_id: int, epoch: int, settled: int, *columns: int) -> str | None:
        decision = SimpleNamespace(epoch=epoch, **dict(zip(EXCLUSIONS.values(), columns, strict=True)))
        return exclusion(decision, self._arm(arm_id).epoch) or (None if settled else "awaiting")

    def _read_eligible(self, set_id: int | None) -> Json | None:
        if set_id is None:
            return None
        arm_ids = EligibleSet.objects.get(pk=set_id).arm_ids
        return Json(
            json.dumps(
                [self._arm(id_).offer_id for id_ in arm_ids], ensure_ascii=False, separators=(",", ":")
            )
        )

    def _arm(self, arm_id: int) -> Arm:
        if arm_id not in self.arms:  # added by a score that was in flight
            self.arms[arm_id] = Arm.objects.get(pk=arm_id)
        return self.arms[arm_id]

    def _batches(self) -> Iterator[list[Any]]:
        if self.newest is None:
            return
        last, done = "0" * 32, 0
        size = self.model.decisions.count() if self.progress else 0
        while True:
            with connection.cursor() as cursor:
                cursor.execute(_DECISIONS, [self.model.pk, last, self.newest.hex, BATCH])
                batch = cursor.fetchall()
            if not batch:
                return
            yield batch
            last, done = batch[-1][0], done + len(batch)
            if self.progress:
                self.progress(done / max(size, done))

    def blocks(self) -> Iterator[Block]:
        for batch in self._batches():
            (ids, moments, customers, arm_ids, propensities, explored, epsilons, set_ids,
             rewards, attributes, *state) = zip(*batch, strict=True)  # fmt: skip
            times = np.datetime_as_string(np.array(moments).astype("datetime64[us]"), timezone="UTC")
            offers = {arm_id: self._arm(arm_id).offer_id for arm_id in set(arm_ids)}
            left_out = list(map(self._left_out, arm_ids, *state))
            yield (
                Plain(ids),
                Plain(times.tolist()),
                customers,
                [offers[arm_id] for arm_id in arm_ids],
                propensities,
                [None if flag is None else flag == 1 for flag in explored],
                epsilons,
                list(map(self._eligible, set_ids)),
                [0 if why else 1 for why in left_out],
                [0.0 if why else reward for why, reward in zip(left_out, rewards, strict=True)],
                left_out,
                rewards,
                [text and Json(text) for text in attributes],
            )

    def rows(self) -> Iterator[Sequence[Any]]:
        for block in self.blocks():
            yield from zip(*block, strict=True)
