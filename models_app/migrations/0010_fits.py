"""Periods gain the cells that evidence is fitted to. The worker rebuilds them from the ledger."""

from typing import Any

import django.db.models.deletion
from django.db import migrations, models


def reread_ledgers(apps: Any, schema_editor: Any) -> None:
    diagnoses = apps.get_model("models_app", "Diagnosis").objects.using(schema_editor.connection.alias)
    diagnoses.update(read_through=0)


class Migration(migrations.Migration):
    dependencies = [
        ("models_app", "0009_uploaded_lists"),
    ]

    operations = [
        migrations.CreateModel(
            name="Fit",
            fields=[
                (
                    "model",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="fit",
                        serialize=False,
                        to="models_app.algorithmmodel",
                    ),
                ),
                ("fitted_at", models.BigIntegerField(help_text="Null until a fit has succeeded.", null=True)),
                (
                    "model_updated_at",
                    models.DateTimeField(help_text="The model's, as that fit saw it.", null=True),
                ),
                (
                    "periods_rebuilt_at",
                    models.BigIntegerField(default=0, help_text="The diagnosis's, as that fit saw it."),
                ),
                ("rests_until", models.BigIntegerField(default=0)),
                (
                    "error",
                    models.TextField(default="", help_text="Why the latest fit failed. Empty if it did not."),
                ),
                (
                    "segmented_for",
                    models.BigIntegerField(help_text="The fitted_at that the segments go with.", null=True),
                ),
                ("segmented_at", models.BigIntegerField(default=0)),
                ("segmenting_took", models.BigIntegerField(default=0)),
                ("segments", models.JSONField(default=list)),
                ("attribute_names", models.JSONField(default=list)),
                (
                    "evidence",
                    models.BinaryField(
                        default=b"", help_text="Empty while there is no reward to learn from."
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="diagnosis",
            name="rebuilt_at",
            field=models.BigIntegerField(default=0, help_text="When a period last changed, in microseconds."),
        ),
        migrations.AddField(
            model_name="period",
            name="cells",
            field=models.BinaryField(default=b"", help_text="What the evidence is fitted to."),
        ),
        migrations.AddField(
            model_name="period",
            name="visitors",
            field=models.BinaryField(
                default=b"",
                help_text="The cells by attributes. Empty without any, null with too many.",
                null=True,
            ),
        ),
        migrations.RunPython(reread_ledgers, migrations.RunPython.noop),
    ]
