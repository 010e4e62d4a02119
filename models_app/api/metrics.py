"""Prometheus metrics. Counters are summed over an instance's processes, and gauges read the database."""

import collections
import os
from collections.abc import Iterable, Iterator
from functools import cache

from django.db.models import Min, OuterRef, Subquery
from django.utils import timezone
from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from models_app.catalog.arm_queries import arm_stats
from models_app.catalog.model_queries import models_within
from models_app.core.scope import Scope
from models_app.errors import KaireonError
from models_app.models import AlgorithmModel, Decision, Heartbeat
from models_app.serving.answers import Scored
from models_app.serving.respond import Receipt

_LOCAL = CollectorRegistry()
_DECISIONS = Counter("kaireon_decisions", "Decisions returned by score, dry runs aside.", registry=_LOCAL)
_RECEIPTS = Counter("kaireon_receipts", "Outcomes, by what became of them.", ["status"], registry=_LOCAL)
_LATENCY = Histogram(
    "kaireon_request_seconds",
    "Time to answer score, respond and beacon.",
    ["route", "status"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10),
    registry=_LOCAL,
)


def count_decisions(results: Iterable[list[Scored] | KaireonError]) -> None:
    calls = (result for result in results if not isinstance(result, KaireonError))
    _DECISIONS.inc(sum(1 for call in calls for decision in call if decision["recommendationId"]))


def count_receipts(results: Iterable[Receipt | KaireonError]) -> None:
    statuses = ("rejected" if isinstance(result, KaireonError) else result["status"] for result in results)
    for status, count in collections.Counter(statuses).items():
        _RECEIPTS.labels(status).inc(count)


@cache
def request_seconds(route: str, status: int) -> Histogram:
    return _LATENCY.labels(route, status)


class _ModelGauges(Collector):
    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def collect(self) -> Iterator[GaugeMetricFamily]:
        epsilon = GaugeMetricFamily("kaireon_model_epsilon", "The share that explores now.", labels=["model"])
        pulls = GaugeMetricFamily("kaireon_model_pulls", "Pulls since the last reset.", labels=["model"])
        for model in models_within(self._scope).exclude(status="archived").prefetch_related("arms"):
            stats = arm_stats(list(model.arms.all()), model.excess_pulls)
            epsilon.add_metric([model.key], float(model.policy.exploration(stats)))
            pulls.add_metric([model.key], float(stats.total_pulls))
        yield from (epsilon, pulls)


class _WorkerGauges(Collector):
    def collect(self) -> Iterator[GaugeMetricFamily]:
        now = timezone.now()
        age = GaugeMetricFamily("kaireon_sweep_age_seconds", "Time since a sweep last ran.", labels=["sweep"])
        for beat in Heartbeat.objects.all():
            age.add_metric([beat.sweep], (now - beat.at).total_seconds())
        due = Decision.objects.filter(model=OuterRef("pk"), due_at__isnull=False).order_by("due_at")
        oldest = AlgorithmModel.objects.aggregate(at=Min(Subquery(due.values("due_at")[:1])))["at"] or now
        lag = max((now - oldest).total_seconds(), 0)
        yield age
        yield GaugeMetricFamily(
            "kaireon_sweep_lag_seconds", "How overdue the oldest uncounted silence is.", lag
        )


def exposition(scope: Scope) -> bytes:
    """A limited key gets only its models' gauges, since the rest add up every model's traffic."""
    registry = CollectorRegistry()
    registry.register(_ModelGauges(scope))
    if scope.patterns:
        return generate_latest(registry)
    registry.register(_WorkerGauges())
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(_LOCAL) + generate_latest(registry)
    MultiProcessCollector(registry)
    return generate_latest(registry)
