"""Calls that arrive and teach less than they should. These checks need only the last day's receipts."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from models_app.core.accounting import REFUND, Rules
from models_app.core.clock import SECOND
from models_app.core.inference.findings.base import SEE_RECEIPTS, Finding, Repair
from models_app.core.settings import SCRIPT_OUTCOMES
from models_app.core.wording import counted, duration

#: Fewer faults than this are strays, such as a developer's trials.
FEW_FAULTS = 3
MANY_RECEIPTS = 20
_MANY_SHARE = 0.05
#: A finding clears when the faults stop: after enough good outcomes that, at the earlier rate of faults, this
#: many more would have been expected.
_FAULTS_AVOIDED = 10
#: The most good outcomes that clearing a finding can take.
MOST_TO_CLEAR = round(_FAULTS_AVOIDED / _MANY_SHARE)
#: Rejections are worded as current for this many seconds after the latest.
_STILL_GOING = 600
_MOST_NAMES = 3


class SinceFault(NamedTuple):
    """The time and the good outcomes since a kind of fault last happened."""

    seconds: float = 0
    recorded: int = 0


class RefusedReports(NamedTuple):
    """The outcomes that pages reported for real decisions, and still may not."""

    decisions: Mapping[str, int]  # by the outcome's name
    allowed: Sequence[str]
    since: SinceFault


class Unplaced(NamedTuple):
    """Rejections that have no model, and may have been meant for this one."""

    number: int
    ambiguous: int  # those that named an offer which this model shares with another
    rewards_meanwhile: int  # the model's rewards since the first of the latest `MANY_RECEIPTS`
    since: SinceFault


class LostToPruning(NamedTuple):
    """Outcomes that happened in time, and were delivered after their decisions had been pruned."""

    own: int
    unplaced: int
    age: int | None  # of the oldest such decision, if the log still says. This and the next are microseconds.
    retention: int
    since: SinceFault


class Placeholders(NamedTuple):
    """Scores whose customer id was one of `PLACEHOLDER_IDS`."""

    number: int
    seconds: float  # from the first to the last
    since: SinceFault  # `recorded` counts decisions


class ReceiptCounts(NamedTuple):
    """A model's receipts of the last day."""

    recorded: int = 0
    duplicate: int = 0
    ignored: int = 0
    rejected: int = 0  # without pages' reports, which anyone can make up
    late: int = 0
    since_rejected: SinceFault = SinceFault()
    since_late: SinceFault = SinceFault()
    refused: RefusedReports | None = None
    unplaced: Unplaced | None = None
    lost: LostToPruning | None = None
    placeholders: Placeholders | None = None
    longest_delay: int | None = None  # of the latest late outcomes after their decisions, in microseconds


def receipt_findings(receipts: ReceiptCounts, rules: Rules) -> list[Finding]:
    return [
        *reports_refused(receipts, rules),
        *outcomes_unplaced(receipts),
        *ids_missing(receipts),
        *outcomes_rejected(receipts),
        *outcomes_late(receipts, rules),
        *outcomes_pruned(receipts, rules),
    ]


def reports_refused(receipts: ReceiptCounts, rules: Rules) -> Iterator[Finding]:
    """Never critical, and counted by decision, since any visitor can send any name any number of times."""
    if not (refused := receipts.refused):
        return
    commonest = sorted(refused.decisions.items(), key=lambda each: -each[1])[:_MOST_NAMES]
    counts = {name: count for name, count in commonest if count >= FEW_FAULTS or not receipts.recorded}
    if not counts or _has_stopped(sum(counts.values()), receipts, refused.since):
        return
    listed = ", ".join(f"{_shown(name)} for {counted(count, 'decision')}" for name, count in counts.items())
    # A visitor chooses these names, so the repair never offers one that could earn more than the script's.
    names = [name for name in counts if name in SCRIPT_OUTCOMES]
    allowed = {"beaconOutcomes": list(dict.fromkeys([*refused.allowed, *names]))}
    yield Finding(
        "reports_refused",
        "warning",
        "Reports from pages are refused",
        f"In the last 24 hours, pages reported {listed}. That was refused, so nothing was learned from it. "
        + " ".join(_advice(set(counts), refused.allowed, rules)),
        repair=Repair("config", "Allow these reports", allowed) if names else SEE_RECEIPTS,
    )


def _advice(refused: set[str], allowed: Sequence[str], rules: Rules) -> Iterator[str]:
    if refused & set(allowed):
        yield (
            "By default, pages may report only on decisions made with a browser key, and a server made these."
        )
    if REFUND in refused:
        yield "A refund needs an amount, so only your server can report one."
    if others := refused - {REFUND}:
        rewards = "" if others <= set(rules.names) else ", and give a new one its reward in outcomeRewards"
        yield (
            f"If those pages are yours, list each {'other ' * (REFUND in refused)}name in beaconOutcomes"
            f"{rewards}. Any visitor can then report it, for any decision whose id they have."
        )


def _shown(name: str) -> str:
    """Findings go to chat rooms, so a visitor's text is quoted only if it is one word."""
    return f"“{name}”" if re.fullmatch(r"[\w-]{1,40}", name) else "an unknown name"


def outcomes_unplaced(receipts: ReceiptCounts) -> Iterator[Finding]:
    """Raised only where they may be this model's: it shares their offer, or has few rewards of its own."""
    if not (unplaced := receipts.unplaced):
        return
    lacks_rewards = unplaced.rewards_meanwhile < min(unplaced.number, MANY_RECEIPTS) / 2
    is_ambiguous = unplaced.ambiguous >= FEW_FAULTS
    if (lacks_rewards or is_ambiguous) and not _has_stopped(unplaced.number, receipts, unplaced.since):
        yield Finding(
            "outcomes_unplaced",
            "warning",
            "Outcomes are reaching no model",
            f"At least {unplaced.number:,} outcomes of the last 24 hours were rejected before their model "
            "was known, and may have been meant for this one. The receipts give each reason. Send the "
            "recommendationId that score returned, or else the right modelKey.",
            repair=Repair("receipts", "See those receipts", {"status": "unplaced"}),
        )


def ids_missing(receipts: ReceiptCounts) -> Iterator[Finding]:
    if not (found := receipts.placeholders):
        return
    is_overdue = found.since.seconds * found.number >= _FAULTS_AVOIDED * found.seconds
    if not (is_overdue and found.since.recorded >= MOST_TO_CLEAR):
        yield Finding(
            "ids_missing",
            "warning",
            "Customer ids are missing",
            f"{found.number:,} scores of the last 24 hours had a customerId such as “undefined” or “null”, "
            "which is what a program sends when it has none. They were served as anonymous visits, so "
            "those visitors keep no offer, and an outcome cannot find them by customer. Send the real id, "
            "or leave customerId out.",
        )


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
    """Outcomes that missed the attribution window. Making it long enough for them clears the finding."""
    stored, delay = receipts.recorded + receipts.ignored, receipts.longest_delay
    if delay is not None and delay <= rules.attribution:
        return
    if _is_ongoing(receipts.late, stored, receipts.since_late):
        window = rules.attribution / SECOND
        longer = round(min(max(4 * window, 3600), 1e9))
        latest = f"The latest took up to {duration(delay / SECOND)}. " if delay else ""
        yield Finding(
            "outcomes_late",
            "warning",
            "Outcomes are arriving late",
            f"{receipts.late:,} of the {stored:,} outcomes of the last 24 hours came too long after their "
            f"decision, and were not learned from. {latest}The window is now {duration(window)}. Raise "
            "attributionSeconds or, if they are only reported late, send each one's timestamp.",
            repair=Repair("config", "Accept later outcomes", {"attributionSeconds": longer}),
        )


def outcomes_pruned(receipts: ReceiptCounts, rules: Rules) -> Iterator[Finding]:
    if not (lost := receipts.lost) or (lost.age is not None and lost.age < lost.retention):
        return
    if not _has_stopped(number := lost.own + lost.unplaced, receipts, lost.since):
        longer = min(math.ceil(2 * (lost.age or lost.retention) / SECOND), 10**9)
        doubt = f" {lost.unplaced:,} named no model, and may have been another's." if lost.unplaced else ""
        yield Finding(
            "outcomes_pruned",
            "warning",
            "Outcomes came after their decisions were pruned",
            f"In the last 24 hours, {counted(number, 'outcome')} happened in time to count, "
            f"but came after the retention of {duration(lost.retention / SECOND)} had deleted the decision."
            f"{doubt} Such an outcome is lost, unless an earlier copy was counted. Make retentionSeconds "
            f"longer than the attribution, {duration(rules.attribution / SECOND)}, by as long as delivery "
            "can take.",
            repair=Repair("config", "Keep decisions longer", {"retentionSeconds": longer}),
        )


def _is_ongoing(faulty: int, outcomes: int, since: SinceFault) -> bool:
    return faulty >= max(MANY_RECEIPTS, _MANY_SHARE * outcomes) and not _are_avoided(faulty, outcomes, since)


def _has_stopped(faulty: int, receipts: ReceiptCounts, since: SinceFault) -> bool:
    """For faults that are not among the stored outcomes."""
    return _are_avoided(faulty, faulty + receipts.recorded + receipts.ignored, since)


def _are_avoided(faulty: int, outcomes: int, since: SinceFault) -> bool:
    """Whether so many good outcomes have followed that, at the old rate, several would have been faulty."""
    share = faulty / max(outcomes - since.recorded, faulty)
    return since.recorded * share >= _FAULTS_AVOIDED
