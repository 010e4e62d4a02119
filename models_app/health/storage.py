"""How large a model's ledger is, how fast it grows, and what a retention would delete. Nothing scans it."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db import connection
from django.db.models import F, Q, Sum, TextField
from django.db.models.functions import Cast, Length

from models_app.core import clock
from models_app.learning.period_queries import first_id_at
from models_app.ledger import fingerprints
from models_app.models import AlgorithmModel, Level, Pruning

#: The bytes of a decision and of an outcome with their indexes, without customer ids, attributes or details.
_ROW_BYTES = {"sqlite": (270, 220), "postgresql": (330, 205)}
#: How often a decision's texts count. PostgreSQL leaves some free space in each page, for updated rows.
_VERSIONS = {"sqlite": 1, "postgresql": 1.2}
#: A fingerprint is eight bytes, plus its share of row and index overhead. SQLite needs a little less.
_FINGERPRINT_BYTES = 15
_SAMPLE = 100
#: Up to this many decisions are counted one by one for a preview, since the newest may be in no period yet.
_COUNTED = 10_000
_DAY = timedelta(days=1)


class Amount(NamedTuple):
    decisions: int
    outcomes: int
    bytes: int  # an estimate


@dataclass(frozen=True)
class Storage:
    stored: Amount
    last_day: Amount
    pruned_decisions: int
    pruned_before: datetime | None
    #: Where `stored` settles if every day is like the last. None without retention.
    levels_off_at: int | None
    #: The fingerprints of pruned outcomes, which are not in `stored`. They are kept for a year.
    fingerprint_bytes: int


class Prunable(NamedTuple):
    """What a retention setting would delete: the rows from before a time."""

    before: datetime
    amount: Amount


def model_storage(model: AlgorithmModel) -> Storage:
    since, pruning, sized = clock.utcnow() - _DAY, _pruning(model), _Sizes(model)
    day = Q(level=Level.HOUR, first_id__gte=first_id_at(clock.to_micros(since)))
    decisions = model.periods.filter(day | Q(level=Level.EVERYTHING)).aggregate(
        ever=Sum("decisions", filter=~day, default=0), day=Sum("decisions", filter=day, default=0)
    )
    taken = F("recorded") + F("ignored")
    outcomes = model.tallies.aggregate(
        ever=Sum(taken, default=0), day=Sum(taken, filter=Q(start__gte=since), default=0)
    )
    last_day, retention = sized.amount(decisions["day"], outcomes["day"]), model.settings.retention_seconds
    stored = sized.amount(decisions["ever"] - pruning.decisions, outcomes["ever"] - pruning.outcomes)
    return Storage(
        stored=stored,
        last_day=last_day,
        pruned_decisions=pruning.decisions,
        pruned_before=model.pruned_before,
        levels_off_at=None if retention is None else _level(model, retention, last_day, stored),
        fingerprint_bytes=_FINGERPRINT_BYTES * fingerprints.estimate_count(model.pk)
        if model.pruned_before
        else 0,
    )


def _level(model: AlgorithmModel, retention: float, last_day: Amount, stored: Amount) -> int:
    """The bytes at which the ledger will level off: the last day's growth, scaled to the retention.

    Traffic is uneven, so a retention of less than a day can hold more than that. Once pruning has caught up,
    what is stored now is used if it is larger.
    """
    share = round(last_day.bytes * retention / _DAY.total_seconds())
    if model.pruned_before and (clock.utcnow() - model.pruned_before).total_seconds() < 2 * retention:
        return max(share, min(stored.bytes, last_day.bytes))
    return share


def would_prune(model: AlgorithmModel, retention_seconds: float) -> Prunable:
    """What this retention would delete at once. Small numbers are exact."""
    cutoff, pruning = max(clock.now() - round(retention_seconds * clock.SECOND), 0), _pruning(model)
    edge, hour = first_id_at(cutoff), first_id_at(Level.HOUR.floor(cutoff))
    decisions = model.decisions.filter(id__lt=edge)[:_COUNTED].count()
    if decisions == _COUNTED:
        hours = Q(level=Level.HOUR, first_id__lt=hour)
        rest = Q(level=Level.DECISIONS, first_id__gte=hour, first_id__lt=edge)
        ever = model.periods.filter(hours | rest).aggregate(all=Sum("decisions", default=0))["all"]
        decisions = max(decisions, ever - pruning.decisions)
    outcomes = model.outcomes.filter(received_at__lt=cutoff)[:_COUNTED].count()
    if outcomes == _COUNTED:
        ever = model.tallies.filter(start__lt=cutoff).aggregate(
            all=Sum(F("recorded") + F("ignored"), default=0)
        )
        outcomes = max(outcomes, ever["all"] - pruning.outcomes)
    return Prunable(clock.to_datetime(cutoff), _Sizes(model).amount(decisions, outcomes))


def _pruning(model: AlgorithmModel) -> Pruning:
    return (Pruning.objects.filter(model=model).first() if model.pruned_before else None) or Pruning()


class _Sizes:
    """Estimates the bytes of a row, from the texts and eligible sets of the latest decisions."""

    def __init__(self, model: AlgorithmModel) -> None:
        texts = (Length(Cast(name, TextField())) for name in ("customer_id", "attributes", "details"))
        latest = model.decisions.order_by("-id")[:_SAMPLE]
        rows = list(latest.values_list("eligible_set_id", Length("eligible_set__packed"), *texts))
        versions = _VERSIONS[connection.vendor]
        sent = sum(
            (versions + 1) * (customer or 0) + versions * ((attributes or 0) + (details or 0))
            for *_, customer, attributes, details in rows
        )
        sets = sorted(size or 0 for size in dict(row[:2] for row in rows).values())
        self._decision, self._outcome = _ROW_BYTES[connection.vendor]
        self._decision += round(sent + sum(sets[:-1])) // max(len(rows), 1)  # the largest set is a fixed cost

    def amount(self, decisions: int, outcomes: int) -> Amount:
        decisions, outcomes = max(int(decisions), 0), max(int(outcomes), 0)
        return Amount(decisions, outcomes, decisions * self._decision + outcomes * self._outcome)
