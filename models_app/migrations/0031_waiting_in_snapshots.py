"""Adds to each stored snapshot the decisions that were waiting when it was taken.

Without them, restoring it would bring back the latest successes and none of the misses beside them. It goes
by the model's present settings and each arm's latest reset, and leaves out retracted decisions.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from django.db import migrations
from django.db.models import Min, Q

from models_app.core.packing import pack, unpack  # a stored format, which never changes

NEUTRAL = {"impression", "deferred", "expired"}
COUNT_ROWS = 4  # in a large model's packed counts, before the row that this adds


def waits(model: Any) -> Iterator[tuple[int, datetime, datetime]]:
    """For each decision that waited: its arm, and when its wait started and ended."""
    wait = timedelta(seconds=model.config["rewardWaitSeconds"])
    decisions = model.decisions.filter(paused=False, retractions=0)
    if model.config["requireImpression"]:
        decisions = decisions.filter(Q(impressed=True) | Q(settled=True))
    is_neutral = Q(outcomes__name__in=NEUTRAL - set(model.config["outcomeRewards"]), outcomes__reward=None)
    rows = decisions.values_list("id", "arm_id", "arm__reset_at")
    rows = rows.annotate(answered_at=Min("outcomes__received_at", filter=~is_neutral))
    for id_, arm_id, reset_at, answered_at in rows.iterator():
        start = datetime.fromtimestamp((id_.int >> 80) / 1000, UTC)  # an id begins with its millisecond
        yield arm_id, start, min(end for end in (start + wait, answered_at, reset_at) if end and end >= start)


def store(parts: Any, snapshot: Any, waiting: Counter[int], offers: dict[int, str]) -> None:
    if isinstance(snapshot.stored, dict):
        for arm_id, count in waiting.items():
            if offers[arm_id] in snapshot.stored:
                snapshot.stored[offers[arm_id]]["waiting"] = count
    else:  # the ids of parts: counts and priors in turn
        for at in range(0, len(snapshot.stored), 2):
            counts = unpack(parts.get(pk=snapshot.stored[at]).packed).reshape(COUNT_ROWS, -1)
            if any(row := [waiting[arm_id] for arm_id in counts[0].cumsum().tolist()]):
                packed = pack(np.vstack([counts, row]))
                snapshot.stored[at] = parts.create(model_id=snapshot.model_id, packed=packed).pk
    snapshot.save(update_fields=["stored"])


def add_waiting(apps: Any, _: Any) -> None:
    parts = apps.get_model("models_app", "SnapshotPart").objects
    for model in apps.get_model("models_app", "AlgorithmModel").objects.all():
        taken = dict(model.snapshots.order_by("taken_at").values_list("id", "taken_at"))
        if not (taken and model.config["rewardWaitSeconds"]):
            continue
        # By arm, how many more decisions were waiting at each snapshot than at the one before it.
        times, changes = list(taken.values()), [Counter[int]() for _ in range(len(taken) + 1)]
        for arm_id, start, end in waits(model):
            changes[bisect_left(times, start)][arm_id] += 1
            changes[bisect_left(times, end)][arm_id] -= 1
        offers, waiting = dict(model.arms.values_list("id", "offer_id")), Counter[int]()
        for snapshot_id, change in zip(taken, changes, strict=False):
            waiting += change
            if waiting:
                store(parts, model.snapshots.get(pk=snapshot_id), waiting, offers)


def remove_waiting(apps: Any, _: Any) -> None:
    """Cuts packed counts back to their first rows. In a snapshot's JSON, a further key does no harm."""
    parts = apps.get_model("models_app", "SnapshotPart").objects
    stored = apps.get_model("models_app", "Snapshot").objects.values_list("stored", flat=True)
    packed = (ids for ids in stored.iterator() if isinstance(ids, list))
    for counts, priors in {pair for ids in packed for pair in zip(ids[::2], ids[1::2], strict=True)}:
        arms = len(unpack(parts.get(pk=priors).packed)) // 2
        parts.filter(pk=counts).update(packed=pack(unpack(parts.get(pk=counts).packed)[: COUNT_ROWS * arms]))


class Migration(migrations.Migration):
    dependencies = [("models_app", "0030_undelivered_alerts")]

    operations = [migrations.RunPython(add_waiting, remove_waiting)]
