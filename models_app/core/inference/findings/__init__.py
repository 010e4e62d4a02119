"""Why a model is not learning well, each time with the evidence and the remedy."""

from collections.abc import Iterable

from models_app.core.accounting import Rules
from models_app.core.inference.findings import exploration, serving, tracking
from models_app.core.inference.findings.base import Finding, History, ReceiptCounts, Repair
from models_app.core.inference.standing import Standing

__all__ = ["Finding", "History", "ReceiptCounts", "Repair"]

#: Causes come before their effects.
CODES = (
    "worker_stopped",
    "no_rewards",
    "only_successes",
    "outcomes_rejected",
    "outcomes_gap",
    "allocation_mismatch",
    "outcomes_late",
    "rate_shift",
    "exploration_collapsed",
    "decay_too_fast",
    "starved_arm",
    "epsilon_high",
)


def ledger_findings(history: History) -> list[Finding]:
    """The findings that need periods. A sweep works them out and stores them."""
    if not history.periods:
        return []
    broken = [
        *tracking.no_rewards_in_ledger(history),
        *tracking.only_successes_in_ledger(history),
        *tracking.outcomes_gap(history),
    ]
    # Lost outcomes lower every rate, and resetting the arms would be the wrong repair.
    shifts = [] if broken else serving.rate_shift(history)
    return [*broken, *serving.uncounted_arm(history), *serving.unlikely_allocation(history), *shifts]


def current_findings(
    standing: Standing, rules: Rules, receipts: ReceiptCounts, stored: Iterable[Finding], *, decided: bool
) -> list[Finding]:
    """The findings that can be seen without the worker, and the stored ones, worst first."""
    found = [
        *tracking.no_rewards(standing),
        *tracking.only_successes(standing, rules),
        *tracking.outcomes_rejected(receipts),
        *tracking.outcomes_late(receipts, rules),
        *exploration.exploration_collapsed(standing),
        *exploration.decay_too_fast(standing, decided=decided),
        *exploration.starved_arm(standing),
        *exploration.epsilon_high(standing),
        *stored,
    ]
    distinct: dict[tuple[str, str | None], Finding] = {}
    for finding in found:
        distinct.setdefault((finding.code, finding.offer_id), finding)
    return sorted(distinct.values(), key=urgency)


def urgency(finding: Finding) -> tuple[bool, int]:
    """Sorts the worst first."""
    return finding.severity != "critical", CODES.index(finding.code)
