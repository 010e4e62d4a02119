"""Rebuilds the periods whose decisions changed, and then the longer periods above them.

A period is always summed afresh and never adjusted, so a repeated or interrupted refresh cannot leave a wrong
sum. The exception is a period whose decisions have been pruned: see `sealing.py`.
"""

import time
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from itertools import cycle
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Coalesce

from models_app.catalog.due import set_timer
from models_app.core import clock
from models_app.core.heavy_visitors import SetAside
from models_app.core.inference.periods.decisions import period_size
from models_app.core.period_sums import PeriodSums, sums_wanted
from models_app.db.batches import delete_by_id
from models_app.learning.lease import TERM, Lease
from models_app.learning.period_queries import first_id_at, next_boundary
from models_app.learning.period_reading import read_period
from models_app.learning.rollups import parents_of, roll_up
from models_app.learning.screening import set_aside
from models_app.learning.sealing import Seal
from models_app.learning.standings import ModelArms
from models_app.models import AlgorithmModel, Diagnosis, Level, Period
from models_app.models.due import Due

_PERIODS_A_WRITE = 20
_SECONDS_A_WRITE = 1
_MARKS_A_WRITE = 5000
_NEWEST, _LONGEST_WAITING = "-start", "stale_since"
#: Ends `Diagnosis.summed` until every period has the sums that it lists.
_UNDER_WAY = "under way"
_KEY = ["model", "level", "first_id"]


def mark_stale_periods(lease: Lease, deadline: float) -> bool:
    """Turns the model's dirty marks into stale periods. Returns whether it got through them by `deadline`.

    A period also becomes stale when the wait of one of its decisions ends. Read the model and its arms only
    after this call: it deletes the marks, so an earlier copy could lack a change that nothing marks any more.
    """
    marks = Due.objects.filter(model=lease.model, at=Due.AT_ONCE).values_list("id", "second")
    while True:
        seconds = dict(marks[:_MARKS_A_WRITE])
        stale = _periods_over(lease, {second for second in seconds.values() if second is not None})
        with lease.write():
            mark_stale(stale)
            ripe = lease.model.periods.filter(due_at__lte=clock.now())
            ripe.update(due_at=None, stale_since=Coalesce("stale_since", clock.now()))
            delete_by_id(Due, list(seconds))
            # If this process dies now, the timer brings the model back when the lease has run out.
            set_timer(lease.model.pk, clock.now() + TERM)
        if len(seconds) < _MARKS_A_WRITE or time.monotonic() >= deadline:
            return len(seconds) < _MARKS_A_WRITE


def rebuild_periods(lease: Lease, arms: ModelArms, deadline: float, *, before: UUID | None = None) -> bool:
    """Rebuilds stale periods, at least one batch, until `deadline`. Returns whether none is left.

    With `before`, it takes only the periods that start before that id.
    """
    seal, stale = Seal.of(lease.model), lease.model.periods.filter(stale_since__isnull=False)
    summed = _follow_settings(lease, arms, seal)
    finest = stale.filter(Q(first_id__lt=before) if before else Q(), level=Level.DECISIONS)
    # Batches alternate between the newest and the longest stale, so that a backlog starves neither.
    orders = cycle([_NEWEST, _LONGEST_WAITING])
    while batch := _first_batch(lease, finest.order_by(next(orders))):
        _rebuild_from_decisions(lease, arms, seal, batch)
        if time.monotonic() >= deadline:
            break
    longer = stale.filter(level__gt=Level.DECISIONS).order_by("level", _LONGEST_WAITING)
    while not before and (parents := _first_batch(lease, longer)):
        _save(lease, roll_up(arms, seal, parents), [])
    is_done = not finest.exists()
    if is_done and not before and _UNDER_WAY in summed:
        lease.update(summed=summed[:-1])
    return is_done


def has_every_sum(arms: ModelArms, diagnosis: Diagnosis) -> bool:
    """Whether every unsealed period has been summed for the model's present settings."""
    wanted = sums_wanted(arms.learned.config, len(arms.rows))
    return set(wanted) <= set(diagnosis.summed) and _UNDER_WAY not in diagnosis.summed


def _follow_settings(lease: Lease, arms: ModelArms, seal: Seal) -> list[str]:
    """Marks every unsealed period stale if the settings now ask for sums that the periods lack.

    This is done here, and not as the settings change, since a rebuild that was under way would unmark them.
    Returns `Diagnosis.summed` as it is now.
    """
    wanted, summed = sums_wanted(arms.model.settings, len(arms.rows)), lease.read().summed
    is_short = not set(wanted) <= set(summed)
    if is_short or _UNDER_WAY in summed:
        wanted.append(_UNDER_WAY)
    if wanted != summed:
        with lease.write(summed=wanted):
            if is_short:
                unsealed = lease.model.periods.filter(level=Level.DECISIONS, first_id__gte=seal.below)
                unsealed.update(stale_since=Coalesce("stale_since", clock.now()))
    return wanted


def mark_stale(periods: list[Period]) -> None:
    """Flags these periods for rebuilding, and inserts those that are not stored yet."""
    for period in periods:
        period.stale_since = clock.now()
    Period.objects.bulk_create(
        periods, update_conflicts=True, unique_fields=_KEY, update_fields=["stale_since"]
    )


def period_from(model: AlgorithmModel, first_id: UUID) -> Period:
    """An unsaved period of the finest level that starts at this id."""
    return Period(model=model, level=Level.DECISIONS, first_id=first_id, start=clock.instant_of(first_id.hex))


def _periods_over(lease: Lease, seconds: set[int]) -> list[Period]:
    """The finest periods that overlap these seconds, without those that are sealed or stale already."""
    seal, by_hour = Seal.of(lease.model), defaultdict(list)
    for start in (second * clock.SECOND for second in seconds):
        if start + clock.SECOND > seal.time:
            by_hour[Level.HOUR.floor(start)].append(start)
    periods = []
    for hour, starts in by_hour.items():
        first, stop = max(first_id_at(hour), seal.below), first_id_at(hour + Level.HOUR.span)
        stored = lease.model.periods.filter(level=Level.DECISIONS, first_id__gte=first, first_id__lt=stop)
        stale_since = dict(stored.values_list("first_id", "stale_since"))
        firsts = sorted({first, *stale_since})
        touched = {
            first_id
            for start in starts
            for first_id in firsts[
                max(bisect_right(firsts, first_id_at(start)) - 1, 0) : bisect_left(
                    firsts, first_id_at(start + clock.SECOND)
                )
            ]
        }
        periods += [period_from(lease.model, id_) for id_ in touched if stale_since.get(id_) is None]
    return periods


def _first_batch(lease: Lease, stale: QuerySet[Period]) -> list[Period]:
    """Blank copies of the first few stale periods, to be filled and saved over the stored ones."""
    return [
        Period(model=lease.model, **key)
        for key in stale.values("level", "first_id", "start")[:_PERIODS_A_WRITE]
    ]


def _rebuild_from_decisions(lease: Lease, arms: ModelArms, seal: Seal, stale: list[Period]) -> None:
    """Rebuilds and saves as many periods as one transaction should hold, taking them out of `stale`."""
    rebuilt: list[Period] = []
    enough = time.monotonic() + _SECONDS_A_WRITE
    rest, heavy = None, dict[str, SetAside]()
    while (rest or stale) and len(rebuilt) < _PERIODS_A_WRITE and time.monotonic() < enough:
        period = rest or stale.pop(0)
        if seal.holds(period):
            period = seal.rekeyed(period)
        else:
            rest, heavy = _fill(period, arms)
        rebuilt.append(period)
        if heavy:
            break  # the next period is screened by these marks, so they must be stored first
    with transaction.atomic():
        _save(lease, rebuilt, parents_of(rebuilt) + ([rest] if rest else []))
        if heavy:
            set_aside(heavy)
            mark_stale(_periods_over(lease, _seconds_outside(rebuilt[-1], heavy)))


def _seconds_outside(period: Period, decision_ids: Iterable[str]) -> set[int]:
    """The seconds of those decisions that are not the period's own."""
    times = map(clock.instant_of, decision_ids)
    return {at // clock.SECOND for at in times if not period.start <= at < period.end}


def _fill(period: Period, arms: ModelArms) -> tuple[Period | None, dict[str, SetAside]]:
    """Sums the period's decisions into it.

    Returns a new period for the rest, if they do not all fit, and the decisions to set aside.
    """
    stop = next_boundary(arms.model, period.first_id)
    is_last_of_hour = clock.instant_of(stop.hex) % Level.HOUR.span == 0
    # A period that another follows may grow to twice the size. Otherwise each decision that commits late
    # would split off a tiny period of its own.
    limit = period_size(len(arms.rows)) * (1 if is_last_of_hour else 2)
    period.decisions, sums, rest, heavy = read_period(arms, period.first_id, stop, limit)
    for name, value in sums._asdict().items() if sums else ():
        setattr(period, name, value)
    return period_from(arms.model, rest) if rest else None, heavy


def _save(lease: Lease, periods: list[Period], outdated: list[Period]) -> None:
    content = ["stale_since", "decisions", *PeriodSums._fields]
    with lease.write(rebuilt_at=clock.now()):
        Period.objects.bulk_create(periods, update_conflicts=True, unique_fields=_KEY, update_fields=content)
        mark_stale(outdated)
