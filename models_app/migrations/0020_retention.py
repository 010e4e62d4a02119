"""Retention's tables. No model has one yet, so nothing is deleted."""

import uuid

import django.db.models.deletion
from django.db import migrations, models

import models_app.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("models_app", "0019_visits"),
    ]

    operations = [
        migrations.CreateModel(
            name="FingerprintPage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "lowest",
                    models.BigIntegerField(help_text="It holds the subjects from here to the next page's."),
                ),
                ("entries", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="PrunedTotal",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("epoch", models.IntegerField()),
                ("pulls", models.BigIntegerField(default=0)),
                ("reward", models.FloatField(default=0)),
                ("squares", models.FloatField(default=0)),
                (
                    "volume",
                    models.FloatField(
                        default=0, help_text="The sum of the rewards' sizes. It bounds rounding."
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Pruning",
            fields=[
                (
                    "model",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="models_app.algorithmmodel",
                    ),
                ),
                (
                    "feed_through",
                    models.BigIntegerField(default=0, help_text="The highest feed entry that was deleted."),
                ),
                (
                    "cursor",
                    models.BigIntegerField(
                        default=0, help_text="Where the search for old decisions goes on."
                    ),
                ),
                (
                    "outcomes_cursor",
                    models.BigIntegerField(default=0, help_text="The same, for old outcomes."),
                ),
                ("decisions", models.BigIntegerField(default=0, help_text="How many were pruned.")),
                ("outcomes", models.BigIntegerField(default=0, help_text="How many were deleted.")),
                (
                    "sealed_below",
                    models.UUIDField(
                        default=uuid.UUID("00000000-0000-0000-0000-000000000000"),
                        help_text="Periods before this id are final.",
                    ),
                ),
                (
                    "thinned_before",
                    models.JSONField(default=list, help_text="For each of the finest levels, what is gone."),
                ),
                (
                    "moved_keys",
                    models.JSONField(
                        default=dict, help_text="The arm keys that undoing a reset has replaced."
                    ),
                ),
                (
                    "sets_read_through",
                    models.BigIntegerField(
                        default=0, help_text="Earlier decisions are in their eligible sets' used_at."
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Remnant",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("first_id", models.UUIDField()),
                ("last_id", models.UUIDField()),
                (
                    "opened",
                    models_app.models.fields.InstantField(help_text="The time of its first decision."),
                ),
                ("rows", models.BinaryField()),
            ],
        ),
        migrations.AddField(
            model_name="algorithmmodel",
            name="pruned_before",
            field=models_app.models.fields.InstantField(
                blank=True,
                editable=False,
                help_text="All that retention has pruned is older than this.",
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="eligibleset",
            name="used_at",
            field=models.BigIntegerField(help_text="Pruning has seen no later decision name it.", null=True),
        ),
        migrations.AddField(
            model_name="period",
            name="decisions",
            field=models.BigIntegerField(db_default=0, default=0, help_text="With those that do not count."),
        ),
        migrations.AddField(
            model_name="retraction",
            name="pruned",
            field=models.PositiveBigIntegerField(
                db_default=0,
                default=0,
                help_text="Its decisions that were pruned since, which no undo brings back.",
            ),
        ),
        migrations.AddField(
            model_name="retraction",
            name="pruned_before",
            field=models.DateTimeField(help_text="It asked for older decisions, which were gone.", null=True),
        ),
        migrations.AddField(
            model_name="uploadedlist",
            name="pruned",
            field=models.PositiveBigIntegerField(
                db_default=0, default=0, help_text="Its outcomes that were pruned, which no undo takes out."
            ),
        ),
        migrations.AddIndex(
            model_name="eligibleset",
            index=models.Index(fields=["model", "used_at"], name="eligible_set_use"),
        ),
        migrations.AddIndex(
            model_name="scorekey",
            index=models.Index(fields=["model", "decision"], name="score_key_decision"),
        ),
        migrations.AddField(
            model_name="fingerprintpage",
            name="model",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="models_app.algorithmmodel",
            ),
        ),
        migrations.AddField(
            model_name="prunedtotal",
            name="arm",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="pruned_totals",
                to="models_app.arm",
            ),
        ),
        migrations.AddField(
            model_name="remnant",
            name="model",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="remnants",
                to="models_app.algorithmmodel",
            ),
        ),
        migrations.AddConstraint(
            model_name="fingerprintpage",
            constraint=models.UniqueConstraint(fields=("model", "lowest"), name="fingerprint_page"),
        ),
        migrations.AddConstraint(
            model_name="prunedtotal",
            constraint=models.UniqueConstraint(fields=("arm", "epoch"), name="pruned_total"),
        ),
        migrations.AddIndex(
            model_name="remnant",
            index=models.Index(fields=["model", "last_id"], name="remnant_place"),
        ),
    ]
