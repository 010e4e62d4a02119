"""What restoring a snapshot gives each arm. The restore and its preview both ask here.

A snapshot holds what had been set aside when it was taken. A heavy visitor is found only after their
decisions, so the ledger is asked again for those that the snapshot still took for trusted.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from django.db.models import Exists, OuterRef, Q, QuerySet

from models_app.catalog.due import note_change
from models_app.core import clock
from models_app.core.balances import Balance, Corrections
from models_app.learning.lease import Lease, LeaseLost
from models_app.learning.period_queries import first_id_at
from models_app.learning.periods import mark_stale_periods, rebuild_periods
from models_app.learning.standings import read_standing
from models_app.ledger.pruned_totals import Sums
from models_app.models import AlgorithmModel, Outcome, RetractedDecision, Retraction, Snapshot
from models_app.models.counting import not_excluded
from models_app.models.ledger import STILL_SET_ASIDE
from models_app.models.snapshots import saved_counts

_SECONDS_TO_SCREEN = 10


class RestoredArm(NamedTuple):
    balance: Balance
    prior: dict[str, float] | None
    corrections: Corrections  # those that `balance` has had


def restored_arms(model: AlgorithmModel, snapshot: Snapshot) -> dict[str, RestoredArm]:
    """By offer. It may read many decisions, so call it without the model's lock."""
    _screen_new_decisions(model)
    # An undone retraction no longer says what it covered, so the ledger cannot tell what was counted then.
    ledger_tells = not _retractions_in(model, snapshot).exclude(undone_at=None).exists()
    rewards = defaultdict(list)
    for offer, reward in _set_aside_in(model, snapshot) if ledger_tells else ():
        rewards[offer].append(reward)
    arms = {}
    for offer, saved in snapshot.arms.items():
        corrections, found = Corrections.from_json(saved), Sums.of(rewards[offer])
        some_were_pruned = model.pruned_before and found.pulls < corrections.set_aside_pulls
        if ledger_tells and not some_were_pruned:
            corrections = Corrections(corrections.waiting, found.pulls, found.reward, found.squares)
        balance = corrections.applied_to(saved_counts(saved), model.continuous)
        arms[offer] = RestoredArm(balance, saved["prior"], corrections)
    return arms


def _screen_new_decisions(model: AlgorithmModel) -> None:
    """Rebuilds the periods that the worker has not got to, which marks any heavy visitor in them."""
    with suppress(LeaseLost), Lease.held(model, patience=5) as lease:
        deadline = time.monotonic() + _SECONDS_TO_SCREEN
        mark_stale_periods(lease, deadline)
        rebuild_periods(lease, read_standing(model.pk), deadline)
        note_change(model.pk)  # the worker has the rest of the refresh to do


def _set_aside_in(model: AlgorithmModel, snapshot: Snapshot) -> Iterator[tuple[str, float]]:
    """For each set-aside decision that the snapshot counted, its offer and what it had earned by then."""
    outcomes = Outcome.objects.filter(decision=OuterRef("pk"), received_at__lte=snapshot.taken_at)
    has_wait = model.settings.reward_wait_seconds is not None
    covered = RetractedDecision.objects.filter(retraction__model=model)
    counted = model.decisions.filter(
        not_excluded("retracted"),
        Q(settled=True) | Q(due_at__isnull=False),
        Q() if has_wait else Exists(outcomes),
        ~Exists(covered.filter(decision=OuterRef("pk"), retraction__in=_retractions_in(model, snapshot))),
        id__lt=first_id_at(clock.to_micros(snapshot.taken_at)),
    ).annotate(was_paid=Exists(outcomes.exclude(worth=0)))
    retracted_since = Q(id__in=covered.values("decision_id"), set_aside__isnull=False, retractions__gt=0)
    resets = _resets_in(model, snapshot)
    for which in (STILL_SET_ASIDE, retracted_since):  # apart, so that each has an index
        rows = counted.filter(which).values_list("id", "arm_id", "arm__offer_id", "reward", "was_paid")
        for id_, arm_id, offer, reward, was_paid in rows.iterator():
            if clock.instant_of(id_.hex) >= resets[arm_id]:
                yield offer, reward if was_paid else 0.0


def _not_undone_by(snapshot: Snapshot) -> Q:
    return Q(undone_at=None) | Q(undone_at__gte=snapshot.taken_at)


def _retractions_in(model: AlgorithmModel, snapshot: Snapshot) -> QuerySet[Retraction]:
    """The retractions that the snapshot's counts reflect. One is dated just before its own snapshot."""
    earlier = model.retractions.filter(created_at__lte=snapshot.taken_at)
    own = earlier.order_by("-id").values("id")[: int(snapshot.reason == "retraction")]
    return earlier.filter(_not_undone_by(snapshot)).exclude(id__in=own)


def _resets_in(model: AlgorithmModel, snapshot: Snapshot) -> dict[int, int]:
    """By arm id, the time of its last reset before the snapshot, or 0."""
    resets: dict[int, int] = defaultdict(int)
    repairs = model.repairs.filter(_not_undone_by(snapshot), entry__snapshot__lt=snapshot.pk)
    for arms in repairs.order_by("id").values_list("arms", flat=True):
        resets |= {int(arm_id): starts["after"]["reset_at"] or 0 for arm_id, starts in arms.items()}
    # A reset that version 0.1.0 made has no repair.
    for arm_id, reset_at in model.arms.filter(reset_at__lt=snapshot.taken_at).values_list("id", "reset_at"):
        resets[arm_id] = max(resets[arm_id], clock.to_micros(reset_at) if reset_at else 0)
    return resets
