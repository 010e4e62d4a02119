"""Adds to each stored snapshot the decisions that were waiting when it was taken, as far as the ledger tells.

Without them, restoring it would bring back the latest successes and none of the misses beside them.
"""

import json
import re
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

import numpy as np
from django.db import migrations
from django.db.models import Min, OuterRef, Q, Subquery

from models_app.core import clock
from models_app.core.packing import pack, unpack

NEUTRAL = ("impression", "deferred", "expired")
NEVER = 2**62
WAIT = np.dtype([(name, np.int64) for name in ("arm", "decided", "start", "end")])


def micros(moment: datetime | None) -> int:
    return NEVER if moment is None else clock.to_micros(moment)


def setting_over_time(model: Any, name: str) -> Callable[[int], Any]:
    """Gives a setting's value at any time, from the changes in the audit trail."""
    changes = []
    for entry in model.audit_entries.filter(action__in=("update", "count-silence")).order_by("id"):
        if found := re.search(rf"(?:^C|; c)hanged {name} from (\S+) to ", entry.summary):
            changes.append((micros(entry.at), json.loads(found[1])))
        elif entry.action == "count-silence" and name == "rewardWaitSeconds":
            changes.append((micros(entry.at), None))
    return lambda at: next((old for changed_at, old in changes if at < changed_at), model.config[name])


def waits(apps: Any, model: Any) -> Iterator[tuple[int, int, int, int]]:
    """For each decision that ever waited: its arm, its time, and when its wait started and ended."""

    def first_outcome(condition: Q) -> Subquery:
        rows = apps.get_model("models_app", "Outcome").objects.filter(condition, decision=OuterRef("pk"))
        return Subquery(rows.values("decision").annotate(at=Min("received_at")).values("at"))

    ends_the_wait = ~Q(name__in=set(NEUTRAL) - set(model.config["outcomeRewards"]), reward=None)
    covered = apps.get_model("models_app", "RetractedDecision").objects.filter(retraction__model=model)
    retracted = dict(covered.values_list("decision_id").annotate(Min("retraction__created_at")))
    rows = model.decisions.filter(paused=False).values_list("id", "arm_id", "propensity")
    rows = rows.annotate(shown=first_outcome(Q(name="impression")), answered=first_outcome(ends_the_wait))
    wait_at = setting_over_time(model, "rewardWaitSeconds")
    needs_impression_at = setting_over_time(model, "requireImpression")
    for id_, arm_id, propensity, shown_at, answered_at in rows.iterator():
        decided = clock.instant_of(id_.hex)
        start = micros(shown_at) if propensity is None or needs_impression_at(decided) else decided
        if start < NEVER and (wait := wait_at(start)):
            ends = start + round(wait * clock.SECOND), micros(answered_at), micros(retracted.get(id_))
            yield arm_id, decided, start, min(ends)


def resets(model: Any, offers: dict[int, str]) -> Iterator[tuple[int, int, list[int]]]:
    """For each reset or restore: when it was made, when it was undone, and its arms."""
    undone = dict(model.repairs.exclude(undone_at=None).values_list("entry_id", "undone_at"))
    arm_ids = {offer: id_ for id_, offer in offers.items()}
    for entry in model.audit_entries.filter(action__in=("reset-offer", "reset-learning", "restore")):
        arms = list(offers)
        if entry.action == "reset-offer":
            offer = re.sub(r"^Reset |(, with the prior \S+, \S+)?\.$", "", entry.summary)
            arms = [arm_ids[offer]] if offer in arm_ids else []
        yield micros(entry.at), micros(undone.get(entry.pk)), arms


def store(apps: Any, snapshot: Any, waiting: dict[int, int], offers: dict[int, str]) -> None:
    if isinstance(snapshot.stored, dict):
        for arm_id, count in waiting.items():
            if offers[arm_id] in snapshot.stored:
                snapshot.stored[offers[arm_id]]["waiting"] = count
    else:  # the ids of parts: counts and priors in turn
        parts = apps.get_model("models_app", "SnapshotPart").objects
        for at in range(0, len(snapshot.stored), 2):
            counts = unpack(parts.get(pk=snapshot.stored[at]).packed).reshape(4, -1)
            if any(row := [waiting.get(arm_id, 0) for arm_id in counts[0].cumsum().tolist()]):
                packed = pack(np.vstack([counts, row]))
                snapshot.stored[at] = parts.create(model_id=snapshot.model_id, packed=packed).pk
    snapshot.save(update_fields=["stored"])


def add_waiting(apps: Any, _: Any) -> None:
    for model in apps.get_model("models_app", "AlgorithmModel").objects.all():
        taken = list(model.snapshots.values_list("id", "taken_at", "reason"))
        spans = np.fromiter(waits(apps, model) if taken else (), WAIT)
        if not len(spans):
            continue
        spans = spans[np.argsort(spans["start"])]
        starts, longest = spans["start"].copy(), (spans["end"] - spans["start"]).max()
        offers = dict(model.arms.values_list("id", "offer_id"))
        all_resets = list(resets(model, offers))
        retractions = list(map(micros, model.retractions.values_list("created_at", flat=True)))
        for snapshot_id, taken_at, reason in taken:
            at = micros(taken_at)
            if reason == "retraction":  # it has the counts from before, but is dated just after
                at = max((each - 1 for each in retractions if each <= at), default=at)
            recent = spans[slice(*starts.searchsorted([at - longest, at]))]
            recent = recent[recent["end"] > at]
            for reset_at, until, arms in all_resets:
                if reset_at <= at < until and len(recent):
                    recent = recent[(recent["decided"] > reset_at) | ~np.isin(recent["arm"], arms)]
            if len(recent):
                arm_ids, counts = np.unique(recent["arm"], return_counts=True)
                waiting = dict(zip(arm_ids.tolist(), counts.tolist(), strict=True))
                store(apps, model.snapshots.get(pk=snapshot_id), waiting, offers)


class Migration(migrations.Migration):
    dependencies = [("models_app", "0030_undelivered_alerts")]

    operations = [migrations.RunPython(add_waiting)]
