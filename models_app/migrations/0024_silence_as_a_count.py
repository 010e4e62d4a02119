"""Fills the wait counts, the runs of unfinished repairs and the worker's queue from what they replace."""

import io
from typing import Any
from uuid import UUID

import numpy as np
from django.db import migrations
from django.db.models import Exists, F, OuterRef, Value
from django.db.models.functions import Coalesce

from models_app.core import clock
from models_app.core.sums import add_exactly

NO_WAIT_IMPRESSED, NO_WAIT = 2**62, 2**62 + 1
POSITIVE = ("click", "accept", "convert", "requested_info")
# All overdue decisions share one wait count, with a due time long past.
COUNT_WAITS = f"""INSERT INTO models_app_waitcount (model_id, arm_id, epoch, due_at, shard, decisions)
    SELECT model_id, arm_id, epoch, bucket, 0, COUNT(*) FROM (
        SELECT d.model_id, d.arm_id, d.epoch,
            CASE WHEN due_at <= %s THEN 1 WHEN due_at IS NOT NULL THEN due_at
                WHEN impressed THEN {NO_WAIT_IMPRESSED} ELSE {NO_WAIT} END AS bucket
        FROM models_app_decision d JOIN models_app_arm a ON a.id = d.arm_id AND a.epoch = d.epoch
        WHERE NOT (settled OR paused OR not_presented) AND retractions = 0
    ) unanswered GROUP BY model_id, arm_id, epoch, bucket"""
# The worker rebuilds every period that still has its decisions, which adds its metrics and its due time.
MARK_HOURS = """INSERT INTO models_app_due (model_id, at, made_at, second)
    SELECT model_id, 0, %s, MIN(decided_at) / 1000000 FROM models_app_decision
    GROUP BY model_id, decided_at / 3600000000"""


def settle_waiting_amounts(apps: Any, _: Any) -> None:
    """Wait counts hold no rewards, so a waiting decision that has an amount becomes a pull now."""
    waiting = apps.get_model("models_app", "Decision").objects.filter(due_at__isnull=False).exclude(reward=0)
    counting = waiting.filter(epoch=F("arm__epoch"), paused=False, not_presented=False, retractions=0)
    for arm_id, reward in list(counting.values_list("arm_id", "reward")):
        arm = apps.get_model("models_app", "Arm").objects.get(pk=arm_id)
        arm.stored_pulls += 1
        arm.total_reward, arm.reward_remainder = add_exactly(arm.total_reward, arm.reward_remainder, reward)
        arm.total_squares, arm.squares_remainder = add_exactly(
            arm.total_squares, arm.squares_remainder, reward**2
        )
        arm.peak_reward = max(arm.peak_reward, abs(reward))
        arm.save()
    waiting.update(settled=True, due_at=None)


def round_long_waits(apps: Any, schema_editor: Any) -> None:
    """Each score adds up its model's wait counts, so very many due times are rounded as new ones would be."""
    waits = apps.get_model("models_app", "Wait").objects.filter(due_at__gt=clock.now())
    for model in apps.get_model("models_app", "AlgorithmModel").objects.filter(id__in=waits.values("model")):
        if waits.filter(model=model)[1000:].exists():
            step = max((waits.filter(model=model).latest("due_at").due_at - clock.now()) // 50, 1)
            schema_editor.execute(
                "UPDATE models_app_decision SET due_at = (due_at + %s - 1) / %s * %s "
                "WHERE model_id = %s AND due_at > %s",
                [step, step, step, model.pk, clock.now()],
            )


def count_waits(_: Any, schema_editor: Any) -> None:
    schema_editor.execute(COUNT_WAITS, [clock.now()])


def extend_fits(apps: Any, _: Any) -> None:
    """A fit now says how many pulls it left out. The stored ones say none, until the worker fits again."""
    fits = apps.get_model("models_app", "Fit").objects
    for model_id in list(fits.exclude(evidence=b"").values_list("model_id", flat=True)):
        arrays, file = dict(np.load(io.BytesIO(fits.get(pk=model_id).evidence))), io.BytesIO()
        arrays["evidence.pending"] = np.zeros_like(arrays["evidence.odds"])
        np.savez_compressed(file, **arrays)
        fits.filter(pk=model_id).update(evidence=file.getvalue())


def move_unfinished_repairs(apps: Any, _: Any) -> None:
    def rows(table: str, **which: str) -> Any:
        return apps.get_model("models_app", table).objects.filter(**which)

    runs = rows("RepairRun")
    for action, unfinished, has_cursor in (
        ("retraction", rows("Retraction", state="applying"), True),
        ("undo-retraction", rows("Retraction", state="undoing"), False),
        ("undo-repair", rows("BalanceRepair", state="undoing"), True),
        ("undo-outcome-list", rows("UploadedList", state="undoing"), False),
    ):
        for row in unfinished:
            cursor = (has_cursor and row.cursor) or UUID(int=0)
            runs.create(model_id=row.model_id, action=action, subject_id=row.pk, cursor=cursor)
    for row in rows("SilenceBacklog"):
        cursor = UUID(int=max(row.from_id.int - 1, 0))
        runs.create(model_id=row.model_id, action="count-silence", cursor=cursor, started_at=row.started_at)
    for row in rows("SilenceWatch"):
        rows("AlgorithmModel", pk=row.model_id).update(silence_check_at=row.check_at)


def queue_every_model(apps: Any, schema_editor: Any) -> None:
    now, diagnoses = clock.now(), apps.get_model("models_app", "Diagnosis").objects
    for row in apps.get_model("models_app", "Summary").objects.values(
        "model_id", "severity", "urgency", "pulls", "last_outcome_at"
    ):
        diagnoses.filter(model=row.pop("model_id")).update(**row)
    diagnoses.update(lease=None)
    apps.get_model("models_app", "Heartbeat").objects.update(overdue_after=60)
    gone = ("silence", "fits", "snapshots", "diagnose", "overview", "finish", "retractions", "prune")
    apps.get_model("models_app", "Heartbeat").objects.filter(sweep__in=gone).delete()
    schema_editor.execute(MARK_HOURS, [now])
    schema_editor.execute(
        "INSERT INTO models_app_due (model_id, at, made_at) SELECT id, 0, %s FROM models_app_algorithmmodel",
        [now],
    )
    periods = apps.get_model("models_app", "Period").objects.filter(level=0)
    sealed = apps.get_model("models_app", "Pruning").objects.filter(
        model=OuterRef("model"), sealed_below__gt=OuterRef("first_id")
    )
    periods.exclude(Exists(sealed)).update(stale_since=now)


def fill_in_old_outcomes(apps: Any, _: Any) -> None:
    """Gives the outcomes that 0.1.0 stored a `worth`, and the short spelling of `matched_by`."""
    outcomes = apps.get_model("models_app", "Outcome").objects
    outcomes.filter(matched_by="recommendation").update(matched_by="")
    old = outcomes.filter(worth=None)
    for model in apps.get_model("models_app", "AlgorithmModel").objects.filter(id__in=old.values("model")):
        is_continuous, own = model.config["rewardType"] == "continuous", old.filter(model=model)
        for name in list(own.values_list("name", flat=True).distinct()):
            usual = Value(
                float(model.config["outcomeRewards"].get(name, not is_continuous and name in POSITIVE))
            )
            worth = (
                Coalesce("reward", "conversion_value", usual) if is_continuous else Coalesce("reward", usual)
            )
            own.filter(name=name).update(worth=-worth if is_continuous and name == "refund" else worth)


class Migration(migrations.Migration):
    dependencies = [("models_app", "0023_counts_queue_and_runs")]

    operations = [
        migrations.RunPython(settle_waiting_amounts),
        migrations.RunPython(round_long_waits),
        migrations.RunPython(count_waits),
        migrations.RunPython(extend_fits),
        migrations.RunPython(move_unfinished_repairs),
        migrations.RunPython(queue_every_model),
        migrations.RunPython(fill_in_old_outcomes),
    ]
