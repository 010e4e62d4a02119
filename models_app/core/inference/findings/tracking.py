"""Outcomes that do not arrive, or arrive and are not learned from."""

from collections.abc import Iterator

import numpy as np

from models_app.core.accounting import Rules
from models_app.core.arms import Floats
from models_app.core.clock import SECOND
from models_app.core.inference.findings.base import LEAST_GAP, Finding, History, ReceiptCounts, Repair
from models_app.core.inference.periods.silence import DECISIONS, FIRST, RESPONDED, join_silences
from models_app.core.inference.periods.summary import PeriodSum
from models_app.core.inference.standing import Standing
from models_app.core.wording import counted, iso, moment

_MANY_DECISIONS = 2_000
_MANY_PULLS = 30
_MANY_RECEIPTS = 20
_MISSING_OUTCOMES = 25
_LEAST_PATIENCE = 10 * SECOND
_SEE_RECEIPTS = Repair("receipts", "See the latest receipts")


def no_rewards(standing: Standing) -> Iterator[Finding]:
    """From the arms alone: in all their pulls, or in those since the opening balance."""
    stats = standing.stats
    for pulls, rewards in (
        (stats.pulls, stats.total_reward),
        (stats.pulls - standing.opening[0], stats.total_reward - standing.opening[1]),
    ):
        if pulls.sum() >= _MANY_DECISIONS and not rewards.any():
            yield _no_rewards(pulls.sum())
            return


def no_rewards_in_ledger(history: History) -> Iterator[Finding]:
    """Also sees decisions that never became pulls."""
    counts = history.total.select(history.standing.keys)
    decisions = counts[PeriodSum.SERVED].sum() - counts[PeriodSum.DUE].sum()
    stretches = history.total.stretches
    waited = len(stretches) and history.now - stretches[0, FIRST] >= _patience(history)
    if waited and decisions >= _MANY_DECISIONS and not counts[PeriodSum.SQUARES].any():
        yield _no_rewards(decisions)


def only_successes(standing: Standing, rules: Rules) -> Iterator[Finding]:
    if standing.continuous or (rules.wait is not None and not rules.require_impression):
        return
    pulls, rewards = standing.stats.pulls.sum(), standing.stats.total_reward.sum()
    if (new := pulls - standing.opening[0].sum()) >= _MANY_PULLS:
        pulls, rewards = new, rewards - standing.opening[1].sum()
    if pulls >= _MANY_PULLS and rewards > pulls - 0.5:
        yield _only_successes(pulls, rules)


def only_successes_in_ledger(history: History) -> Iterator[Finding]:
    """Every amount may rightly be above zero, so this also asks that most decisions went uncounted."""
    rules = history.rules
    if rules.wait is not None and not rules.require_impression:
        return
    counts = history.total.select(history.standing.keys).sum(axis=1)
    pulls = counts[PeriodSum.PULLS]
    flawless = not counts[[PeriodSum.FAILURES, PeriodSum.DUE]].any()
    if rules.continuous and flawless and _MANY_PULLS <= pulls < counts[PeriodSum.SERVED] / 2:
        yield _only_successes(pulls, rules)


def outcomes_gap(history: History) -> Iterator[Finding]:
    """The latest run of decisions with no outcome where those around it predict dozens."""
    current = [
        period.stretches for period in history.periods if period.last_reset == history.total.last_reset
    ]
    stretches = join_silences(np.concatenate(current)) if current else np.zeros((0, 4))
    needed = _MISSING_OUTCOMES * history.strictness("outcomes_gap")
    for index in np.flatnonzero((stretches[:, RESPONDED] == 0) & (stretches[:, DECISIONS] >= LEAST_GAP))[
        ::-1
    ]:
        first, last, length, _ = stretches[index]
        rates = [_outcome_rate(side) for side in (stretches[:index][::-1], stretches[index + 1 :])]
        rate = min((rate for rate in rates if rate), default=0)
        # The newest decisions may be silent only because their outcomes are on the way.
        overdue = 1.0
        if not rates[1] and last > history.now - 3 * _patience(history):
            overdue = _overdue_share(history, first, last)
        if length * overdue * rate >= needed:
            yield _gap(history, first, last, length, length * rate, open_ended=index == len(stretches) - 1)
            return


def outcomes_rejected(receipts: ReceiptCounts) -> Iterator[Finding]:
    sent = receipts.recorded + receipts.duplicate + receipts.ignored + receipts.rejected
    if receipts.rejected >= max(_MANY_RECEIPTS, 0.05 * sent):
        yield Finding(
            "outcomes_rejected",
            "critical" if receipts.rejected >= sent / 2 else "warning",
            "Outcomes are being rejected",
            f"{receipts.rejected:,} of the {sent:,} outcomes sent in the last 24 hours were rejected, so "
            "nothing was learned from them. The latest receipts give each reason. Fix the sender and send "
            "them again.",
            repair=_SEE_RECEIPTS,
        )


def outcomes_late(receipts: ReceiptCounts, rules: Rules) -> Iterator[Finding]:
    stored = receipts.recorded + receipts.ignored
    if receipts.late >= max(_MANY_RECEIPTS, 0.05 * stored):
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


def worker_stopped(last_seen: int | None) -> Finding:
    seen = "has never run" if last_seen is None else f"was last seen at {moment(last_seen)}"
    return Finding(
        "worker_stopped",
        "critical",
        "The worker has stopped",
        f"The worker {seen}. Outcomes are still recorded, but silence is not counted, and snapshots, charts "
        "and the verdict stand still. Start it with `kaireon worker`, and it will catch up.",
    )


def _no_rewards(decisions: float) -> Finding:
    return Finding(
        "no_rewards",
        "critical",
        "No reward has arrived",
        f"{decisions:,.0f} decisions have brought no reward, so the model has nothing to learn from. Check "
        "that successes are sent to /respond with their recommendationId, under a name that carries a "
        "reward.",
        repair=_SEE_RECEIPTS,
    )


def _only_successes(pulls: float, rules: Rules) -> Finding:
    if rules.wait is None:
        cause, remedy = "rewardWaitSeconds is null", "Report failures too, or set rewardWaitSeconds"
        values: dict[str, object] = {"rewardWaitSeconds": 10}
    else:
        cause, remedy = "no impression came for it", "Report impressions, or turn requireImpression off"
        values = {"requireImpression": False}
    return Finding(
        "only_successes",
        "critical",
        "Only successes are counted",
        f"All {pulls:,.0f} pulls reported were successes. Silence is not counted, because {cause}, so no arm "
        f"ever fails and a poor one looks as good as the best. {remedy}, and then reset learning.",
        repair=Repair("config", "Count silence as failure", values),
    )


def _patience(history: History) -> int:
    return max(history.rules.wait or 0, history.delay, _LEAST_PATIENCE)


def _overdue_share(history: History, first: float, last: float) -> float:
    """The share of a silence that was decided after outcomes last came, once that is long enough ago."""
    quiet_from = max(first, history.last_outcome)
    if history.now - quiet_from < _patience(history):
        return 0
    return (last - quiet_from + 1) / (last - first + 1)


def _outcome_rate(stretches: Floats) -> float | None:
    """Over the nearest stretches that hold enough outcomes to give a rate."""
    responded = stretches[:, RESPONDED].cumsum()
    nearest = int(np.searchsorted(responded, 20))
    return (
        responded[nearest] / stretches[: nearest + 1, DECISIONS].sum() if nearest < len(responded) else None
    )


def _gap(
    history: History, first: float, last: float, length: float, expected: float, *, open_ended: bool
) -> Finding:
    span = {"from": iso(first), "to": iso(last)}
    harm = (
        "They count as failures of the arms that were being served. "
        if history.rules.wait is not None
        else ""
    )
    remedy = "Repair the tracking, then send" if open_ended else "Send"
    return Finding(
        "outcomes_gap",
        "critical" if open_ended else "warning",
        "Outcomes have stopped" if open_ended else "Outcomes went missing",
        f"No outcome came for the {length:,.0f} decisions from {moment(first)} to {moment(last)}"
        f"{', the latest' if open_ended else ''}, where about {expected:,.0f} were expected. {harm}"
        f"{remedy} the missing outcomes or retract those decisions.",
        repair=Repair("retract", "Retract these decisions", span),
    )
