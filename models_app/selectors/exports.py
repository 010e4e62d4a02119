"""What an export holds. Rows are read in batches, so memory stays flat and no transaction stays open."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import chain
from typing import Any

import numpy as np
from django.db import connection

from models_app.core.accounting import Entry
from models_app.core.clock import iso
from models_app.errors import Invalid
from models_app.files.source import Progress
from models_app.files.writing import Json, csv_chunks, json_chunks
from models_app.models import AlgorithmModel, Arm, EligibleSet
from models_app.selectors.models import model_document

WHATS = ("model", "arms", "decisions", "snapshots")
FORMATS = ("json", "csv")
BATCH = 2000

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

# Building model instances, or even converting ids and times, would take most of an export's time.
_DECISIONS = """
SELECT REPLACE(CAST(d.id AS TEXT), '-', ''), decided_at, customer_id, arm_id, propensity, explored, epsilon,
       eligible_set_id, epoch, paused, not_presented, retractions, settled, reward, CAST(attributes AS TEXT)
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
        (ARM_COLUMNS, _arm_rows(model)) if what == "arms" else (SNAPSHOT_COLUMNS, _snapshot_rows(model))
    )
    header = columns + SPREAD_AND_PRIOR
    return (
        csv_chunks(header, rows) if format == "csv" else json_chunks({"model": model.key}, what, header, rows)
    )


def _arm_rows(model: AlgorithmModel) -> Iterator[Sequence[Any]]:
    for arm in model.arms.all():
        counts = (arm.pulls, arm.total_reward, arm.mean, arm.known_squares)
        yield (arm.offer_id, arm.label, arm.status, *counts, arm.prior_alpha, arm.prior_beta)


def _snapshot_rows(model: AlgorithmModel) -> Iterator[Sequence[Any]]:
    last = 0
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
        last = snapshots[-1].pk


def _export_decisions(model: AlgorithmModel, format: str, progress: Progress | None) -> Iterator[str]:
    """The sums of `pulls` and `reward` by offer, opening balances included, are the model's counts."""
    ledger = Ledger(model, progress)
    names = ("offerId", "pulls", "reward", *SPREAD_AND_PRIOR)
    openings = [dict(zip(names, _opening(arm), strict=True)) for arm in ledger.arms.values()]
    if format == "json":
        head = {"model": model.key, "openingBalances": openings}
        return json_chunks(head, "decisions", DECISION_COLUMNS, ledger.rows())
    header = ("kind", *DECISION_COLUMNS, *SPREAD_AND_PRIOR)
    first = [
        [(o | {"kind": "opening"}).get(name) for name in header]
        for o in openings
        if o["pulls"] or o["priorAlpha"]
    ]
    reward = DECISION_COLUMNS.index("reward")
    rest: Iterable[Sequence[Any]] = (
        ("decision", *row, row[reward] ** 2, None, None) for row in ledger.rows()
    )
    return csv_chunks(header, chain(first, rest))


def _opening(arm: Arm) -> Sequence[Any]:
    return (
        arm.offer_id,
        arm.opening_pulls,
        arm.opening_reward,
        arm.opening_squares,
        arm.prior_alpha,
        arm.prior_beta,
    )


@cache
def _left_out(stale: bool, paused: bool, not_presented: bool, retracted: bool, settled: bool) -> str | None:
    entry = Entry(
        "", 0, 0, stale, 0, "", 0, paused=paused, not_presented=not_presented, retractions=retracted
    )
    return entry.exclusion or (None if settled else "awaiting")


class Ledger:
    """A model's decisions up to now, oldest first, as rows of DECISION_COLUMNS."""

    def __init__(self, model: AlgorithmModel, progress: Progress | None = None) -> None:
        self.model, self.progress = model, progress
        # Before the arms, so that no decision is newer than they are.
        self.newest = model.decisions.order_by("-id").values_list("id", flat=True).first()
        self.arms = {arm.pk: arm for arm in model.arms.all()}
        self._eligible = lru_cache(maxsize=1024)(self._read_eligible)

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

    def rows(self) -> Iterator[Sequence[Any]]:
        for batch in self._batches():
            moments = np.array([row[1] for row in batch], dtype="datetime64[us]")
            for row, time in zip(batch, np.datetime_as_string(moments, timezone="UTC").tolist(), strict=True):
                (id_, _, customer, arm_id, propensity, explored, epsilon, set_id,
                 epoch, paused, not_presented, retractions, settled, reward, attributes) = row  # fmt: skip
                arm = self._arm(arm_id)
                left_out = _left_out(epoch != arm.epoch, paused, not_presented, retractions > 0, settled)
                yield (
                    id_, time, customer, arm.offer_id, propensity, explored, epsilon, self._eligible(set_id),
                    0 if left_out else 1, 0.0 if left_out else reward, left_out, reward,
                    attributes and Json(attributes),
                )  # fmt: skip
