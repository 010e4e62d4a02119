"""Evaluating a policy offline, from a model's ledger or from a file."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from models_app.catalog.arm_queries import get_arm
from models_app.core.inference.evaluation import Logged, Target, evaluate
from models_app.core.progress import Progress
from models_app.errors import Invalid
from models_app.ledger.waves import Wave, unreported_waves
from models_app.models import AlgorithmModel
from models_app.tables.logs import read_log
from models_app.tables.reading import reading
from models_app.tables.table import Table
from models_app.transfers.exports import DecisionRecords

#: If more than this share of decisions still await an outcome, the counted ones are a biased sample.
_MAX_AWAITING = 0.05


def evaluate_model(
    model: AlgorithmModel, policy: str, progress: Progress, rank: int | None = None
) -> dict[str, Any]:
    """Evaluates `policy` on the model's counted decisions. Opening and pruned pulls have no propensities."""
    if offer := _target(policy).offer:
        get_arm(model, offer)
    offers = lru_cache(maxsize=1024)(frozenset[str])
    counted = awaiting = 0
    waves, unreported = list(unreported_waves(model)), Counter[Wave]()

    def log() -> Iterator[Logged]:
        nonlocal counted, awaiting
        for row in DecisionRecords(model, progress):
            wave = next((each for each in waves if each.holds(row["recommendationId"])), None)
            if wave and row["customerId"] and row["leftOut"] in (None, "awaiting"):
                unreported[wave] += 1
                continue
            awaiting += row["leftOut"] == "awaiting"
            if row["propensity"] and row["eligibleOffers"] and not row["leftOut"]:
                counted += 1
                eligible = offers(row["eligibleOffers"])
                yield Logged(row["offerId"], row["propensity"], row["reward"], eligible, row["rank"])

    lack = f"Model {model.key} has no counted decision" + (", outside its unreported waves," if waves else "")
    result = _estimate(log(), policy, rank, lack)
    result["warnings"] += [wave.left_out(decisions) for wave, decisions in unreported.items()]
    if awaiting > _MAX_AWAITING * (counted + awaiting):
        result["reliable"] = False
        result["warnings"].append(
            f"{awaiting:,} decisions are not counted yet, and successes are counted sooner than silence, "
            "so the estimate is likely too high. Let them settle, or check rewardWaitSeconds."
        )
    return {"model": model.key, **result}


def evaluate_log(table: Table, policy: str, rank: int | None = None) -> dict[str, Any]:
    with reading(table):
        result = _estimate(read_log(table), policy, rank, "The log has no decision")
    return result | table.report()


def _target(policy: str) -> Target:
    try:
        return Target.parse(policy)
    except ValueError as error:
        raise Invalid(str(error)) from error


def _estimate(log: Iterable[Logged], policy: str, rank: int | None, lack: str) -> dict[str, Any]:
    """Evaluates on one slot's decisions, since lower slots earn less. A plain score counts as slot 1."""
    target, slot, has_lists = _target(policy), 1 if rank is None else rank, False

    def in_slot() -> Iterator[Logged]:
        nonlocal has_lists
        for decision in log:
            has_lists = has_lists or decision.rank is not None
            if (decision.rank or 1) == slot:
                yield decision

    estimate = evaluate(in_slot(), target)
    if estimate is None:
        where = f"in which {target.offer!r} was eligible" if target.offer else "with a propensity"
        where = where if slot == 1 else f"of rank {slot} {where}"
        raise Invalid(f"{lack} {where}, so there is nothing to estimate from.", "nothing_to_evaluate")
    return {
        "policy": policy,
        **({"rank": slot} if has_lists else {}),
        "rows": estimate.rows,
        "observed": estimate.observed,
        "ips": estimate.ips,
        "snips": estimate.snips,
        "interval": estimate.interval and list(estimate.interval),
        "effectiveSampleSize": estimate.effective_sample_size,
        "reliable": estimate.reliable,
        "warnings": list(estimate.warnings),
    }
