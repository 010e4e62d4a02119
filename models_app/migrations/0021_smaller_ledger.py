"""A smaller index of outcomes, and packed feed entries. It is one transaction, and rewrites no row."""

from typing import Any

from django.db import migrations, models

from models_app.models.fields import MatchField


def store_ids_as_given(apps: Any, schema_editor: Any) -> None:
    """PostgreSQL would try to compress each long entry again."""
    if schema_editor.connection.vendor == "postgresql":
        schema_editor.execute("ALTER TABLE models_app_feedentry ALTER ids SET STORAGE EXTERNAL")


class Migration(migrations.Migration):
    dependencies = [
        ("models_app", "0020_retention"),
    ]

    operations = [
        migrations.RemoveIndex("outcome", "outcome_model"),
        migrations.AddIndex("outcome", models.Index(name="outcome_time", fields=["model", "received_at"])),
        # The column stays as it is. SQLite would copy the table.
        migrations.SeparateDatabaseAndState(
            state_operations=[migrations.AlterField("outcome", "matched_by", MatchField())]
        ),
        migrations.AddField(
            "feedentry",
            "packed_count",
            models.IntegerField(null=True, help_text="How many ids there are, if they are packed."),
        ),
        migrations.RunPython(store_ids_as_given, migrations.RunPython.noop),
    ]
