import django.db.models.deletion
from django.db import migrations, models

import models_app.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("models_app", "0005_index_active_arms"),
    ]

    operations = [
        migrations.CreateModel(
            name="AssignedList",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.CharField(help_text="The same when the list is run again.", max_length=64)),
                ("at", models_app.models.fields.InstantField(help_text="Just before its first decision.")),
                ("rows", models.BigIntegerField()),
                (
                    "model",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="assigned_lists",
                        to="models_app.algorithmmodel",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("model", "digest"), name="assigned_list")],
            },
        ),
    ]
