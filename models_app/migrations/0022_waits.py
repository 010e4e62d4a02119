"""Moves the index of due times to a table of its own, so that an outcome changes no index of its decision."""

from typing import Any

import django.db.models.deletion
from django.db import migrations, models

NOTE_WAITS = """INSERT INTO models_app_wait (model_id, millisecond, due_at, decisions)
    SELECT model_id, decided_at / 1000, due_at, COUNT(*) FROM models_app_decision
    WHERE due_at IS NOT NULL GROUP BY model_id, decided_at / 1000, due_at"""


def leave_room_for_updates(apps: Any, schema_editor: Any) -> None:
    """PostgreSQL leaves the indexes alone only if a row's new version fits in its page. Each gets one."""
    if schema_editor.connection.vendor == "postgresql":
        schema_editor.execute("ALTER TABLE models_app_decision SET (fillfactor = 50)")


class Migration(migrations.Migration):
    dependencies = [("models_app", "0021_smaller_ledger")]

    operations = [
        migrations.CreateModel(
            "Wait",
            [
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "model",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="waits",
                        to="models_app.algorithmmodel",
                    ),
                ),
                ("millisecond", models.BigIntegerField()),
                ("due_at", models.BigIntegerField()),
                ("decisions", models.IntegerField(help_text="How many it started with, to size a batch.")),
            ],
            options={"indexes": [models.Index(fields=["model", "due_at"], name="wait_due")]},
        ),
        migrations.RunSQL(NOTE_WAITS, migrations.RunSQL.noop),
        migrations.RemoveIndex("decision", "decision_due"),
        migrations.RunPython(leave_room_for_updates, migrations.RunPython.noop),
    ]
