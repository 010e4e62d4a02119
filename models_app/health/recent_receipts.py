"""Reads what the findings about receipts need, in the same few queries for any number of models.

Beyond the last day's tallies, it reads the latest rows only of the models whose tallies show a fault.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from operator import itemgetter
from typing import Any, NamedTuple

from django.db.models import F, Max, Min, Q, QuerySet, Sum

from models_app.core import clock
from models_app.core.inference.findings.receipts import FEW_FAULTS, MANY_RECEIPTS, MOST_TO_CLEAR
from models_app.core.settings import SCRIPT_OUTCOMES
from models_app.ledger.queries import read_decisions
from models_app.ledger.unplaced import all_unplaced, is_for
from models_app.models import AlgorithmModel, Decision, Outcome, RefusedOutcome, Tally

#: This many rejected or late outcomes may be strays.
STRAYS = FEW_FAULTS - 1
_LOGGED = RefusedOutcome.KEPT["beacon"]
_NEVER = clock.to_datetime(0)
#: Named rows by model id, newest first.
Rows = dict[int, list[Any]]


class Sums(NamedTuple):
    """A model's tallies of the last day. The times are the starts of minutes."""

    recorded: int = 0
    duplicate: int = 0
    ignored: int = 0
    late: int = 0
    from_pages: int = 0
    pruned: int = 0
    placeholder_ids: int = 0
    rejected: int = 0  # without those from pages
    last_pruned: datetime = _NEVER
    first_placeholder: datetime = _NEVER
    last_placeholder: datetime = _NEVER


#: An aggregate for each field of `Sums`.
_SUMS = {
    **{name: Sum(name) for name in Sums._fields if name in Tally.COUNTS},
    "rejected": Sum(F("rejected") - F("from_pages")),
    "last_pruned": Max("start", filter=Q(pruned__gt=0), default=0),
    "first_placeholder": Min("start", filter=Q(placeholder_ids__gt=0), default=0),
    "last_placeholder": Max("start", filter=Q(placeholder_ids__gt=0), default=0),
}


class RecentReceipts:
    def __init__(self, models: Sequence[AlgorithmModel]) -> None:
        self.start = clock.utcnow() - timedelta(days=1)
        tallies = Tally.objects.filter(model__in=models, start__gte=self.start)
        # An annotation cannot have the name of a column.
        rows = tallies.values("model_id").annotate(**{f"all_{name}": each for name, each in _SUMS.items()})
        sums = {row["model_id"]: Sums(**{name: row[f"all_{name}"] for name in _SUMS}) for row in rows}
        self.sums = {model.pk: sums.get(model.pk, Sums()) for model in models}
        self.unplaced = self._read_unplaced(models)

        def having(fault: Callable[[Sums], object]) -> set[int]:
            return {id_ for id_, each in self.sums.items() if fault(each)}

        many = having(lambda sums: max(sums.rejected, sums.late) >= MANY_RECEIPTS)
        refusing, pruning = having(lambda sums: sums.from_pages), having(lambda sums: sums.pruned)
        suspects = {id_ for id_, rows in self.unplaced.items() if rows}

        log = RefusedOutcome.objects.filter(received_at__gte=self.start).order_by("-id")
        rejected, forbidden = log.filter(status="rejected"), log.filter(status="beacon", code="forbidden")
        self.rejections = _latest(rejected, many, STRAYS + 1, "received_at")
        self.pruned = _latest(
            rejected.exclude(pruned_age=None), pruning, _LOGGED, "received_at", "pruned_age"
        )
        self.reports = _latest(forbidden, refusing, _LOGGED, "received_at", "name", "recommendation_id")

        troubled, outcomes = many | refusing | pruning | suspects, Outcome.objects.newest_first()
        columns = "received_at", "happened_at", "decision_id", "reason", "worth"
        self.outcomes = _latest(outcomes, troubled, 2 * MOST_TO_CLEAR, *columns)
        scoring = suspects | having(lambda sums: sums.placeholder_ids)
        self.decisions = _latest(
            Decision.objects.order_by("-id"), scoring, MOST_TO_CLEAR, "id", "customer_id"
        )

        # Only the script's outcomes can be allowed for a browser key's decision, and not for a server's.
        reports = (row for rows in self.reports.values() for row in rows if row.name in SCRIPT_OUTCOMES)
        reported = read_decisions({row.recommendation_id for row in reports})
        self.from_browsers = {decision.id for decision in reported if decision.from_browser}

    def _read_unplaced(self, models: Sequence[AlgorithmModel]) -> Rows:
        latest = all_unplaced().filter(received_at__gte=self.start).order_by("-id")
        rows: list[Any] = list(
            latest.values_list("received_at", "scope", "status", "code", "pruned_age", named=True)
        )
        scopes = {row.scope for row in rows}
        found = {}
        for model in models:
            own = {scope for scope in scopes if is_for(scope, model)}
            found[model.pk] = [
                row for row in rows if row.scope in own and row.received_at >= model.created_at
            ]
        return found


def _latest(rows: QuerySet[Any], model_ids: set[int], count: int, *columns: str) -> Rows:
    """Each model's newest `count` rows, in one query. `rows` are newest first, as the first column sorts."""
    parts = [
        rows.model.objects.filter(id__in=rows.filter(model_id=model_id).values("id")[:count]).values_list(
            *columns, "model_id", named=True
        )
        for model_id in model_ids
    ]
    found: Rows = defaultdict(list)
    for row in sorted(parts[0].union(*parts[1:], all=True) if parts else (), key=itemgetter(0), reverse=True):
        found[row.model_id].append(row)
    return found
