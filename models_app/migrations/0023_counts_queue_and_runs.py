"""Adds the wait counts, the worker's queue and the runs of long repairs. The next migrations fill them."""

import uuid
from typing import Any

import django.db.models.deletion
from django.db import migrations, models

import models_app.core.clock
import models_app.models.fields


def leave_less_room_for_updates(_: Any, schema_editor: Any) -> None:
    """Only a decision that gets an outcome is updated now, and most get none."""
    if schema_editor.connection.vendor == "postgresql":
        schema_editor.execute("ALTER TABLE models_app_decision SET (fillfactor = 85)")


class Migration(migrations.Migration):
    dependencies = [("models_app", "0022_waits")]

    operations = [
        migrations.CreateModel(
            name="Due",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "at",
                    models.BigIntegerField(
                        help_text="When a timer goes off, in microseconds. 0 for a change."
                    ),
                ),
                (
                    "made_at",
                    models.BigIntegerField(help_text="Only to measure how far the worker is behind."),
                ),
                (
                    "second",
                    models.BigIntegerField(
                        help_text="If decisions changed, the second they were made in.", null=True
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="RepairRun",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("action", models.CharField(help_text="As the feed names it.", max_length=30)),
                (
                    "subject_id",
                    models.BigIntegerField(help_text="Of the retraction, repair or list.", null=True),
                ),
                (
                    "cursor",
                    models.UUIDField(
                        default=uuid.UUID("00000000-0000-0000-0000-000000000000"),
                        help_text="Decisions up to this id are done.",
                    ),
                ),
                ("started_at", models_app.models.fields.InstantField(default=models_app.core.clock.utcnow)),
                (
                    "resume_at",
                    models_app.models.fields.InstantField(
                        default=0, help_text="The worker takes the run over at this time."
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="WaitCount",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("epoch", models.IntegerField()),
                ("due_at", models.BigIntegerField(help_text="In microseconds.")),
                (
                    "shard",
                    models.SmallIntegerField(
                        help_text="Writers use different rows, so that they do not block."
                    ),
                ),
                (
                    "decisions",
                    models.BigIntegerField(help_text="Only the sum over the shards has a meaning."),
                ),
            ],
        ),
        migrations.AddField(
            model_name="algorithmmodel",
            name="silence_check_at",
            field=models_app.models.fields.InstantField(
                blank=True,
                editable=False,
                help_text="When to check next whether only successes are reported. Null once a wait has been chosen.",
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="diagnosis",
            name="errors",
            field=models.JSONField(
                default=dict, help_text="The error of each step that failed when it last ran."
            ),
        ),
        migrations.AddField(
            model_name="diagnosis", name="last_outcome_at", field=models.BigIntegerField(default=0)
        ),
        migrations.AddField(model_name="diagnosis", name="pulls", field=models.BigIntegerField(default=0)),
        migrations.AddField(
            model_name="diagnosis",
            name="rests_until",
            field=models.BigIntegerField(default=0, help_text="No refresh starts before this time."),
        ),
        migrations.AddField(
            model_name="diagnosis",
            name="severity",
            field=models.CharField(help_text="Of the worst finding. Empty if none.", max_length=8, null=True),
        ),
        migrations.AddField(
            model_name="diagnosis",
            name="urgency",
            field=models.SmallIntegerField(
                default=0, help_text="Higher is worse, and 0 is without findings."
            ),
        ),
        migrations.AddField(
            model_name="heartbeat",
            name="overdue_after",
            field=models.FloatField(default=0, help_text="Seconds after `at`."),
        ),
        migrations.AddField(
            model_name="heartbeat",
            name="without_it",
            field=models.TextField(default="", help_text="What goes undone while the sweep is stopped."),
        ),
        migrations.AddField(
            model_name="outcome",
            name="pruned_decision",
            field=models.JSONField(
                help_text="Once its decision is pruned, the facts that the feed gives about that decision.",
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="period",
            name="due_at",
            field=models.BigIntegerField(
                help_text="When the first of its waiting decisions is a pull.", null=True
            ),
        ),
        migrations.AddField(
            model_name="period",
            name="metrics",
            field=models.BinaryField(
                help_text="Sums for each kind of outcome, up to the hour level.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="decision",
            name="due_at",
            field=models_app.models.fields.InstantField(
                help_text="From this time on it is a pull, though unanswered.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="decision",
            name="settled",
            field=models.BooleanField(default=False, help_text="It is a pull whatever the time."),
        ),
        migrations.AlterField(
            model_name="diagnosis",
            name="rebuilt_at",
            field=models.BigIntegerField(default=0, help_text="When a period last changed."),
        ),
        migrations.AlterField(
            model_name="outcome",
            name="worth",
            field=models.FloatField(help_text="Its value to the model when it came.", null=True),
        ),
        migrations.AlterField(
            model_name="period",
            name="stale_since",
            field=models.BigIntegerField(help_text="Set while it needs to be rebuilt.", null=True),
        ),
        migrations.AddIndex(
            model_name="outcome",
            index=models.Index(
                condition=models.Q(("pruned_decision__isnull", False)),
                fields=["model", "id"],
                name="outcome_orphan",
            ),
        ),
        migrations.AddIndex(
            model_name="period",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)), fields=["model", "due_at"], name="period_due"
            ),
        ),
        migrations.AddField(
            model_name="due",
            name="model",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="models_app.algorithmmodel",
            ),
        ),
        migrations.AddField(
            model_name="repairrun",
            name="model",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="repair_runs",
                to="models_app.algorithmmodel",
            ),
        ),
        migrations.AddField(
            model_name="waitcount",
            name="arm",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="models_app.arm",
            ),
        ),
        migrations.AddField(
            model_name="waitcount",
            name="model",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="wait_counts",
                to="models_app.algorithmmodel",
            ),
        ),
        migrations.AddIndex(model_name="due", index=models.Index(fields=["at"], name="due_time")),
        migrations.AddIndex(model_name="due", index=models.Index(fields=["model", "at"], name="due_model")),
        migrations.AddConstraint(
            model_name="waitcount",
            constraint=models.UniqueConstraint(
                fields=("model", "arm", "epoch", "due_at", "shard"), name="wait_count"
            ),
        ),
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RenameField("arm", "pulls", "stored_pulls"),
                migrations.AlterField(
                    "arm",
                    "stored_pulls",
                    models.PositiveBigIntegerField(
                        db_column="pulls",
                        default=0,
                        help_text="Without the overdue decisions that are still in wait counts.",
                    ),
                ),
            ]
        ),
        migrations.RunPython(leave_less_room_for_updates),
    ]
