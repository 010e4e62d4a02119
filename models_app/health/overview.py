"""The overview: one page of models, with a line for each.

Assessing every model would be slow. So the summaries that the worker stored are used to filter and sort, and
only the models on the page are assessed afresh.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from django.core.paginator import Page, Paginator
from django.db.models import BooleanField, Count, ExpressionWrapper, F, Q, QuerySet, Value
from django.db.models.functions import Coalesce, Lower, NullIf

from models_app.catalog.model_queries import search_models
from models_app.core import clock
from models_app.health.assessments import Assessment, Summary, assess_safely, summary_of
from models_app.health.heartbeats import WorkerState, worker_state
from models_app.learning.period_queries import first_id_at
from models_app.models import AlgorithmModel, Level, Period

PAGE_SIZE = 25
#: Models with these statuses are hidden unless a filter asks for them.
OVER = ("finished", "archived")
STATUSES = {"": "Not finished or archived", **AlgorithmModel.STATUSES, "all": "Any status"}


class Health(NamedTuple):
    label: str
    severities: tuple[str, ...]


class Order(NamedTuple):
    label: str
    terms: tuple[Any, ...]
    #: If `terms` sort by the stored summaries, which can lag, this key re-sorts the page by fresh ones.
    afresh: Callable[[Summary], int] | None = None


HEALTHS = {
    "": Health("Any health", ()),
    "attention": Health("Needs attention", ("critical", "warning")),
    "critical": Health("Critical", ("critical",)),
    "warning": Health("Warning", ("warning",)),
    "healthy": Health("No findings", ("",)),
}


def _highest(label: str, column: str) -> Order:
    is_archived = ExpressionWrapper(Q(status="archived"), BooleanField())
    terms = (Coalesce(f"diagnosis__{column}", 0).desc(), is_archived, "key")
    return Order(label, terms, lambda summary: -getattr(summary, column))


ORDERS = {
    "": _highest("Worst first", "urgency"),
    "name": Order("Name", (Lower(Coalesce(NullIf("name", Value("")), "key")), "key")),
    "key": Order("Key", ("key",)),
    "newest": Order("Newest", (F("id").desc(),)),
    "pulls": _highest("Most pulls", "pulls"),
    "outcome": _highest("Latest outcome", "last_outcome_at"),
}


class Filters(NamedTuple):
    """The overview's search, filters, order and page number. A blank value means the default."""

    search: str = ""
    status: str = ""
    health: str = ""
    policy: str = ""
    order: str = ""
    page: str = ""


class Spark(NamedTuple):
    """One hour of a model's sparkline."""

    start: datetime
    pulls: int
    reward: float


class Line(NamedTuple):
    model: AlgorithmModel
    assessment: Assessment
    sparkline: list[Spark]


class ModelCounts(Counter[tuple[str, str | None]]):
    """Numbers of models by status and worst severity, which is None until the worker has looked."""

    @classmethod
    def of(cls, models: QuerySet[AlgorithmModel]) -> "ModelCounts":
        groups = models.order_by().values_list("status", "diagnosis__severity").annotate(Count("id"))
        return cls({(status, severity): count for status, severity, count in groups})

    def within(self, statuses: list[str]) -> "ModelCounts":
        return ModelCounts({kind: count for kind, count in self.items() if kind[0] in statuses})

    def having(self, *severities: str | None) -> int:
        return sum(count for (_, severity), count in self.items() if severity in severities)


@dataclass(frozen=True)
class Overview:
    worker: WorkerState
    lines: list[Line]
    page: "Page[int]"
    everything: ModelCounts
    hidden: ModelCounts  # the models that match, but are left out because they are finished or archived


def overview(filters: Filters) -> Overview:
    matching = search_models(AlgorithmModel.objects.all(), filters.search)
    if filters.policy:
        matching = matching.filter(model_type=filters.policy)
    if filters.health:
        matching = matching.filter(diagnosis__severity__in=HEALTHS[filters.health].severities)
    everything = ModelCounts.of(AlgorithmModel.objects.all())
    matches = ModelCounts.of(matching) if filters.search or filters.policy or filters.health else everything
    statuses = [each for each in AlgorithmModel.STATUSES if _is_shown(each, filters.status)]
    hidden = matches.within([] if filters.status else list(OVER))
    page = Paginator(range(matches.within(statuses).total()), PAGE_SIZE).get_page(filters.page)

    order, first = ORDERS[filters.order], (page.number - 1) * PAGE_SIZE
    ordered = matching.filter(status__in=statuses).order_by(*order.terms)
    severities = dict(ordered.values_list("id", "diagnosis__severity")[first : first + PAGE_SIZE])
    found = AlgorithmModel.objects.in_bulk(severities)
    lines = _lines([found[id_] for id_ in severities if id_ in found])
    fresh = {line.model.pk: summary_of(line.assessment) for line in lines}
    for line in lines:
        everything[line.model.status, severities[line.model.pk]] -= 1
        everything[line.model.status, fresh[line.model.pk].severity] += 1
    if afresh := order.afresh:
        lines.sort(key=lambda line: afresh(fresh[line.model.pk]))
    return Overview(worker_state(), lines, page, everything, hidden)


def _is_shown(status: str, filters: str) -> bool:
    return filters in (status, "all") if filters else status not in OVER


def _lines(models: list[AlgorithmModel]) -> list[Line]:
    hours = [Level.HOUR.floor(clock.now()) - ago * Level.HOUR.span for ago in reversed(range(24))]
    periods = Period.objects.filter(model__in=models, level=Level.HOUR, first_id__gte=first_id_at(hours[0]))
    traffic = {row[:2]: row[2:] for row in periods.values_list("model_id", "start", "pulls", "reward")}
    starts = {hour: clock.to_datetime(hour) for hour in hours}
    return [
        Line(model, assessment, [Spark(starts[at], *traffic.get((model.pk, at), (0, 0.0))) for at in hours])
        for model, assessment in zip(models, assess_safely(models), strict=True)
    ]
