"""Samples the ledger's newest rows for figures that findings need and periods lack. Each query is bounded."""

from collections.abc import Iterator
from datetime import datetime
from uuid import UUID

import numpy as np
from django.db.models import Count, Exists, Max, OuterRef, Q, QuerySet, Sum
from django.db.models.functions import Abs

from models_app.catalog.repair_events import COUNT_SILENCE
from models_app.core import clock
from models_app.core.arms import Floats
from models_app.core.inference.findings.base import History, Outlier, Samples, Share, Wave
from models_app.core.inference.findings.matching import MANY_OUTCOMES
from models_app.core.inference.findings.rewards import outlier_suspects
from models_app.core.inference.periods.summary import PeriodSum, PeriodSummary
from models_app.db.functions import Square
from models_app.health.arrivals import usual_delay
from models_app.health.heavy_visitors import read_heavy_visitors
from models_app.health.sent_attributes import read_sent_attributes
from models_app.learning.period_queries import filled_periods, first_id_at
from models_app.learning.standings import ModelArms
from models_app.models import AlgorithmModel, Decision, Level, Outcome, Period, RefusedOutcome
from models_app.models.counting import being_pulls, having_result, not_excluded
from models_app.models.ledger import OutcomeQuerySet

_DECISIONS, _OUTCOMES, _ORDERS, _CUSTOMERS = 2_000, 500, 10_000, 200
_WAVES = 1_000
#: Time for the rest of a batch of outcomes to arrive.
_IN_TRANSIT = 10 * clock.SECOND


def read_samples(arms: ModelArms, history: History) -> Samples:
    model = arms.model
    # Outcomes from before a reset no longer count, so their faults should raise no finding.
    outcomes = model.outcomes.filter(received_at__gte=max(arms.last_reset, int(history.starts[0])))
    lists = model.assigned_lists.filter(at__gte=clock.to_datetime(history.now - history.rules.attribution))
    changed = model.audit_entries.exclude(action="snapshot").aggregate(at=Max("at"))["at"]
    changed_at = clock.to_micros(changed) if changed else 0
    # An arm reaching its start date counts as a change of the model, just as adding it would.
    starts = [row.starts_at for row in arms.rows if row.starts_at and row.competes]
    uncounted, unimpressed, all_ripe_at = _uncounted(arms, history)
    unmatched = _unmatched(model, outcomes, history)
    refused = _unmatched_refusals(model).first() if unmatched.part else None
    return Samples(
        uncounted=uncounted,
        unimpressed=unimpressed,
        unmatched=unmatched,
        mixed=_mixed(model, outcomes, history),
        orders=None if model.continuous else _orders(arms, outcomes),
        largest=list(_largest(arms, history)),
        heavy_visitors=read_heavy_visitors(arms),
        attributes=read_sent_attributes(
            model, {row.audience for row in arms.rows if row.competes} - {""}, changed_at
        ),
        catching_up=model.repair_runs.filter(action=COUNT_SILENCE).exists(),
        waves=[Wave(clock.to_micros(each.at), each.rows) for each in lists.order_by("-id")[:_WAVES]],
        last_change=max([changed_at, *starts]),
        ageing_until=max(all_ripe_at, clock.to_micros(refused) + Level.DAY.span + 1 if refused else 0),
    )


def _latest(outcomes: OutcomeQuerySet, count: int) -> OutcomeQuerySet:
    """The newest `count`, in a form that can be filtered further."""
    older = outcomes.newest_first().values_list("received_at", "id")[count : count + 1]
    return outcomes.after(*older[0]) if older else outcomes


def _uncounted(arms: ModelArms, history: History) -> tuple[Share, Share, int]:
    """Returns `Samples.uncounted`, `Samples.unimpressed`, and when all sampled decisions are old enough.

    The sample ends at the newest decision that has an outcome, since a later mailing may just not be reported
    yet. It also leaves out decisions so young that their outcomes may still be on the way.
    """
    model, rules = arms.model, history.rules
    if rules.wait is not None and not rules.require_impression:
        return Share(), Share(), 0
    answered = list(model.outcomes.newest_first().values_list("decision_id", flat=True)[:_OUTCOMES])
    if not answered:
        return Share(), Share(), 0
    delay = usual_delay(model, of_failures_too=True)
    delay += min(delay, _IN_TRANSIT)
    ripe = first_id_at(history.now - delay)
    decisions = model.decisions.filter(id__gte=first_id_at(arms.last_reset), id__lte=min(max(answered), ripe))
    latest = Decision.objects.filter(id__in=decisions.order_by("-id").values("id")[:_DECISIONS])
    count = latest.filter(not_excluded()).aggregate(
        all=Count("*"),
        uncounted=Count("id", filter=Q(settled=False, due_at=None)),
        pulls=Count("id", filter=having_result()),
        unimpressed=Count("id", filter=having_result() & Q(impressed=False)),
    )
    all_ripe_at = clock.instant_of(max(answered).hex) + delay + 1
    return Share(count["uncounted"], count["all"]), Share(count["unimpressed"], count["pulls"]), all_ripe_at


def _unmatched_refusals(model: AlgorithmModel) -> "QuerySet[RefusedOutcome, datetime]":
    """When outcomes were rejected because their customer had no decision, newest first."""
    refused = model.refusals.filter(code="unknown_recommendation", recommendation_id=None)
    return refused.order_by("-id").values_list("received_at", flat=True)


def _unmatched(model: AlgorithmModel, outcomes: OutcomeQuerySet, history: History) -> Share:
    """The share of recent outcomes that matched no scored decision, while the model was scoring."""
    stored = _latest(outcomes, _OUTCOMES).filter(not_excluded(through="decision__"))
    rows = [(at, matched_by == "new") for at, matched_by in stored.values_list("received_at", "matched_by")]
    start = clock.to_datetime(max(history.total.last_reset, history.now - Level.DAY.span))
    rows += [(at, True) for at in _unmatched_refusals(model)[:_OUTCOMES] if at >= start]
    rows = sorted(rows)[-_OUTCOMES:]
    if sum(unmatched for _, unmatched in rows) < MANY_OUTCOMES:
        return Share()
    scoring = _scoring_span(model, history)
    if scoring is None:
        return Share()
    # A model may be fed by outcomes alone. So those from before its first score are no fault, nor are those
    # that come more than the attribution window after its last.
    first, last = clock.to_datetime(scoring[0]), clock.to_datetime(scoring[1] + history.rules.attribution)
    since = [unmatched for at, unmatched in rows if first <= at <= last]
    return Share(sum(since), len(since))


def _scoring_span(model: AlgorithmModel, history: History) -> tuple[int, int] | None:
    """The times of the first and, roughly, the last scored decision in the recent periods."""
    scored = np.flatnonzero(history.counts[:, PeriodSum.CHOSEN].any(axis=1))
    if not len(scored):
        return None
    decisions = model.decisions.filter(id__gte=first_id_at(int(history.starts[scored[0]]))).order_by("id")
    rows = decisions.values_list("id", "propensity")[:_DECISIONS]
    firsts = (clock.instant_of(id_.hex) for id_, propensity in rows if propensity is not None)
    return next(firsts, int(history.ends[scored[0]])), int(history.ends[scored[-1]])


def _mixed(model: AlgorithmModel, outcomes: OutcomeQuerySet, history: History) -> Share:
    """Of the customers whose success was matched by customer id, the share who saw another offer too."""
    if model.settings.sticky_seconds >= int(model.settings.attribution_seconds):
        return Share()
    successes = _latest(outcomes, _ORDERS).filter(
        not_excluded(through="decision__"), matched_by="customer", reason=None, decision__reward__gt=0
    )
    successes = successes.filter(decision__rank=None)  # a list shows several offers on purpose
    rows = successes.newest_first().values_list("decision__customer_id", "id", "received_at")[:_OUTCOMES]
    # One outcome a customer, so that a customer with very many decisions is searched once.
    newest = {customer: (id_, at) for customer, id_, at in reversed(rows) if customer is not None}
    sample = sorted(newest.values())[-_CUSTOMERS:]
    if len(sample) < MANY_OUTCOMES:
        return Share()
    earlier = Decision.objects.filter(
        not_excluded(),
        ~Q(arm_id=OuterRef("decision__arm_id")),
        model=model,
        customer_id=OuterRef("decision__customer_id"),
        propensity__isnull=False,
        id__gte=first_id_at(clock.to_micros(sample[0][1]) - history.rules.attribution),
        id__lt=OuterRef("id"),
    )
    mixed = Outcome.objects.filter(Exists(earlier), id__in=[id_ for id_, _ in sample])
    return Share(mixed.count(), len(sample))


def _orders(arms: ModelArms, outcomes: OutcomeQuerySet) -> Floats | None:
    latest, has_amount = _latest(outcomes, _ORDERS), Q(conversion_value__gt=0)
    if not latest.filter(has_amount).exists():
        return None
    successes = latest.filter(not_excluded(through="decision__"), reason=None, decision__reward__gt=0)
    sums = successes.values_list("decision__arm_id").annotate(
        successes=Count("decision_id", distinct=True),
        orders=Count("id", filter=has_amount),
        amounts=Sum("conversion_value", filter=has_amount, default=0),
        squares=Sum(Square("conversion_value"), filter=has_amount, default=0),
    )
    by_arm = {arm_id: figures for arm_id, *figures in sums}
    return np.array([by_arm.get(row.id, [0] * 4) for row in arms.rows], dtype=float).reshape(-1, 4).T


def _largest(arms: ModelArms, history: History) -> Iterator[Outlier]:
    for arm in outlier_suspects(arms.standing, history.total):
        first, stop = _heaviest_period(arms, int(arm))
        decisions = arms.model.decisions.filter(
            being_pulls(), arm_id=arms.rows[arm].id, id__gte=first, id__lt=stop
        )
        for id_, reward in decisions.order_by(Abs("reward").desc()).values_list("id", "reward")[:1]:
            yield Outlier(int(arm), id_.hex, reward)


def _heaviest_period(arms: ModelArms, arm: int) -> tuple[UUID, UUID]:
    """The id range of the finest period that probably holds an arm's largest reward.

    At each level it descends into the period with the largest sum of the arm's squared rewards.
    """
    key = arms.standing.keys[[arm]]

    def squares(period: Period) -> float:
        return float(PeriodSummary.from_bytes(period.summary).select(key)[PeriodSum.SQUARES, 0])

    heaviest, within = None, Q()
    for level in map(Level, reversed(range(Level.EVERYTHING))):
        parts = filled_periods(arms.model, level).filter(within).defer("pairs")
        heaviest = max(parts, key=squares, default=None)
        if heaviest is None:
            return first_id_at(0), first_id_at(0)
        within = Q(first_id__gte=heaviest.first_id, first_id__lt=first_id_at(heaviest.start + level.span))
    assert heaviest is not None
    return heaviest.first_id, first_id_at(heaviest.end)
