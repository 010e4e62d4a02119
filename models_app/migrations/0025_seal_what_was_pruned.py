"""Brings a ledger that was pruned to the middle of a period to a state in which only whole periods are gone.

0.2.0 kept "remnants" of pruned decisions until their period was over. They are summed here into periods of
their own, which are sealed. It also kept the row of a pruned decision for as long as it had outcomes. Those
outcomes get a copy of what the feed needs, and the row goes.
"""

import json
import zlib
from bisect import bisect_right
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
from django.db import migrations

from models_app.core import clock
from models_app.core.evidence.attributes import customer_bit
from models_app.core.inference.periods.decisions import arm_keys, epochs_of
from models_app.core.inference.periods.pairs import contender_count
from models_app.core.inference.periods.summary import pairs_from_bytes
from models_app.core.period_sums import DecisionColumns, PeriodContext, sum_period
from models_app.core.settings import Settings
from models_app.models.packed_sets import set_members

HOUR, EVERYTHING, PRUNED_EPOCH = 3600 * clock.SECOND, 8, -1
LARGEST_PERIOD = 4000
#: The values of a remnant's row, in order.
FIELDS = (
    "paid_at", "set_id", "customer", "attributes", "above", "time", "due_at", "included", "arm_id", "epoch",
    "propensity", "epsilon", "reward", "retractions", "paused", "impressed", "answered", "settled", "rank",
    "holdout", "id",
)  # fmt: skip
Row = dict[str, Any]


def seal_remnants(apps: Any, _: Any) -> None:
    for pruning in apps.get_model("models_app", "Pruning").objects.select_related("model"):
        model, first = pruning.model, pruning.sealed_below.hex
        stored = model.remnants.filter(last_id__gte=pruning.sealed_below).values_list("rows", flat=True)
        rows = [
            dict(zip(FIELDS, row, strict=True))
            for data in stored
            for row in json.loads(zlib.decompress(data))
        ]
        if not (rows := sorted((row for row in rows if row["id"] >= first), key=itemgetter("id"))):
            continue
        for row in rows:
            if moved := pruning.moved_keys.get(str(arm_keys(row["arm_id"], row["epoch"]))):
                row["epoch"] = int(epochs_of(np.array(moved)))
        for first_id, part in _by_period(model, first, rows):
            sums = _sums(model, [row for row in part if not row["paused"]])
            # Stale, so that the worker adds up the longer periods above it again.
            content = {
                "start": clock.instant_of(first_id),
                "decisions": len(part),
                "stale_since": clock.now(),
            }
            model.periods.filter(level=0, first_id=first_id).delete()
            model.periods.create(level=0, first_id=first_id, **content, **sums)
        edge = rows[-1]["time"] + 1
        pruning.sealed_below = clock.lowest_id(edge)
        pruning.save()
        # This opens a period for the stored decisions that shared the last one.
        due = apps.get_model("models_app", "Due").objects
        due.create(model=model, at=0, made_at=clock.now(), second=edge // clock.SECOND)


def _by_period(model: Any, first: str, rows: list[Row]) -> Iterator[tuple[str, list[Row]]]:
    stored = model.periods.filter(level=0, first_id__gte=first).values_list("first_id", flat=True)
    hours = {clock.lowest_id(row["time"] // HOUR * HOUR) for row in rows}
    starts = sorted({first, *(id_.hex for id_ in stored), *(hour for hour in hours if hour > first)})
    for start, group in groupby(rows, lambda row: starts[bisect_right(starts, row["id"]) - 1]):
        part = list(group)
        for at in range(0, len(part), LARGEST_PERIOD):
            yield part[at]["id"] if at else start, part[at : at + LARGEST_PERIOD]


def _sums(model: Any, rows: list[Row]) -> dict[str, Any]:
    if not rows:
        return {}
    for row in rows:
        anonymous = customer_bit(None, float(row["time"])), None
        row["customer_bit"], row["customer_bucket"] = row["customer"] or anonymous
    columns = DecisionColumns._make([row.get(name) for row in rows] for name in DecisionColumns._fields)
    sets = model.eligible_sets.filter(id__in=set(columns.set_id))
    members = ((each.id, set_members(model.pk, each.listed, each.packed)) for each in sets)
    sums = sum_period(columns, members, (), _context(model, columns.time[-1]))._asdict()
    del sums["metrics"], sums["objective"]  # the outcomes are gone
    return sums


def _context(model: Any, time: int) -> PeriodContext:
    arms, config = list(model.arms.order_by("id")), Settings.from_json(model.config)
    keys = arm_keys([arm.pk for arm in arms], [arm.epoch for arm in arms])
    whole = model.periods.filter(level=EVERYTHING, opened__isnull=False).first()
    has_too_many = whole and contender_count(len(keys)) < len(keys)
    reward, pulls = sum(arm.total_reward for arm in arms), sum(arm.stored_pulls for arm in arms)
    resets = [clock.to_micros(arm.reset_at) for arm in arms if arm.reset_at]
    return PeriodContext(
        config=config,
        keys=keys,
        contenders=pairs_from_bytes(whole.pairs).contenders if has_too_many else keys,
        typical_reward=(reward + (0 if config.continuous else 0.5)) / (pulls + 1),
        last_reset=max((at for at in resets if at <= time), default=0),
        control_changed_at=clock.to_micros(model.control_changed_at) if model.control_changed_at else 0,
        now=clock.now(),
    )


def orphan_outcomes(apps: Any, _: Any) -> None:
    outcomes, decisions = (apps.get_model("models_app", name).objects for name in ("Outcome", "Decision"))
    for decision in decisions.filter(epoch=PRUNED_EPOCH).select_related("arm").iterator():
        reasons = {
            "finished": decision.paused and decision.finished,
            "paused": decision.paused,
            "not_presented": decision.not_presented,
            "retracted": decision.retractions,
        }
        state = {"reward": decision.reward, "settled": decision.settled, "dueAt": None}
        state |= {"excluded": next(filter(reasons.get, reasons), None), "reset": None, "epoch": None}
        about = {"decidedAt": clock.iso(decision.decided_at), "customerId": decision.customer_id}
        about |= {"offerId": decision.arm.offer_id, "state": state}
        for id_ in list(outcomes.filter(decision=decision).values_list("id", flat=True)):
            outcomes.filter(pk=id_).update(key=id_.hex, pruned_decision=about)
    decisions.filter(epoch=PRUNED_EPOCH).delete()


class Migration(migrations.Migration):
    dependencies = [("models_app", "0024_silence_as_a_count")]

    operations = [migrations.RunPython(seal_remnants), migrations.RunPython(orphan_outcomes)]
