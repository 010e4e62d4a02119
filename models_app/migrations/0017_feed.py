"""The feed's entries."""

import django.db.models.deletion
from django.db import migrations, models

import models_app.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("models_app", "0016_outcome_worth"),
    ]

    operations = [
        migrations.CreateModel(
            name="FeedEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models_app.models.fields.InstantField(help_text="The time of its first event.")),
                ("kind", models.SmallIntegerField(choices=[(0, "Decision"), (1, "Outcome"), (2, "Repair")])),
                ("ids", models.BinaryField(help_text="Its events' ids in order, 16 bytes each.")),
                (
                    "model",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="feed_entries",
                        to="models_app.algorithmmodel",
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["model", "id"], name="feed_model")],
            },
        ),
    ]
