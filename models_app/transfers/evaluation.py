"""Evaluating a policy offline, from a model's ledger or from a file."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

from models_app.catalog.arm_queries import get_arm
from models_app.core.inference.evaluation import Estimate, Logged, Target, evaluate
from models_app.errors import Invalid
from models_app.models import AlgorithmModel
from models_app.tables.logs import LOG_ROLES, read_log
from models_app.tables.source import Progress, Source
from models_app.tables.table import Choices, Table
from models_app.transfers.exports import DecisionRecords

#: Above this share of decisions still waiting, those that were answered are not a fair sample.
_MAX_AWAITING = 0.05


def evaluate_model(model: AlgorithmModel, policy: str, progress: Progress | None = None) -> dict[str, Any]:
    """From the counted decisions that score made. Opening balances have no propensities."""
    target = _target(policy)
    if target.offer is not None:
        get_arm(model, target.offer)
    offers = lru_cache(maxsize=1024)(frozenset)
    counted = awaiting = 0

    def log() -> Iterator[Logged]:
        nonlocal counted, awaiting
        for row in DecisionRecords(model, progress):
            awaiting += row["leftOut"] == "awaiting"
            if row["propensity"] and not row["leftOut"]:
                counted += 1
                yield Logged(row["offerId"], row["propensity"], row["reward"], offers(row["eligibleOffers"]))

    estimate = _estimate(log(), target, f"Model {model.key} has no counted decision")
    if awaiting > _MAX_AWAITING * (counted + awaiting):
        warning = (
            f"{awaiting:,} decisions are not counted yet, and successes are counted sooner than silence, "
            "so the estimate is likely too high. Let them settle, or check rewardWaitSeconds."
        )
        estimate = replace(estimate, warnings=(*estimate.warnings, warning))
    return {"model": model.key, **_result(policy, estimate)}


def evaluate_log(
    source: Source, policy: str, choices: Choices, progress: Progress | None = None
) -> dict[str, Any]:
    target, table = _target(policy), Table(source, LOG_ROLES, choices, progress)
    return _result(policy, _estimate(read_log(table), target, "The log has no decision")) | table.report()


def _target(policy: str) -> Target:
    try:
        return Target.parse(policy)
    except ValueError as error:
        raise Invalid(str(error)) from error


def _estimate(log: Iterable[Logged], target: Target, lack: str) -> Estimate:
    estimate = evaluate(log, target)
    if estimate is None:
        where = f"in which {target.offer!r} was eligible" if target.offer else "with a propensity"
        raise Invalid(f"{lack} {where}, so there is nothing to estimate from.", "nothing_to_evaluate")
    return estimate


def _result(policy: str, estimate: Estimate) -> dict[str, Any]:
    return {
        "policy": policy,
        "rows": estimate.rows,
        "observed": estimate.observed,
        "ips": estimate.ips,
        "snips": estimate.snips,
        "interval": estimate.interval and list(estimate.interval),
        "effectiveSampleSize": estimate.effective_sample_size,
        "reliable": estimate.reliable,
        "warnings": list(estimate.warnings),
    }
