"""Prometheus metrics. Counters are summed over an instance's processes, and gauges read the database."""

import asyncio
import collections
import os
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cache

from django.utils import timezone
from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from models_app.alerts.undelivered import undelivered
from models_app.catalog.arm_queries import total_pulls_column
from models_app.catalog.model_queries import models_within
from models_app.core import ArmStats
from models_app.core.scope import Scope
from models_app.errors import KaireonError
from models_app.models import Heartbeat
from models_app.serving.answers import Scored
from models_app.serving.respond import Receipt
from models_app.worker.schedule import lag_seconds


class _Histogram(Histogram):
    def observe_all(self, amounts: list[float]) -> None:
        """Batches `observe`, which writes to a file twice a call. A test guards the private fields used."""
        self._sum.inc(sum(amounts))
        buckets = [bisect_left(self._upper_bounds, amount) for amount in amounts]
        for bucket in set(buckets):
            self._buckets[bucket].inc(buckets.count(bucket))


_LOCAL = CollectorRegistry()
_DECISIONS = Counter("kaireon_decisions", "Decisions returned by score, dry runs aside.", registry=_LOCAL)
_RECEIPTS = Counter("kaireon_receipts", "Outcomes, by what became of them.", ["status"], registry=_LOCAL)
_LATENCY = _Histogram(
    "kaireon_request_seconds",
    "Time to answer score, respond and beacon.",
    ["route", "status"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10),
    registry=_LOCAL,
)
_receipts, _latency = cache(_RECEIPTS.labels), cache(_LATENCY.labels)


def count_decisions(results: Iterable[list[Scored] | KaireonError]) -> None:
    calls = [result for result in results if isinstance(result, list)]
    _DECISIONS.inc(len([1 for call in calls for decision in call if decision["recommendationId"]]))


def count_receipts(results: Iterable[Receipt | KaireonError]) -> None:
    statuses = [result["status"] if isinstance(result, dict) else "rejected" for result in results]
    for status, count in collections.Counter(statuses).items():
        _receipts(status).inc(count)


class RequestTimes:
    """Buffers request latencies, and publishes them together on the event loop's next iteration."""

    def __init__(self) -> None:
        self._seconds: dict[tuple[str, int], list[float]] = collections.defaultdict(list)

    def note(self, route: str, status: int, seconds: float) -> None:
        if not self._seconds:
            asyncio.get_running_loop().call_soon(self._publish)
        self._seconds[route, status].append(seconds)

    def _publish(self) -> None:
        while self._seconds:
            labels, seconds = self._seconds.popitem()
            _latency(*labels).observe_all(seconds)


class _ModelGauges(Collector):
    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def collect(self) -> Iterator[GaugeMetricFamily]:
        epsilon = GaugeMetricFamily("kaireon_model_epsilon", "The share that explores now.", labels=["model"])
        pulls = GaugeMetricFamily("kaireon_model_pulls", "Pulls since the last reset.", labels=["model"])
        for model in (
            models_within(self._scope).exclude(status="archived").annotate(pulls=total_pulls_column())
        ):
            stats = ArmStats([model.pulls], [0])
            epsilon.add_metric([model.key], float(model.policy.exploration(stats)))
            pulls.add_metric([model.key], float(stats.total_pulls))
        yield from (epsilon, pulls)


class _WorkerGauges(Collector):
    def collect(self) -> Iterator[GaugeMetricFamily]:
        now = timezone.now()
        age = GaugeMetricFamily("kaireon_sweep_age_seconds", "Time since a sweep last ran.", labels=["sweep"])
        for beat in Heartbeat.objects.all():
            age.add_metric([beat.sweep], (now - beat.at).total_seconds())
        yield age
        yield GaugeMetricFamily(
            "kaireon_sweep_lag_seconds", "How far the worker is behind in refreshing models.", lag_seconds()
        )
        yield GaugeMetricFamily(
            "kaireon_alerts_undelivered", "Alerts that the webhook has not accepted.", undelivered().count()
        )


def exposition(scope: Scope) -> bytes:
    """The text of /metrics. A key limited to some models gets only their gauges, and no global totals."""
    registry = CollectorRegistry()
    registry.register(_ModelGauges(scope))
    if scope.patterns:
        return generate_latest(registry)
    registry.register(_WorkerGauges())
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(_LOCAL) + generate_latest(registry)
    MultiProcessCollector(registry)
    return generate_latest(registry)
