"""Findings: the checks that say why a model is not learning well, each with its evidence and its remedy."""

from collections.abc import Iterable

from models_app.core.accounting import Rules
from models_app.core.inference.findings import (
    attributes,
    evidence,
    exploration,
    matching,
    receipts,
    restrictions,
    rewards,
    serving,
    tracking,
    visitors,
)
from models_app.core.inference.findings.base import Finding, History, Repair
from models_app.core.inference.findings.receipts import ReceiptCounts
from models_app.core.inference.standing import Standing

__all__ = ["Finding", "History", "ReceiptCounts", "Repair"]

#: The order in which findings of equal severity are shown: causes before their effects.
CODES = (
    "worker_stopped",
    "nothing_to_serve",
    "shipment_unserved",
    "guardrail_breached",
    "offer_broken",
    "fit_failed",
    "refresh_failed",
    "reports_refused",
    "outcomes_unplaced",
    "ids_missing",
    "heavy_visitor",
    "outcomes_unmatched",
    "no_rewards",
    "only_successes",
    "outcomes_rejected",
    "outcomes_gap",
    "allocation_mismatch",
    "outcomes_late",
    "outcomes_pruned",
    "outlier_reward",
    "mixed_exposure",
    "side_effect",
    "guardrail_unreported",
    "limit_unreported",
    "sparse_feedback",
    "amounts_ignored",
    "totals_mislead",
    "rate_shift",
    "audience_unmatched",
    "attribute_missing",
    "segments_differ",
    "never_eligible",
    "exploration_collapsed",
    "decay_too_fast",
    "starved_arm",
    "epsilon_high",
    *restrictions.AT_A_LIMIT,
)


#: These are about the reward, and so do not hold for a model with an objective.
_OF_THE_REWARD = ("no_rewards", "only_successes", "amounts_ignored", "outlier_reward", "starved_arm")


def ledger_findings(history: History) -> list[Finding]:
    """The findings that need periods. The worker's refresh works them out and stores them."""
    if not history.periods:
        return []
    broken = [
        *visitors.heavy_visitor(history),
        *tracking.no_rewards_in_ledger(history),
        *tracking.mostly_uncounted(history),
        *tracking.outcomes_gap(history),
    ]
    misled = [
        *evidence.totals_mislead(history.standing, history.strictness("totals_mislead")),
        *evidence.rate_shift(history),
    ]
    return [
        # Lost outcomes and heavy visitors distort the totals too, and the repair for that comes first.
        *(broken or misled),
        *serving.uncounted_arm(history),
        *serving.unlikely_allocation(history),
        *serving.never_eligible(history),
        *matching.outcomes_unmatched(history),
        *matching.mixed_exposure(history),
        *rewards.outlier_reward(history),
        *rewards.amounts_ignored(history),
        *attributes.attribute_missing(history),
        *restrictions.audience_unmatched(history),
    ]


def current_findings(
    standing: Standing,
    rules: Rules,
    counts: ReceiptCounts,
    stored: Iterable[Finding],
    of_metrics: Iterable[Finding] = (),
    *,
    decided: bool,
    live: bool = True,
    paused: bool = False,
    finished: bool = False,
) -> list[Finding]:
    """The findings that can be seen without the worker, and the stored ones, worst first.

    `live` says that the model answers scores. A `finished` one needs no advice on exploring, and nor does an
    experiment.
    """
    moot = (() if standing.textbook else evidence.TEXTBOOK_ONLY) + (
        ("attribute_missing",) if finished else ()
    )
    found = [
        *(serving.nothing_to_serve(standing) if live else ()),
        *(() if finished else evidence.offer_broken(standing, choosing=live and not paused)),
        *tracking.no_rewards(standing),
        *tracking.only_successes(standing, rules),
        *receipts.receipt_findings(counts, rules),
        *(() if finished or not standing.policy.seeks_reward else _exploration(standing, decided=decided)),
        *(found for found in stored if found.code not in moot),
    ]
    distinct: dict[tuple[str, str | None], Finding] = {}
    for finding in [
        *(each for each in found if not (standing.objective and each.code in _OF_THE_REWARD)),
        *of_metrics,
    ]:
        distinct.setdefault((finding.code, finding.offer_id), finding)
    return sorted(distinct.values(), key=urgency)


def _exploration(standing: Standing, *, decided: bool) -> list[Finding]:
    return [
        *exploration.exploration_collapsed(standing),
        *exploration.decay_too_fast(standing, decided=decided),
        *exploration.starved_arm(standing),
        *exploration.epsilon_high(standing),
    ]


def urgency(finding: Finding) -> tuple[bool, int]:
    """A sort key that puts the worst finding first."""
    return finding.severity != "critical", CODES.index(finding.code)
