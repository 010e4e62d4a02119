"""What an export holds. Rows are read in batches, so memory stays flat and no transaction stays open."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, starmap
from typing import Any

import numpy as np
from django.db import connection
from django.db.models import Max
from msgspec import defstruct

from models_app.catalog.corrections import read_corrections
from models_app.catalog.model_queries import model_document
from models_app.core import clock
from models_app.core.accounting import EXCLUSIONS, exclusion, has_result
from models_app.core.balances import CORRECTION_NAMES, Corrections
from models_app.core.clock import iso
from models_app.core.progress import Progress, no_progress
from models_app.core.slots import list_id
from models_app.errors import Invalid
from models_app.ledger.outcome_records import OutcomeRecord, read_outcomes
from models_app.ledger.slots import Slot, arms_above, visitor_attributes
from models_app.models import AlgorithmModel, Arm, EligibleSet
from models_app.models.snapshots import still_kept
from models_app.tables.features import PREFIX
from models_app.tables.writing import csv_chunks, json_chunks
from models_app.transfers.unlisted import UnlistedPulls

WHATS = ("model", "arms", "decisions", "outcomes", "snapshots")
FORMATS = ("csv", "json")
BATCH = 1000

Record = dict[str, Any]
SPREAD_AND_PRIOR = ("totalSquaredReward", "priorAlpha", "priorBeta")
ARM_COLUMNS = (
    "offerId", "label", "status", "pulls", "totalReward", "mean", *SPREAD_AND_PRIOR, *CORRECTION_NAMES,
)  # fmt: skip
SNAPSHOT_COLUMNS = (
    "snapshotId", "takenAt", "reason", "epsilon", "totalPulls", "offerId", "pulls", "totalReward",
    *SPREAD_AND_PRIOR, *CORRECTION_NAMES,
)  # fmt: skip
DECISION_COLUMNS = (
    "recommendationId", "decidedAt", "customerId", "offerId", "propensity", "explored", "epsilon",
    "eligibleOffers", "pulls", "reward", "leftOut", "reportedReward", "attributes", "listId", "rank",
    "holdout", "details",
)  # fmt: skip

_FLAGS = ("explored", "holdout", "settled", "finished", *EXCLUSIONS.values())
_PLAIN = (
    "customer_id",
    "arm_id",
    "propensity",
    "epsilon",
    "eligible_set_id",
    "reward",
    "epoch",
    "rank",
    "due_at",
)
# Raw SQL, since building model instances, or even converting ids, times and booleans, would dominate.
_SELECTED = {
    "id": "REPLACE(CAST(d.id AS TEXT), '-', '')",
    **{name: name for name in _PLAIN},
    **{name: f"CAST({name} AS TEXT)" for name in ("attributes", "details")},
    **{name: f"CAST({name} AS INTEGER)" for name in _FLAGS},
}
_DECISIONS = f"""SELECT {", ".join(_SELECTED.values())} FROM models_app_decision d
    WHERE model_id = %s AND d.id > %s AND d.id <= %s ORDER BY d.id LIMIT %s"""
_Row = defstruct("_Row", list(_SELECTED), gc=False)


def export(model: AlgorithmModel, what: str, format: str, progress: Progress = no_progress) -> Iterator[str]:
    if what == "model":
        if format != "json":
            raise Invalid("A model is exported as JSON. For a table, export its arms.")
        return iter([json.dumps(model_document(model), indent=2, ensure_ascii=False) + "\n"])
    if what == "decisions":
        return _export_decisions(model, format, progress)
    if what == "arms" and format == "csv":
        return _arms_table(list(_arm_records(model)))
    tables: dict[str, tuple[Sequence[str], Iterable[Record]]] = {
        "arms": (ARM_COLUMNS, _arm_records(model)),
        "outcomes": (tuple(OutcomeRecord.__annotations__), _outcome_records(model, progress)),
        "snapshots": (SNAPSHOT_COLUMNS, _snapshot_records(model, progress)),
    }
    header, records = tables[what]
    return _csv(header, records) if format == "csv" else json_chunks({"model": model.key}, what, records)


def _csv(header: Sequence[str], records: Iterable[Record]) -> Iterator[str]:
    return csv_chunks(header, (map(record.get, header) for record in records))


def _arms_table(records: list[Record]) -> Iterator[str]:
    """Each feature has a column, under a heading that an import knows."""
    features = [
        {PREFIX + name: value for name, value in (each["features"] or {}).items()} for each in records
    ]
    header = [*ARM_COLUMNS, *dict.fromkeys(chain.from_iterable(features))]
    return _csv(header, (record | own for record, own in zip(records, features, strict=True)))


def download(
    model: AlgorithmModel, what: str, format: str, progress: Progress = no_progress
) -> tuple[str, Iterator[bytes]]:
    """An export's name and content, for a browser."""
    format = "json" if what == "model" else format
    mark = ["\ufeff"] if format == "csv" else []  # Without it, Excel does not take a CSV for UTF-8.
    return f"{model.key}-{what}.{format}", map(str.encode, chain(mark, export(model, what, format, progress)))


def row_count(model: AlgorithmModel, what: str, most: int) -> int:
    """About how many rows an export has. Counting stops at `most`."""
    if what in ("decisions", "outcomes"):
        return int(getattr(model, what).order_by()[:most].count())
    return min(most, model.arms.count() * (model.snapshots.count() if what == "snapshots" else 1))


def _spread_and_prior(squares: float | None, alpha: float | None, beta: float | None) -> Record:
    return {"totalSquaredReward": squares, "priorAlpha": alpha, "priorBeta": beta}


def _correction_columns(corrections: Corrections) -> Record:
    return dict(zip(CORRECTION_NAMES, corrections, strict=True))


def _arm_record(arm: Arm) -> Record:
    names = {"offerId": arm.offer_id, "label": arm.label, "status": arm.status}
    counts = {"pulls": arm.pulls, "totalReward": arm.total_reward, "mean": arm.mean}
    spread = _spread_and_prior(arm.known_squares, arm.prior_alpha, arm.prior_beta)
    return names | counts | spread | {"features": arm.feature_values or None}


def _arm_records(model: AlgorithmModel) -> Iterator[Record]:
    arms = list(model.arms.all())
    corrections = read_corrections(arms)
    yield from (_arm_record(arm) | _correction_columns(corrections[arm.pk]) for arm in arms)


def _outcome_records(model: AlgorithmModel, progress: Progress) -> Iterator[Record]:
    """A model's outcomes up to now, oldest first."""
    newest = model.outcomes.aggregate(at=Max("received_at"))["at"]
    outcomes = left = model.outcomes.filter(received_at__lte=newest or 0).oldest_first()
    done, size = 0, outcomes.count()
    while batch := list(left.values_list("received_at", "id")[:BATCH]):
        yield from (dict(each.record) for each in read_outcomes([id_.hex for _, id_ in batch]))
        left, done = outcomes.after(*batch[-1]), done + len(batch)
        progress(done / max(size, done))


def _opening_record(arm: Arm) -> Record:
    counts = {"offerId": arm.offer_id, "pulls": arm.opening_pulls, "reward": arm.opening_reward}
    return counts | _spread_and_prior(arm.opening_squares, arm.prior_alpha, arm.prior_beta)


def _set_aside_records(arms: list[Arm]) -> Iterator[Record]:
    """For an export of decisions, whose own rows say which are waiting."""
    corrections = read_corrections(arms)
    for arm in arms:
        if totals := corrections[arm.pk]._replace(waiting=0).as_json():
            yield {"offerId": arm.offer_id, **totals}


def _snapshot_records(model: AlgorithmModel, progress: Progress) -> Iterator[Record]:
    last, done, size = 0, 0, model.snapshots.count()
    while snapshots := list(model.snapshots.filter(pk__gt=last).order_by("pk")[:50]):
        for snapshot in still_kept(snapshots):
            taken = {"snapshotId": snapshot.pk, "takenAt": iso(snapshot.taken_at), "reason": snapshot.reason}
            state = {"epsilon": snapshot.epsilon, "totalPulls": snapshot.total_pulls}
            for offer, arm in sorted(snapshot.arms.items()):
                prior = arm["prior"] or {}
                counts = {"offerId": offer, "pulls": arm["pulls"], "totalReward": arm["totalReward"]}
                spread = _spread_and_prior(arm["totalSquaredReward"], prior.get("alpha"), prior.get("beta"))
                yield taken | state | counts | spread | _correction_columns(Corrections.from_json(arm))
        last, done = snapshots[-1].pk, done + len(snapshots)
        progress(done / max(size, done))


def _export_decisions(model: AlgorithmModel, format: str, progress: Progress) -> Iterator[str]:
    """Exports decisions, with opening and pruned totals so that each offer's rows sum to its counts."""
    decisions = DecisionRecords(model, progress)
    openings = [_opening_record(arm) for arm in decisions.arms.values()]
    set_aside = list(_set_aside_records(list(decisions.arms.values())))
    if format == "json":
        head = {"model": model.key, "excessPulls": model.excess_pulls, "openingBalances": openings}
        head["setAsideTotals"] = set_aside
        return json_chunks(head, "decisions", decisions, lambda: {"prunedTotals": list(decisions.pruned())})
    balances = [o | {"kind": "opening"} for o in openings if o["pulls"] or o["priorAlpha"]]
    if model.excess_pulls:
        balances.append({"kind": "excess", "excessPulls": model.excess_pulls})
    nothing = {"pulls": 0, "reward": 0.0, "totalSquaredReward": 0.0}
    balances += [total | nothing | {"kind": "set_aside"} for total in set_aside]
    records = map(_as_row, decisions)
    pruned = ({"kind": "pruned"} | total for total in decisions.pruned())
    header = ("kind", *DECISION_COLUMNS, *SPREAD_AND_PRIOR, "excessPulls", *CORRECTION_NAMES)
    return _csv(header, chain(balances, records, pruned))


def _as_row(decision: Record) -> Record:
    decision["kind"], decision["totalSquaredReward"] = "decision", decision["reward"] ** 2
    return decision


class DecisionRecords:
    """A model's decisions up to now, oldest first, each with the keys in DECISION_COLUMNS and `waiting`."""

    def __init__(self, model: AlgorithmModel, progress: Progress) -> None:
        self.model, self.progress = model, progress
        # Read this before the arms, so that no exported decision is newer than their epochs and counts.
        self.newest = model.decisions.order_by("-id").values_list("id", flat=True).first()
        self._now = clock.now()
        self.arms = {arm.pk: arm for arm in model.arms.all()}
        self._unlisted = UnlistedPulls(model, self.arms)
        self._eligible = lru_cache(maxsize=1024)(self._read_eligible)

    def _read_eligible(self, set_id: int) -> tuple[str, ...]:
        found = EligibleSet.objects.filter(pk=set_id).first()  # it may have just been pruned
        return tuple(self._arm(arm_id).offer_id for arm_id in found.arm_ids) if found else ()

    def _arm(self, arm_id: int) -> Arm:
        if arm_id not in self.arms:  # added by a score that was in flight
            self.arms[arm_id] = Arm.objects.get(pk=arm_id)
        return self.arms[arm_id]

    def __iter__(self) -> Iterator[Record]:
        last, done = "0" * 32, 0
        size = self.model.decisions.count()
        while rows := self._rows_after(last):
            moments = np.array([clock.instant_of(row.id) for row in rows]).astype("datetime64[us]")
            above = arms_above(Slot(row.id, row.rank, row.arm_id) for row in rows if row.rank)
            times = np.datetime_as_string(moments, timezone="UTC").tolist()
            attributes = visitor_attributes((row.id, row.rank, row.attributes) for row in rows)
            for row, decided_at, its_attributes in zip(rows, times, attributes, strict=True):
                yield self._record(row, decided_at, its_attributes, above.get(row.id, ()))
            last, done = rows[-1].id, done + len(rows)
            self.progress(done / max(size, done))

    def _rows_after(self, last: str) -> list[Any]:
        while True:
            rows = _read_rows(self.model.pk, last, self.newest.hex, BATCH) if self.newest else []
            if (edge := self._unlisted.pruned_past(last)) is None:
                return rows
            last = edge

    def pruned(self) -> Iterator[Record]:
        """Each offer's totals for pulls pruned before they were exported. Call it after the rows."""
        for arm_id, (pulls, reward, squares) in self._unlisted.totals.items():
            offer = self._arm(arm_id).offer_id
            yield {"offerId": offer, "pulls": round(pulls), "reward": reward, "totalSquaredReward": squares}

    def _drawn_among(self, set_id: int, above: Sequence[int]) -> tuple[str, ...]:
        if not above:
            return self._eligible(set_id)
        taken = {self._arm(arm_id).offer_id for arm_id in above}
        return tuple(offer for offer in self._eligible(set_id) if offer not in taken)

    def _record(self, row: Any, decided_at: str, attributes: Any, above: Sequence[int]) -> Record:
        arm = self._arm(row.arm_id)
        left_out = exclusion(row, arm.epoch) or (
            None if has_result(row.settled, row.due_at, self._now) else "awaiting"
        )
        if not left_out:
            self._unlisted.note_listed(row.arm_id, row.reward)
        set_id = row.eligible_set_id
        return {
            "recommendationId": row.id,
            "decidedAt": decided_at,
            "customerId": row.customer_id,
            "offerId": arm.offer_id,
            "propensity": row.propensity,
            "explored": None if row.explored is None else row.explored == 1,
            "epsilon": row.epsilon,
            "eligibleOffers": None if set_id is None else self._drawn_among(set_id, above),
            "pulls": 0 if left_out else 1,
            "reward": 0.0 if left_out else row.reward,
            "leftOut": left_out,
            "reportedReward": row.reward,
            "attributes": attributes,
            "listId": row.rank and list_id(row.id, row.rank),
            "rank": row.rank,
            "holdout": None if row.holdout is None else row.holdout == 1,
            "details": row.details and json.loads(row.details),
            "waiting": int(left_out == "awaiting" and row.due_at is not None),
        }


def _read_rows(*parameters: Any) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(_DECISIONS, parameters)
        return list(starmap(_Row, cursor.fetchall()))
