"""Outcomes that do not arrive, and decisions that never count."""

from collections.abc import Iterable, Iterator

import numpy as np

from models_app.core.accounting import Rules
from models_app.core.arms import Floats, Mask
from models_app.core.clock import SECOND
from models_app.core.evidence.mailings import LONGEST_MAILING, find_mailings
from models_app.core.inference.findings.base import LEAST_GAP, SEE_RECEIPTS, Finding, History, Repair, Wave
from models_app.core.inference.periods.silence import (
    DECISIONS,
    FIRST,
    LAST,
    RESPONDED,
    join_alike,
    join_silences,
)
from models_app.core.inference.periods.summary import PeriodSum
from models_app.core.inference.standing import Standing
from models_app.core.wording import iso, moment

_MANY_DECISIONS = 2_000
_MANY_PULLS = 30
_MISSING_OUTCOMES = 25
_LEAST_PATIENCE = 10 * SECOND
#: Outcomes count as missing only after this many times their usual delay.
_LEEWAY = 1.5
#: After this many times `_patience`, no outcome is assumed to be still on the way.
_LONGEST_PATIENCE = 3


def no_rewards(standing: Standing) -> Iterator[Finding]:
    """A large opening balance has no reward. Decisions are left to `no_rewards_in_ledger`."""
    if standing.opening[0].sum() >= _MANY_DECISIONS and not standing.stats.total_reward.any():
        yield _no_rewards(standing.stats.pulls.sum())


def no_rewards_in_ledger(history: History) -> Iterator[Finding]:
    """Many decisions, whether pulls or not, have had time for a reward, and none has come."""
    counts, stretches = history.total.select(history.standing.keys), history.total.stretches
    if not len(stretches) or counts[PeriodSum.SQUARES].any():
        return
    decisions = counts[PeriodSum.SERVED].sum() - counts[PeriodSum.DUE].sum()
    decisions -= _listed(history.samples.waves, history.total.last_reset, history.now)
    if decisions >= _MANY_DECISIONS and history.now - stretches[0, FIRST] >= _patience(history):
        yield _no_rewards(decisions)


def only_successes(standing: Standing, rules: Rules) -> Iterator[Finding]:
    if standing.continuous or (rules.wait is not None and not rules.require_impression):
        return
    pulls, rewards = standing.stats.pulls.sum(), standing.stats.total_reward.sum()
    if (new := pulls - standing.opening[0].sum()) >= _MANY_PULLS:
        pulls, rewards = new, rewards - standing.opening[1].sum()
    if pulls >= _MANY_PULLS and rewards > pulls - 0.5:
        evidence = f"All {pulls:,.0f} pulls reported were successes."
        yield _silence_uncounted("Only successes are counted", evidence, rules)


def mostly_uncounted(history: History) -> Iterator[Finding]:
    """The pulls are only the few decisions that someone answered, whether or not all are successes."""
    rules, samples = history.rules, history.samples
    counts = history.total.select(history.standing.keys).sum(axis=1)
    if rules.wait is not None and not rules.require_impression:
        yield from _stranded(counts, being_counted=samples.catching_up)
        return
    if rules.wait is None and rules.ratings and counts[PeriodSum.FAILURES]:
        return  # bad ratings are reported beside the good, so the answers are rightly compared alone
    uncounted, decisions = samples.uncounted
    enough = decisions >= (2 * _MANY_PULLS if counts[PeriodSum.PULLS] >= _MANY_PULLS else _MANY_DECISIONS / 2)
    if not enough or uncounted <= decisions / 2 * history.strictness("only_successes"):
        return
    # Where impressions do come, a decision without one was not seen, and is rightly left out.
    if rules.wait is None or samples.unimpressed.part > samples.unimpressed.whole / 2:
        evidence = f"{uncounted:,} of the latest {decisions:,} decisions were never answered."
        yield _silence_uncounted("Most decisions are never counted", evidence, rules)


def _stranded(counts: Floats, *, being_counted: bool) -> Iterator[Finding]:
    """The model counts silence now, but most of its decisions are from before that, and are not pulls."""
    stranded, pulls = counts[PeriodSum.AWAITING] - counts[PeriodSum.DUE], counts[PeriodSum.PULLS]
    if stranded > pulls >= _MANY_PULLS:
        remedy = "The worker is counting them now." if being_counted else "Reset learning."
        yield Finding(
            "only_successes",
            "critical",
            "Most decisions are not counted",
            f"{stranded:,.0f} unanswered decisions from before silence was counted are missing beside the "
            f"{pulls:,.0f} pulls, so every mean is too high. {remedy}",
            repair=None if being_counted else Repair("reset_learning", "Reset learning"),
        )


def outcomes_gap(history: History) -> Iterator[Finding]:
    """The latest run of decisions that got no outcome, though the rate around it predicts dozens."""
    stretches, learned = _recent_stretches(history), history.standing.learned
    breaks = learned.breaks.values() if learned else ()
    needed = _MISSING_OUTCOMES * history.strictness("outcomes_gap")
    for index in np.flatnonzero(_is_long_silence(stretches))[::-1]:
        first, last, length, _ = stretches[index]
        before = stretches[index - 1, LAST] if index else history.total.last_reset
        if _listed(history.samples.waves, before, last) >= length / 2:
            continue
        if any(first <= each.confirmed_at * SECOND and each.since * SECOND <= last for each in breaks):
            continue  # the silence was a broken offer's
        rates = [_outcome_rate(side) for side in (stretches[:index][::-1], stretches[index + 1 :])]
        rate = min((rate for rate in rates if rate), default=0)
        # The newest decisions may be silent only because their outcomes are on the way.
        overdue = 1.0
        if not rates[1] and last > history.now - _LONGEST_PATIENCE * _patience(history):
            overdue = _overdue_share(history, first, last)
        if length * overdue * rate >= needed:
            yield _gap(history, first, last, length, length * rate, open_ended=index == len(stretches) - 1)
            return


def turning_points(history: History) -> Iterator[float]:
    """The times at which this module's findings may appear or clear without any traffic."""
    patience, stretches = _patience(history), _recent_stretches(history)
    if history.total.select(history.standing.keys)[PeriodSum.SERVED].sum() >= _MANY_DECISIONS:
        yield from history.total.stretches[:1, FIRST] + patience
    for first, last in stretches[_is_long_silence(stretches)][:, [FIRST, LAST]]:
        yield from (max(first, history.last_outcome) + patience, last + _LONGEST_PATIENCE * patience)
    yield from (wave.at + history.rules.attribution + 1 for wave in history.samples.waves)


def _recent_stretches(history: History) -> Floats:
    current = [
        period.stretches for period in history.periods if period.last_reset == history.total.last_reset
    ]
    if not any(map(len, current)):
        return np.zeros((0, 4))
    return join_silences(_by_mailing(np.concatenate(current), history))


def _by_mailing(stretches: Floats, history: History) -> Floats:
    """Joins the stretches of each mailing. Once any of it has outcomes, its silent rows are real misses."""
    edges = stretches[:, [FIRST, LAST]].ravel() / SECOND
    lists = sorted(wave.at / SECOND for wave in history.samples.waves)
    # Stretches do not say when their outcomes came, so take the usual delay. But an assigned list has none
    # before it is whole, however quick the model's other traffic is.
    listed_at = np.append(-np.inf, lists)[np.searchsorted(lists, edges, "right")]
    received = np.maximum(edges + history.delay / SECOND, listed_at + LONGEST_MAILING)
    mailing = find_mailings(edges, received, stretches[:, RESPONDED].repeat(2), lists)
    first, last = mailing.reshape(-1, 2).T
    # A stretch that reaches beyond one mailing stays as it is, with a label of its own.
    return join_alike(stretches, np.where(first == last, first, -1 - np.arange(len(first))))


def _is_long_silence(stretches: Floats) -> Mask:
    return np.asarray((stretches[:, RESPONDED] == 0) & (stretches[:, DECISIONS] >= LEAST_GAP))


def _no_rewards(decisions: float) -> Finding:
    return Finding(
        "no_rewards",
        "critical",
        "No reward has arrived",
        f"{decisions:,.0f} decisions have brought no reward, so the model has nothing to learn from. Check "
        "that successes are sent to /respond with their recommendationId, under a name that carries a "
        "reward.",
        repair=SEE_RECEIPTS,
    )


def _silence_uncounted(title: str, evidence: str, rules: Rules) -> Finding:
    if rules.wait is None:
        cause, remedy = "rewardWaitSeconds is null", "Report every failure too, or set rewardWaitSeconds"
        values: dict[str, object] = {"rewardWaitSeconds": 10}
    else:
        cause, remedy = "no impression came for it", "Report impressions, or turn requireImpression off"
        values = {"requireImpression": False}
    return Finding(
        "only_successes",
        "critical",
        title,
        f"{evidence} Silence is not counted, because {cause}, so every mean is too high and a poor arm can "
        f"look as good as the best. {remedy}.",
        repair=Repair("config", "Count silence as failure", values),
    )


def _patience(history: History) -> float:
    """How long to wait for an outcome before it counts as missing, in microseconds."""
    return max(history.rules.wait or 0, _LEEWAY * history.delay, _LEAST_PATIENCE)


def _listed(waves: Iterable[Wave], after: float, until: float) -> int:
    """The number of customers in the mailings that were assigned between these times."""
    return sum(wave.rows for wave in waves if after <= wave.at <= until)


def _overdue_share(history: History, first: float, last: float) -> float:
    """The share of a silent stretch that is later than the last outcome. 0 until `_patience` has passed."""
    quiet_from = max(first, history.last_outcome)
    if history.now - quiet_from < _patience(history):
        return 0
    return (last - quiet_from + 1) / (last - first + 1)


def _outcome_rate(stretches: Floats) -> float | None:
    """Outcomes per decision in the first stretches that hold 20 outcomes. None if there are fewer."""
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
    breaks, doubt = history.standing.learned.breaks.values() if history.standing.learned else (), ""
    if any(not each.confirmed_at and each.since * SECOND <= last for each in breaks):
        doubt = " Or only what was being served has broken: the other offers' next decisions will tell."
    return Finding(
        "outcomes_gap",
        "critical" if open_ended else "warning",
        "Outcomes have stopped" if open_ended else "Outcomes went missing",
        f"No outcome came for the {length:,.0f} decisions from {moment(first)} to {moment(last)}"
        f"{', the latest' if open_ended else ''}, where about {expected:,.0f} were expected. {harm}"
        f"{remedy} the missing outcomes or retract those decisions.{doubt}",
        repair=Repair("retract", "Retract these decisions", span),
    )
