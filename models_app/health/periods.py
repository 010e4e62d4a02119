"""Rebuilds the periods whose decisions changed, and the longer periods above them.

Periods are recomputed and never adjusted, so a repeated or interrupted sweep cannot leave a wrong sum.
The exception is a period whose decisions have been pruned: see `sealing.py`.
"""

import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from itertools import cycle

from django.db.models import Sum

from models_app.core import clock
from models_app.core.evidence.periods import PeriodCells
from models_app.core.inference.periods.decisions import period_size
from models_app.core.inference.periods.pairs import Pairs
from models_app.core.inference.periods.summary import (
    PeriodSum,
    PeriodSummary,
    pairs_from_bytes,
    pairs_to_bytes,
)
from models_app.db.batches import SIZE
from models_app.health.control import period_sides, total_sides
from models_app.health.lease import Lease
from models_app.health.period_queries import filled_periods, first_id_at, read_slice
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
    for level in Level:
        while level and _add_up(lease, arms, seal, level):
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
    stale = _periods_over(lease, seal, spans)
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


def _periods_over(lease: Lease, seal: Seal, spans: Iterable[Span]) -> list[Period]:
    """The periods of decisions that these spans touch and that are not yet stale. No span crosses an hour."""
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
            .only("start", "first_id", "stale_since")
        ) or [opening]
        starts = [period.start for period in known]
        touched = {
            index
            for first, stop in within
            for index in range(max(bisect_left(starts, first) - 1, 0), bisect_left(starts, stop))
        }
        periods += [
            Period(
                model=lease.model,
                level=Level.DECISIONS,
                start=known[index].start,
                first_id=known[index].first_id,
            )
            for index in touched
            if known[index].stale_since is None
        ]
    return periods


def _mark(periods: list[Period]) -> None:
    for period in periods:
        period.stale_since = clock.now()
    Period.objects.bulk_create(
        periods, update_conflicts=True, unique_fields=_PLACE, update_fields=["stale_since"]
    )


def _stale(lease: Lease, level: Level, order: str = _LONGEST_WAITING) -> list[Period]:
    periods = Period.objects.filter(model=lease.model, level=level, stale_since__isnull=False)
    return [
        Period(model=lease.model, level=level, **fields)
        for fields in periods.order_by(order).values("first_id", "start", "stale_since")[:_PERIODS_A_WRITE]
    ]


def _rebuild_decisions(lease: Lease, arms: ModelArms, seal: Seal, order: str) -> bool:
    """Rebuilds one batch. Returns whether there was any."""
    changed: list[Period] = []
    enough = time.monotonic() + _SECONDS_A_WRITE
    for period in _stale(lease, Level.DECISIONS, order):
        if seal.holds(period):
            changed.append(seal.renewed(period))
            continue
        changed.append(period)
        # What does not fit is rebuilt next, or saved as stale if this batch is over.
        while (rest := _rebuild(changed[-1], arms, seal)) is not None:
            changed.append(rest)
            if len(changed) > _PERIODS_A_WRITE or time.monotonic() > enough:
                break
        if len(changed) > _PERIODS_A_WRITE or time.monotonic() > enough:
            break
    _save(lease, changed)
    return bool(changed)


def _rebuild(period: Period, arms: ModelArms, seal: Seal) -> Period | None:
    """Fills the period from its decisions. If they do not all fit, returns a period for the rest."""
    standing, hour_end = arms.standing, first_id_at(Level.HOUR.floor(period.start) + Level.HOUR.span)
    later = Period.objects.filter(model=arms.model, level=Level.DECISIONS, first_id__gt=period.first_id)
    following = (
        later.filter(first_id__lt=hour_end).order_by("first_id").values_list("first_id", flat=True).first()
    )
    # A closed period has room for stragglers, which would otherwise each split off a period of their own.
    limit = period_size(len(standing.keys)) * (2 if following else 1)
    span = period.first_id, following or hour_end, limit
    found = read_with_remnants(arms, seal, *span) if seal.is_pruning else read_slice(arms, *span)
    decisions, as_drawn, circumstances, rest, period.decisions = found
    period.stale_since = None
    if decisions and as_drawn and circumstances:
        period.opened, period.end = int(decisions.time[0]), int(decisions.time[-1]) + 1
        pairs = Pairs.of(as_drawn, standing.keys[standing.contenders])
        _fill(period, PeriodSummary.of(as_drawn, standing.typical_reward, arms.last_reset), pairs)
        wanted = arms.model.settings.personalize_by
        period.cells, period.visitors = PeriodCells.of(decisions, circumstances, wanted)
        period.sides = period_sides(arms.model, decisions, circumstances.customers)
    if rest is None:
        return None
    return Period(
        model=arms.model, level=Level.DECISIONS, first_id=rest[0], start=rest[1], stale_since=clock.now()
    )


def _add_up(lease: Lease, arms: ModelArms, seal: Seal, level: Level) -> bool:
    periods, keys = _stale(lease, level), arms.standing.keys
    for place, period in enumerate(periods):
        if seal.holds(period):
            periods[place] = seal.renewed(period)
            continue
        span = {"first_id__gte": period.first_id, "first_id__lt": first_id_at(period.start + level.span)}
        parts = list(filled_periods(arms.model, level - 1).filter(**span))
        below = Period.objects.filter(model=arms.model, level=level - 1, **span)
        period.stale_since, period.decisions = None, below.aggregate(all=Sum("decisions", default=0))["all"]
        if parts:
            period.opened, period.end = parts[0].opened, parts[-1].end
            summary = PeriodSummary.total(
                (PeriodSummary.from_bytes(part.summary) for part in parts), arms.last_reset
            )
            sums = (pairs_from_bytes(part.pairs) for part in parts)
            _fill(period, summary, Pairs.total(sums, keys[arms.standing.contenders], keys))
            cells = [PeriodCells(part.cells, part.visitors) for part in parts]
            period.cells, period.visitors = PeriodCells.total(cells)
            period.sides = total_sides([part.sides for part in parts])
    _save(lease, periods)
    return len(periods) == _PERIODS_A_WRITE


def _fill(period: Period, summary: PeriodSummary, pairs: Pairs) -> None:
    period.pulls, period.reward = (
        int(summary.counts[PeriodSum.PULLS].sum()),
        summary.counts[PeriodSum.REWARD].sum(),
    )
    period.summary, period.pairs = summary.to_bytes(), pairs_to_bytes(pairs)


def _save(lease: Lease, periods: list[Period]) -> None:
    """Saves periods of one level, and marks those above them."""
    if not periods:
        return
    parents = []
    if periods[0].level < Level.EVERYTHING:
        above = Level(periods[0].level + 1)
        starts = {above.floor(period.start) for period in periods}
        parents = [
            Period(model=lease.model, level=above, start=start, first_id=first_id_at(start))
            for start in starts
        ]
    with lease.write(rebuilt_at=clock.now()):
        Period.objects.bulk_create(
            periods, update_conflicts=True, unique_fields=_PLACE, update_fields=_CONTENT
        )
        _mark(parents)
