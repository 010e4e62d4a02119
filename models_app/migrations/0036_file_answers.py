import django.db.models.deletion
from django.db import migrations, models

import models_app.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("models_app", "0035_uneven_imports"),
    ]

    operations = [
        migrations.AddField(
            model_name="assignedlist",
            name="ended_at",
            field=models_app.models.fields.InstantField(
                help_text="The time just after its last, if that is known.", null=True
            ),
        ),
        migrations.AddField(
            model_name="assignedlist",
            name="name",
            field=models.TextField(
                db_default="", default="", help_text="The wave's name, or else the file's."
            ),
        ),
        migrations.AddField(
            model_name="uploadedlist",
            name="file_name",
            field=models.TextField(db_default="", default=""),
        ),
        migrations.CreateModel(
            name="FileAnswers",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "headings",
                    models.CharField(help_text="A hash of the operation and of the headings.", max_length=64),
                ),
                (
                    "outcome",
                    models.TextField(help_text="The outcome that the file was said to report, if any."),
                ),
                ("answers", models.JSONField()),
                ("used_at", models.DateTimeField()),
                (
                    "model",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="file_answers",
                        to="models_app.algorithmmodel",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("model", "headings", "outcome"), name="file_answers")
                ],
            },
        ),
    ]
