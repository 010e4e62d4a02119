"""Room for large models' snapshots and eligible sets in fewer bytes. Those already stored stay as they are."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("models_app", "0017_feed")]

    operations = [
        migrations.CreateModel(
            "SnapshotPart",
            [
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("packed", models.BinaryField()),
                (
                    "model",
                    models.ForeignKey(
                        "models_app.AlgorithmModel", models.CASCADE, related_name="snapshot_parts"
                    ),
                ),
            ],
        ),
        # Only names in Python change here.
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RenameField("Snapshot", "arms", "stored"),
                migrations.AlterField(
                    "Snapshot",
                    "stored",
                    models.JSONField(
                        db_column="arms", help_text="The arms by offer, or a list of its parts' ids."
                    ),
                ),
                migrations.RenameField("EligibleSet", "arm_ids", "listed"),
                migrations.AlterField(
                    "EligibleSet",
                    "listed",
                    models.JSONField(db_column="arm_ids", help_text="Empty if the set is packed."),
                ),
            ]
        ),
        migrations.AddField(
            "EligibleSet",
            "packed",
            models.BinaryField(null=True, help_text="A long set, in far fewer bytes."),
        ),
    ]
