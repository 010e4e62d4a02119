"""Rebuilds the periods whose decisions changed, and the longer periods above them.

Periods are recomputed and never adjusted, so a repeated or interrupted sweep cannot leave a wrong sum.
The exception is a period whose decisions have been pruned: see `sealing.py`.
"""

import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from itertools import cycle
from uuid import UUID

from models_app.core import clock
from models_app.core.evidence.periods import PeriodCells
from models_app.core.inference.periods.decisions import period_size
from models_app.core.inference.periods.pairs import Pairs
from models_app.core.inference.periods.summary import (
    PeriodSummary,
)
from models_app.db.batches import SIZE
from models_app.health.control import period_sides
from models_app.health.lease import Lease
from models_app.health.period_queries import first_id_at, has_exactly, read_slice
from models_app.health.period_totals import add_up, fill, parents_of
from models_app.health.remnants import read_with_remnants, remnant_hours
from models_app.health.sealing import Seal
from models_app.health.standings import ModelArms
from models_app.models import Decision, Level, Period, StaleSecond

#: A decision has its time before it is on disk, so each sweep looks back this far.
IN_FLIGHT = 5 * clock.SECOND
_PERIODS_A_WRITE = 20
_SECONDS_A_WRITE = 1
_NEWEST, _LONGEST_WAITING = "-start", "stale_since"
_PLACE = ["model", "level", "first_id"]
_CONTENT = [
    "opened",
    "end",
    "stale_since",
    "decisions",
    "pulls",
    "reward",
    "summary",
    "pairs",
    "cells",
    "visitors",
    "sides",
]

Span = tuple[int, int]


def update_periods(lease: Lease, arms: ModelArms, deadline: float, *, find_new: bool = True) -> None:
    """Works until `deadline` on the monotonic clock. Each step makes some progress even after it."""
    seal = Seal.of(lease.model)
    while find_new and _mark_new(lease, seal) and time.monotonic() < deadline:
        pass
    # Only what is marked by now: under traffic there would always be more.
    marks = StaleSecond.objects.filter(model=arms.model)
    newest = marks.order_by("-id").values_list("id", flat=True).first()
    while newest and _mark_changed(lease, seal, newest) and time.monotonic() < deadline:
        pass
    # Turn about, so that a backlog of late outcomes holds up neither the present nor any part of the past.
    orders = cycle([_NEWEST, _LONGEST_WAITING])
    while _rebuild_decisions(lease, arms, seal, next(orders)) and time.monotonic() < deadline:
        pass
    while _rebuild_longer(lease, arms, seal):
        pass


def forget_periods(lease: Lease) -> None:
    """Has the next update build every period afresh, as far as its decisions are still there."""
    sealed, periods = Seal.of(lease.model), Period.objects.filter(model=lease.model)
    with lease.write(read_through=0):
        periods.filter(first_id__gte=sealed.below).delete()


def _mark_new(lease: Lease, seal: Seal) -> bool:
    """Marks the hours that have new decisions. Returns whether more are left."""
    cursor = lease.read().read_through
    through = clock.now() - IN_FLIGHT
    # An undo or a migration sets the cursor to 0 to have all rebuilt. It then moves on by whole hours.
    is_rereading = cursor == Level.HOUR.floor(cursor)
    if cursor > clock.now():  # the clock was set back, so recent decisions lie behind the cursor
        cursor = through - Level.HOUR.span
    spans: list[Span] = []
    cursor = max(cursor, seal.time)
    start = first_id_at(cursor)
    times = Decision.objects.filter(model=lease.model).order_by("id").values_list("decided_at", flat=True)
    while len(spans) < 100 and (first := times.filter(id__gte=first_id_at(cursor)).first()):
        cursor = Level.HOUR.floor(clock.to_micros(first)) + Level.HOUR.span
        spans.append((clock.to_micros(first), cursor))
    more = len(spans) == 100 and cursor < through
    if seal.is_pruning:  # after the ledger, from which decisions move to the remnants
        spans += remnant_hours(lease.model, start)
    stale = _periods_over(lease, seal, spans, only_grown=not is_rereading)
    with lease.write(read_through=cursor if more else through):
        _mark(stale)
    return more


def _mark_changed(lease: Lease, seal: Seal, newest: int) -> bool:
    marks = dict(
        StaleSecond.objects.filter(model=lease.model, id__lte=newest).values_list("id", "second")[:SIZE]
    )
    stale = _periods_over(lease, seal, [(s * clock.SECOND, (s + 1) * clock.SECOND) for s in marks.values()])
    # Under the model's lock, so a change that found its second already marked commits before the mark goes.
    with lease.write():
        _mark(stale)
        StaleSecond.objects.filter(id__in=marks).delete()
    return len(marks) == SIZE


def _periods_over(
    lease: Lease, seal: Seal, spans: Iterable[Span], *, only_grown: bool = False
) -> list[Period]:
    """The periods of decisions that these spans touch and that are not yet stale. No span crosses an hour.

    `only_grown` leaves out those that have all their decisions already, since to count is far cheaper.
    """
    by_hour: dict[int, list[Span]] = defaultdict(list)
    for span in spans:
        if span[1] > seal.time:
            by_hour[Level.HOUR.floor(span[0])].append(span)
    periods = []
    for hour, within in by_hour.items():
        opening = Period(start=max(hour, seal.time), first_id=max(first_id_at(hour), seal.below))
        known = list(
            Period.objects.filter(model=lease.model, level=Level.DECISIONS)
            .filter(first_id__gte=opening.first_id, first_id__lt=first_id_at(hour + Level.HOUR.span))
            .order_by("first_id")
            .only("start", "first_id", "stale_since", "decisions")
        ) or [opening]
        starts = [period.start for period in known]
        touched = {
            index
            for first, stop in within
            for index in range(max(bisect_left(starts, first) - 1, 0), bisect_left(starts, stop))
        }
        edges = [*(period.first_id for period in known), first_id_at(hour + Level.HOUR.span)]
        periods += [
            Period(
                model=lease.model,
                level=Level.DECISIONS,
                start=known[index].start,
                first_id=known[index].first_id,
            )
            for index in touched
            if known[index].stale_since is None
            and not (
                only_grown
                and has_exactly(lease.model, edges[index], edges[index + 1], known[index].decisions)
            )
        ]
    return periods


def _mark(periods: list[Period]) -> None:
    for period in periods:
        period.stale_since = clock.now()
    Period.objects.bulk_create(
        periods, update_conflicts=True, unique_fields=_PLACE, update_fields=["stale_since"]
    )


def _stale(lease: Lease, *order: str, **levels: Level) -> list[Period]:
    periods = Period.objects.filter(model=lease.model, stale_since__isnull=False, **levels).order_by(*order)
    rows = periods.values("level", "first_id", "start", "stale_since")[:_PERIODS_A_WRITE]
    return [Period(model=lease.model, **fields) for fields in rows]


def _rebuild_decisions(lease: Lease, arms: ModelArms, seal: Seal, order: str) -> bool:
    """Rebuilds one batch. Returns whether there was any."""
    changed: list[Period] = []
    enough = time.monotonic() + _SECONDS_A_WRITE
    for period in _stale(lease, order, level=Level.DECISIONS):
        if seal.holds(period):
            changed.append(seal.renewed(period))
            continue
        changed.append(period)
        following = _following(period)
        # What does not fit is rebuilt next, or saved as stale if this batch is over.
        while (rest := _rebuild(changed[-1], following, arms, seal)) is not None:
            changed.append(rest)
            if len(changed) > _PERIODS_A_WRITE or time.monotonic() > enough:
                break
        if len(changed) > _PERIODS_A_WRITE or time.monotonic() > enough:
            break
    _save(lease, changed, parents_of(changed))
    return bool(changed)


def _hour_end(period: Period) -> UUID:
    return first_id_at(Level.HOUR.floor(period.start) + Level.HOUR.span)


def _following(period: Period) -> UUID | None:
    """Where the next period of its hour starts."""
    later = Period.objects.filter(
        model=period.model,
        level=Level.DECISIONS,
        first_id__gt=period.first_id,
        first_id__lt=_hour_end(period),
    )
    return later.order_by("first_id").values_list("first_id", flat=True).first()


def _rebuild(period: Period, following: UUID | None, arms: ModelArms, seal: Seal) -> Period | None:
    """Fills the period from its decisions. If they do not all fit, returns a period for the rest."""
    standing = arms.standing
    # A closed period has room for stragglers, which would otherwise each split off a period of their own.
    limit = period_size(len(standing.keys)) * (2 if following else 1)
    span = period.first_id, following or _hour_end(period), limit
    found = read_with_remnants(arms, seal, *span) if seal.is_pruning else read_slice(arms, *span)
    decisions, as_drawn, circumstances, rest, period.decisions = found
    period.stale_since = None
    if decisions and as_drawn and circumstances:
        period.opened, period.end = int(decisions.time[0]), int(decisions.time[-1]) + 1
        pairs = Pairs.of(as_drawn, standing.keys[standing.contenders])
        fill(period, PeriodSummary.of(as_drawn, standing.typical_reward, arms.last_reset), pairs)
        wanted = arms.model.settings.personalize_by
        period.cells, period.visitors = PeriodCells.of(decisions, circumstances, wanted)
        period.sides = period_sides(arms.model, decisions, circumstances.customers)
    if rest is None:
        return None
    return Period(
        model=arms.model, level=Level.DECISIONS, first_id=rest[0], start=rest[1], stale_since=clock.now()
    )


def _rebuild_longer(lease: Lease, arms: ModelArms, seal: Seal) -> bool:
    """Rebuilds one batch and all above it, with one hold of the lock. Returns whether more may be left."""
    stale = _stale(lease, "level", _LONGEST_WAITING, level__gt=Level.DECISIONS)
    _save(lease, add_up(arms, seal, stale), [])
    return len(stale) == _PERIODS_A_WRITE


def _save(lease: Lease, periods: list[Period], outdated: list[Period]) -> None:
    if not periods:
        return
    with lease.write(rebuilt_at=clock.now()):
        Period.objects.bulk_create(
            periods, update_conflicts=True, unique_fields=_PLACE, update_fields=_CONTENT
        )
        _mark(outdated)
