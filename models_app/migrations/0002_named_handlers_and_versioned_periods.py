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
    is_sqlite = schema_editor.connection.vendor == "sqlite"
    versioned = "CAST(x'01' || {} AS BLOB)" if is_sqlite else "decode('01', 'hex') || {}"
    changes = ", ".join(f"{column} = {versioned.format(column)}" for column in ("summary", "pairs"))
    schema_editor.execute(f"UPDATE models_app_period SET {changes} WHERE opened IS NOT NULL")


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
