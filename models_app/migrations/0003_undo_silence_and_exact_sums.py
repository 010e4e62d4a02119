"""Tables for undoing repairs and for starting to count silence, and the remainders of an arm's totals."""

import django.db.models.deletion
from django.db import migrations, models

import models_app.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("models_app", "0002_named_handlers_and_versioned_periods"),
    ]

    operations = [
        migrations.CreateModel(
            name="BalanceRepair",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[("applied", "Applied"), ("undoing", "Undoing"), ("undone", "Undone")],
                        default="applied",
                        max_length=8,
                    ),
                ),
                (
                    "arms",
                    models.JSONField(
                        help_text="By id, each changed arm's start before and after. Before is null if new."
                    ),
                ),
                ("excess_pulls", models.BigIntegerField(help_text="What it added to the model's.")),
                (
                    "imports",
                    models.JSONField(help_text="The model's imports before it, and the one that it made."),
                ),
                (
                    "obstacle",
                    models.TextField(blank=True, help_text="Why it can never be undone, if it cannot."),
                ),
                (
                    "cursor",
                    models.UUIDField(help_text="The last decision that its undo has looked at.", null=True),
                ),
                (
                    "returned",
                    models.JSONField(
                        default=dict, help_text="The pulls and reward that its undo gave each offer."
                    ),
                ),
                ("undone_at", models.DateTimeField(null=True)),
                ("touched_at", models.DateTimeField(auto_now=True)),
            ],
        ),
        migrations.CreateModel(
            name="SilenceBacklog",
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
                ("started_at", models_app.models.fields.InstantField()),
                ("from_id", models.UUIDField(help_text="Decisions with lower ids need nothing more.")),
            ],
        ),
        migrations.CreateModel(
            name="SilenceWatch",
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
                    "check_at",
                    models_app.models.fields.InstantField(
                        default=0, help_text="A long ledger is looked at less often."
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="arm",
            name="reward_remainder",
            field=models.FloatField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="arm",
            name="squares_remainder",
            field=models.FloatField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="retraction",
            name="awaiting",
            field=models.PositiveBigIntegerField(default=0, help_text="Those that were yet to become pulls."),
        ),
        migrations.AddField(
            model_name="retraction",
            name="recommendation_ids",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="retraction",
            name="returned",
            field=models.PositiveBigIntegerField(
                help_text="The pulls that its undo brought back.", null=True
            ),
        ),
        migrations.AddIndex(
            model_name="refusedoutcome",
            index=models.Index(fields=["model", "status", "id"], name="refusal_status"),
        ),
        migrations.AddField(
            model_name="balancerepair",
            name="entry",
            field=models.OneToOneField(
                on_delete=django.db.models.deletion.CASCADE, related_name="repair", to="models_app.auditentry"
            ),
        ),
        migrations.AddField(
            model_name="balancerepair",
            name="model",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="repairs",
                to="models_app.algorithmmodel",
            ),
        ),
    ]
