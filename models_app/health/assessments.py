"""Each model's verdict, lift and findings: the last refresh's sums, joined to the arms as they are now."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from django.db import connection, transaction
from django.utils import timezone

from models_app.catalog.due import earliest
from models_app.catalog.fit_cache import preload_fits
from models_app.core import clock
from models_app.core.arm_rows import ArmRow
from models_app.core.arms import Mask
from models_app.core.deciding import SERVING
from models_app.core.inference.comparing import Measured
from models_app.core.inference.findings import CODES, Finding, ReceiptCounts, current_findings, urgency
from models_app.core.inference.findings.evidence import (
    assessment_failed,
    fit_failed,
    refresh_failed,
    segments_differ,
)
from models_app.core.inference.findings.feedback import (
    guardrail_unreported,
    limit_unreported,
    objective_unreported,
    sparse_feedback,
)
from models_app.core.inference.findings.harms import guardrail_breached, side_effect, unguarded_harms
from models_app.core.inference.findings.restrictions import limit_reached, throttled_until
from models_app.core.inference.findings.serving import shipment_unserved
from models_app.core.inference.guardrails import Breach
from models_app.core.inference.lift import Lift, estimate_lift
from models_app.core.inference.periods.metrics import Metrics
from models_app.core.inference.periods.pairs import Pairs
from models_app.core.inference.periods.summary import pairs_from_bytes
from models_app.core.inference.verdict import Verdict, given_segments, judge
from models_app.core.limits import Limit
from models_app.core.wording import distinct_names
from models_app.db.outages import is_outage
from models_app.errors import NotFound
from models_app.health.control import ControlHealth, control_health
from models_app.health.guardrails import breaches_of
from models_app.health.heartbeats import WORKER_SILENCE, WorkerState
from models_app.health.insights import Insights
from models_app.health.limits import fullest, limit_uses
from models_app.health.metrics import MetricHealth, listed_metrics, measured_reward, metric_health
from models_app.health.receipt_counts import has_many_faults, receipt_counts
from models_app.health.serving import Serving
from models_app.learning.periods import has_every_sum
from models_app.learning.standings import ModelArms, read_standings
from models_app.models import AlgorithmModel, Diagnosis, Fit, Level, Period

logger = logging.getLogger(__name__)

#: While findings change gradually with time, a model without traffic is looked at this often.
LOOK_AGAIN = 300 * clock.SECOND
#: In a personalised model, an offer with this share of the traffic is checked for side effects.
_SEGMENT_SHARE = 0.05

_NO_VERDICT = Verdict(
    "undecided", None, "Arms cannot be compared while unanswered decisions are not counted."
)
_UNKNOWN = Verdict("undecided", None, "The arms could not be compared. The findings say why.")


@dataclass(frozen=True)
class Assessment:
    arms: ModelArms
    insights: Insights
    diagnosis: Diagnosis
    findings: list[Finding]
    verdict: Verdict = _UNKNOWN
    leader: str | None = None
    lift: Lift | None = None
    control: ControlHealth | None = None
    outdated_at: int | None = None  # when this may change even without traffic or edits, in microseconds
    is_whole: bool = True  # False if a failure left it without a verdict and lifts
    measured: Sequence[Measured] = ()
    harms: Sequence[Breach] = ()  # of guardrails, and on unguarded metrics where less is better
    rewarded: Measured | None = None  # the reward as a metric, unless the arms cannot be compared on it
    opened: int = 0  # the time of the model's first decision

    @property
    def baseline(self) -> str | None:
        standing = self.arms.standing
        return None if standing.baseline is None else standing.offers[standing.baseline]

    @cached_property
    def metrics(self) -> list[MetricHealth]:
        standing, config = self.arms.standing, self.arms.learned.config
        return [metric_health(standing, config, each, self.opened) for each in self.measured]

    @cached_property
    def reward(self) -> MetricHealth | None:
        standing, config = self.arms.standing, self.arms.learned.config
        return metric_health(standing, config, self.rewarded, self.opened) if self.rewarded else None

    @cached_property
    def serving(self) -> Serving:
        return Serving.of(self.arms)

    @cached_property
    def suspected(self) -> Breach | None:
        """The clearest harm that the best offer seems to do. Once shipped, nothing would withhold it."""
        if not (self.harms and (best := self.insights.best_offer)):
            return None
        shipped = shipped_arms(self.arms, best)
        return max(
            (each for each in self.harms if shipped[each.arm]), key=lambda each: each.severity, default=None
        )

    @property
    def has_used_up_arms(self) -> bool:
        return any(each.code == "offer_exhausted" for each in self.findings)

    @property
    def is_used_up(self) -> bool:
        return self.has_used_up_arms and not self.arms.standing.active.any()

    @property
    def flickering(self) -> set[str]:
        """The codes of findings that may come and go by the second, as limits with windows free a use."""
        throttled = {each.offer_id for each in self.findings if each.code == "offer_throttled"}
        competing = {row.offer_id for row in self.arms.rows if row.competes}
        codes = {"nothing_to_serve"} if throttled and throttled >= competing else set()
        shipped = self.arms.model.shipped_offer
        return codes | {"shipment_unserved"} if codes or (shipped and shipped in throttled) else codes

    def without_periods(self) -> "Assessment":
        """A copy without the figures that only periods give, for when those are behind the ledger."""
        return replace(
            self, verdict=_UNKNOWN, lift=None, control=None, is_whole=False, measured=(), rewarded=None
        )

    def all_findings(self, worker: WorkerState) -> list[Finding]:
        """The model's findings, after `worker_stopped` if that applies."""
        # On a first start the web server is up a moment before the worker.
        starting = worker.last_seen is None and timezone.now() - self.arms.model.created_at < WORKER_SILENCE
        return [worker.finding, *self.findings] if worker.finding and not starting else self.findings


def assess(models: Sequence[AlgorithmModel], *, forecast: bool = False) -> list[Assessment]:
    """Assesses these models, in a few queries for any number of them, and one more for each released arm
    and each model with an arm at a limit.
    """
    started = clock.now()
    diagnoses = Diagnosis.objects.filter(model__in=models).in_bulk()
    wholes = Period.objects.filter(model__in=models, level=Level.EVERYTHING, opened__isnull=False)
    stored = {
        whole.model_id: whole for whole in wholes.only("model_id", "opened", "pairs", "sides", "metrics")
    }
    receipts = receipt_counts(models)
    fits = Fit.objects.filter(model__in=models).defer("evidence").in_bulk()
    standings = read_standings(models)
    preload_fits([arms.learned for arms in standings])
    return [
        _assess(
            Insights(arms, fits.get(arms.model.pk) or Fit()),
            diagnoses.get(arms.model.pk) or Diagnosis(),
            stored.get(arms.model.pk) or Period(),
            receipts.get(arms.model.pk, ReceiptCounts()),
            started,
            forecast=forecast,
        )
        for arms in standings
    ]


def assess_safely(models: Sequence[AlgorithmModel], *, forecast: bool = False) -> list[Assessment]:
    """Like `assess`, but a model whose assessment raises keeps its arms and gets a finding that says so.

    An outage or a deletion is no fault of the model's, and is raised.
    """
    try:
        # On PostgreSQL, a failed statement breaks the caller's transaction unless it has a savepoint.
        with transaction.atomic() if connection.in_atomic_block else nullcontext():
            return assess(models, forecast=forecast)
    except Exception as error:
        if isinstance(error, NotFound) or is_outage(error):
            raise
        if len(models) != 1:
            return [each for model in models for each in assess_safely([model], forecast=forecast)]
        logger.exception("Model %s could not be assessed.", models[0].key)
        (arms,) = read_standings(models)
        findings = [assessment_failed(error)]
        return [Assessment(arms, Insights(arms, Fit()), Diagnosis(), findings, is_whole=False)]


def _assess(
    insights: Insights,
    diagnosis: Diagnosis,
    whole: Period,
    receipts: ReceiptCounts,
    started: int,
    *,
    forecast: bool,
) -> Assessment:
    """`whole` is the model's all-time period."""
    arms, config = insights.arms, insights.arms.learned.config
    personalized = config.personalize_by
    standing, lift, stored, metrics = arms.standing, None, [], Metrics.from_bytes(whole.metrics)
    pairs = pairs_from_bytes(whole.pairs) if whole.pairs else Pairs.empty()
    verdict, control = (
        judge(standing, pairs, metrics, forecast=forecast),
        control_health(arms, whole.sides, metrics),
    )
    measured, breaches = listed_metrics(config, metrics), breaches_of(arms, metrics)
    harms = unguarded_harms(standing, config, measured)
    arms.model.labels = distinct_names({row.offer_id: row.label for row in arms.rows})  # saves a query
    if diagnosis.lift_sums and diagnosis.since == arms.last_reset:
        # A fixed split does not try to beat an even one, and an objective is not the reward.
        if not (standing.policy.keeps_customers or standing.objective):
            lift = estimate_lift(np.array(diagnosis.lift_sums), binary=not standing.continuous)
        subjects = {None, *(row.offer_id for row in arms.rows if row.competes)}
        stored = [Finding.from_dict(found) for found in diagnosis.findings if found["offer_id"] in subjects]
        audiences = {row.offer_id: row.audience for row in arms.rows}
        stored = [
            each
            for each in stored
            if not each.settings
            or each.settings.items()
            <= (config.as_json() | {"audience": audiences.get(each.offer_id or "")}).items()
        ]
    findings = []
    if arms.model.status != "archived":
        rules = config.rules()
        decided, live = verdict.state == "winner", arms.model.status in SERVING
        paused, finished = arms.model.status == "paused", arms.model.status == "finished"
        stored += [*refresh_failed(diagnosis.errors), *fit_failed(standing, diagnosis.errors)]
        if finished and not arms.model.ships_by_segment:
            stored += shipment_unserved(standing, str(arms.model.shipped_offer))
        stored += _limits_reached(arms, started)
        # An attribute that a challenger is trying needs no suggesting.
        untried = [each for each in insights.unused_differences if not each.personalized]
        is_meant = bool(untried) and untried[0].attribute in _names_meant(stored)
        if arms.model.status in ("active", "paused") and standing.policy.seeks_reward and not is_meant:
            stored += segments_differ(standing, untried, personalized)
        of_metrics = [
            *guardrail_breached(arms.rows, breaches),
            *_unreported(arms, diagnosis, metrics, measured),
            *_about_the_best(insights, metrics, measured, harms),
        ]
        findings = current_findings(
            standing,
            rules,
            receipts,
            stored,
            of_metrics,
            decided=decided,
            live=live,
            paused=paused,
            finished=finished,
        )
    for found in sorted(insights.differences, key=lambda each: not each.is_among(personalized))[:1]:
        verdict = given_segments(verdict, found.attribute, found.example, personalized=bool(personalized))
    if not standing.objective and any(finding.code == "only_successes" for finding in [*findings, *stored]):
        verdict, lift, control = _NO_VERDICT, None, control and replace(control, lift=None)
    outdated_at = earliest(
        [
            *arms.dates,
            *(throttled_until(config, row) for row in arms.rows),
            started + LOOK_AGAIN if has_many_faults(receipts) else None,
        ],
        after=started,
    )
    leading = arms.learned.leader(standing.active)
    leader = None if leading is None else standing.offers[leading]
    return Assessment(
        arms,
        insights,
        diagnosis,
        findings,
        verdict,
        leader,
        lift,
        control,
        outdated_at,
        measured=measured,
        harms=[*breaches, *harms],
        rewarded=None if verdict is _NO_VERDICT else measured_reward(config, metrics),
        opened=whole.opened or 0,
    )


def _limits_reached(arms: ModelArms, now: int) -> Iterator[Finding]:
    config = arms.learned.config
    stopped = [row for row in arms.rows if row.status == "exhausted" or now < throttled_until(config, row)]
    uses = limit_uses(arms.model, stopped)
    return limit_reached(config, stopped, {arm_id: fullest(each) for arm_id, each in uses.items()})


def _names_meant(findings: list[Finding]) -> Iterator[str]:
    """The attributes that the repair of `attribute_missing` gives the model or its challenger."""
    for finding in findings:
        if finding.code == "attribute_missing" and finding.repair:
            values: Mapping[str, Any] = finding.repair.values
            for policy in (values, values.get("control", {}).get("policy", {})):
                yield from policy.get("personalizeBy", ())


def _unreported(
    arms: ModelArms, diagnosis: Diagnosis, metrics: Metrics, measured: list[Measured]
) -> Iterator[Finding]:
    """A metric that was just declared is not missing while the worker is still summing it."""
    config = arms.learned.config

    def is_used(arm: ArmRow, limit: Limit) -> bool:
        return any(use.used for use in limit_uses(arms.model, [arm])[arm.id] if use.limit == limit)

    if has_every_sum(arms, diagnosis):
        yield from objective_unreported(arms.standing, metrics)
        yield from guardrail_unreported(arms.standing, config, metrics, measured)
        competing = [row for row in arms.rows if row.competes]
        yield from limit_unreported(config, competing, metrics, measured, is_used)


def _about_the_best(
    insights: Insights, metrics: Metrics, measured: list[Measured], harms: list[Breach]
) -> Iterator[Finding]:
    standing, config, model = insights.arms.standing, insights.arms.learned.config, insights.arms.model
    # Finding the best offer is slow without a fit, and most models have received nothing that would need it.
    if len(measured) < 2 and not harms:
        return
    if (best := model.shipped_offer or insights.best_offer) in standing.offers:
        yield from side_effect(standing, config, harms, shipped_arms(insights.arms, str(best)))
        if model.status != "finished":
            yield from sparse_feedback(standing, config, metrics, standing.offers.index(str(best)))


def shipped_arms(arms: ModelArms, best: str) -> Mask:
    """The best offer's arm and, if each segment gets its own, any other that has had much of the traffic."""
    model, standing = arms.model, arms.standing
    by_segment = model.ships_by_segment if model.shipped_offer else arms.learned.config.personalize_by
    served = arms.learned.served.pulls
    is_common = standing.active & (served >= _SEGMENT_SHARE * served.sum()) & bool(by_segment)
    return is_common | np.array([offer == best for offer in standing.offers])


class Summary(NamedTuple):
    """What the overview sorts and filters a model by. `Diagnosis` has a column for each field."""

    severity: str
    urgency: int
    pulls: int
    last_outcome_at: int


def _urgency_score(finding: Finding) -> int:
    """A positive number for the overview to sort by. A worse finding has a higher one."""
    is_mild, order = urgency(finding)
    return (1 if is_mild else 2) * len(CODES) - order


def summary_of(assessment: Assessment) -> Summary:
    arms, findings = assessment.arms, assessment.findings
    return Summary(
        severity=findings[0].severity if findings else "",
        urgency=_urgency_score(findings[0]) if findings else 0,
        pulls=arms.standing.total_pulls,
        last_outcome_at=clock.to_micros(arms.last_outcome_at) if arms.last_outcome_at else 0,
    )
