"""Sweeps visit only the models that changed. Each sweep's first run queues them all, so nothing is filled here."""

from collections import defaultdict
from typing import Any

import django.db.models.deletion
from django.db import migrations, models


def split_announced_findings(apps: Any, schema_editor: Any) -> None:
    """One row held every model's, under keys that begin with the model's number."""
    rows = apps.get_model("models_app", "AnnouncedFindings").objects.using(schema_editor.connection.alias)
    known = apps.get_model("models_app", "AlgorithmModel").objects.using(schema_editor.connection.alias)
    by_model: dict[str, dict[str, Any]] = defaultdict(dict)
    for row in rows.filter(scope="models"):
        for key, finding in row.findings.items():
            by_model[key.partition("/")[0]][key] = finding
        row.delete()
    for scope, findings in by_model.items():
        rows.create(scope=scope, model=known.filter(pk=scope).first(), version=1, findings=findings)


class Migration(migrations.Migration):
    dependencies = [
        ("models_app", "0018_packed_arms"),
    ]

    operations = [
        migrations.CreateModel(
            name="Bookmark",
            fields=[
                ("sweep", models.CharField(max_length=50, primary_key=True, serialize=False)),
                (
                    "places",
                    models.JSONField(default=dict, help_text="A catalog.changes.Place for each table."),
                ),
                ("saved_at", models.BigIntegerField(default=0)),
                ("round_at", models.BigIntegerField(default=0, help_text="When it last queued every model.")),
            ],
        ),
        migrations.CreateModel(
            name="Change",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "lane",
                    models.SmallIntegerField(
                        choices=[(0, "Live"), (1, "Timed"), (2, "Edited"), (3, "Background")]
                    ),
                ),
                ("sweep", models.CharField(help_text="The sweep that did it, if one did.", max_length=50)),
            ],
        ),
        migrations.CreateModel(
            name="Summary",
            fields=[
                (
                    "model",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="summary",
                        serialize=False,
                        to="models_app.algorithmmodel",
                    ),
                ),
                (
                    "severity",
                    models.CharField(help_text="Of its worst finding. Empty if it has none.", max_length=8),
                ),
                (
                    "urgency",
                    models.SmallIntegerField(help_text="Higher is worse, and 0 is without findings."),
                ),
                ("pulls", models.BigIntegerField()),
                ("last_outcome_at", models.BigIntegerField(help_text="0 if it has had none.")),
                ("made_at", models.BigIntegerField()),
                ("model_updated_at", models.DateTimeField(help_text="The model's, when this was made.")),
            ],
        ),
        migrations.CreateModel(
            name="Visit",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("sweep", models.CharField(max_length=50)),
                (
                    "lane",
                    models.SmallIntegerField(
                        choices=[(0, "Live"), (1, "Timed"), (2, "Edited"), (3, "Background")]
                    ),
                ),
                (
                    "due_at",
                    models.BigIntegerField(
                        help_text="In microseconds. 0 is at once, whatever the clock says."
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="announcedfindings",
            name="model",
            field=models.ForeignKey(
                db_constraint=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="models_app.algorithmmodel",
            ),
        ),
        migrations.AddIndex(
            model_name="diagnosis",
            index=models.Index(
                condition=models.Q(("lease__isnull", False)), fields=["leased_until"], name="diagnosis_leased"
            ),
        ),
        migrations.AddIndex(
            model_name="diagnosis",
            index=models.Index(fields=["diagnosed_at"], name="diagnosis_time"),
        ),
        migrations.AddIndex(
            model_name="snapshot",
            index=models.Index(fields=["slot"], name="snapshot_period"),
        ),
        migrations.AddField(
            model_name="change",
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
            model_name="visit",
            name="model",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="models_app.algorithmmodel",
            ),
        ),
        migrations.AddIndex(
            model_name="change",
            index=models.Index(fields=["model", "id"], name="change_model"),
        ),
        migrations.AddIndex(
            model_name="visit",
            index=models.Index(fields=["sweep", "due_at"], name="visit_due"),
        ),
        migrations.AddIndex(
            model_name="visit",
            index=models.Index(fields=["sweep", "model"], name="visit_model"),
        ),
        migrations.RunPython(split_announced_findings, migrations.RunPython.noop),
    ]
