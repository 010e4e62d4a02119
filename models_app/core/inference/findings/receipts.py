"""Outcomes that arrive and are not learned from. These checks need only the last day's receipts."""

from collections.abc import Iterator
from typing import NamedTuple

from models_app.core.accounting import Rules
from models_app.core.clock import SECOND
from models_app.core.inference.findings.base import SEE_RECEIPTS, Finding, Repair
from models_app.core.wording import counted

MANY_RECEIPTS = 20
_MANY_SHARE = 0.05
#: A finding clears when the faults stop: after enough good outcomes that, at the earlier rate of faults, this
#: many more would have been expected.
_FAULTS_AVOIDED = 10
#: The most good outcomes that clearing a finding can take.
MOST_TO_CLEAR = round(_FAULTS_AVOIDED / _MANY_SHARE)
#: Rejections are worded as current for this many seconds after the latest.
_STILL_GOING = 600


class SinceFault(NamedTuple):
    """The time and the good outcomes since outcomes were last rejected, or late. A stray one is ignored."""

    seconds: float = 0
    recorded: int = 0


class ReceiptCounts(NamedTuple):
    """A model's receipts of the last day."""

    recorded: int = 0
    duplicate: int = 0
    ignored: int = 0
    rejected: int = 0
    late: int = 0
    since_rejected: SinceFault = SinceFault()
    since_late: SinceFault = SinceFault()


def receipt_findings(receipts: ReceiptCounts, rules: Rules) -> list[Finding]:
    return [*outcomes_rejected(receipts), *outcomes_late(receipts, rules)]


def outcomes_rejected(receipts: ReceiptCounts) -> Iterator[Finding]:
    sent = receipts.recorded + receipts.duplicate + receipts.ignored + receipts.rejected
    if not _is_ongoing(receipts.rejected, sent, receipts.since_rejected):
        return
    going_on = receipts.since_rejected.seconds < _STILL_GOING
    yield Finding(
        "outcomes_rejected",
        "critical" if going_on and receipts.rejected >= sent / 2 else "warning",
        "Outcomes are being rejected" if going_on else "Outcomes were rejected",
        f"{receipts.rejected:,} of the {sent:,} outcomes sent in the last 24 hours were rejected, so "
        "nothing was learned from them. The latest receipts give each reason. Fix the sender and send "
        "them again.",
        repair=SEE_RECEIPTS,
    )


def outcomes_late(receipts: ReceiptCounts, rules: Rules) -> Iterator[Finding]:
    stored = receipts.recorded + receipts.ignored
    if _is_ongoing(receipts.late, stored, receipts.since_late):
        window = rules.attribution / SECOND
        longer = round(min(max(4 * window, 3600), 1e9))
        yield Finding(
            "outcomes_late",
            "warning",
            "Outcomes are arriving late",
            f"{receipts.late:,} of the {stored:,} outcomes of the last 24 hours came more than "
            f"{counted(window, 'second')} after their decision, and were not learned from. Raise "
            "attributionSeconds or, if they are only reported late, send each one's timestamp.",
            repair=Repair("config", "Accept later outcomes", {"attributionSeconds": longer}),
        )


def _is_ongoing(faulty: int, outcomes: int, since: SinceFault) -> bool:
    if faulty < max(MANY_RECEIPTS, _MANY_SHARE * outcomes):
        return False
    share = faulty / max(outcomes - since.recorded, faulty)
    return since.recorded * share < _FAULTS_AVOIDED
