"""Jobs name their handler instead of holding its import path, and period blobs start with their version."""

from typing import Any

from django.db import migrations, models

HANDLERS = {
    "models_app.services.file_jobs.run_job": "files",
    "models_app.services.lab.run_comparison": "comparison",
    "models_app.services.lab.run_advice": "advice",
}


def convert(apps: Any, schema_editor: Any) -> None:
    alias = schema_editor.connection.alias
    for path, name in HANDLERS.items():
        apps.get_model("models_app", "Job").objects.using(alias).filter(handler=path).update(handler=name)
    periods, last = apps.get_model("models_app", "Period").objects.using(alias), 0
    while batch := list(periods.filter(opened__isnull=False, pk__gt=last).order_by("pk")[:200]):
        for period in batch:
            period.summary, period.pairs = b"\x01" + period.summary, b"\x01" + period.pairs
        periods.bulk_update(batch, ["summary", "pairs"])
        last = batch[-1].pk


class Migration(migrations.Migration):
    dependencies = [("models_app", "0001_initial")]

    operations = [
        migrations.RunPython(convert),
        # Only names in Python change here.
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RenameModel("Bounce", "RefusedOutcome"),
                migrations.AlterModelTable("RefusedOutcome", "models_app_bounce"),
                migrations.RenameModel("Announced", "AnnouncedFindings"),
                migrations.AlterModelTable("AnnouncedFindings", "models_app_announced"),
                migrations.AlterField(
                    "RefusedOutcome",
                    "model",
                    models.ForeignKey(
                        "models_app.AlgorithmModel",
                        models.CASCADE,
                        related_name="refusals",
                        db_constraint=False,
                    ),
                ),
                migrations.AlterField(
                    "Job",
                    "handler",
                    models.TextField(blank=True, help_text="The name of the function that does the work."),
                ),
                migrations.AlterField(
                    "Diagnosis",
                    "since",
                    models.BigIntegerField(
                        default=0, help_text="The latest reset that it saw. A newer one outdates it."
                    ),
                ),
            ]
        ),
    ]
