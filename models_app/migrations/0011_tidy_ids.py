"""Arms get the form in which their ids are compared, and customers are stored in that form."""

import re
import unicodedata
from typing import Any

from django.db import migrations, models

import models_app.models.fields

EDGES = re.compile(r"^[\s\ufeff\u200b]+|[\s\ufeff\u200b]+$")
#: Only an id with a space or a character outside ASCII can change.
MAY_CHANGE = "[^!-~]"


def tidy_id(text: str) -> str:
    return EDGES.sub("", unicodedata.normalize("NFC", text).replace("\xa0", " ")) or text


def tidy_column(table: Any, connection: Any, column: str) -> None:
    """Reads the table once, a page at a time, and writes only the rows that change."""
    candidates = (
        table.objects.using(connection.alias).filter(**{f"{column}__regex": MAY_CHANGE}).order_by("pk")
    )
    statement = f"UPDATE {table._meta.db_table} SET {column} = %s WHERE id = %s"
    page = candidates
    while rows := list(page.values_list("pk", column)[:5000]):
        changed = [
            (tidy, table._meta.pk.get_db_prep_value(pk, connection))
            for pk, text in rows
            if (tidy := tidy_id(text)) != text
        ]
        with connection.cursor() as cursor:
            cursor.executemany(statement, changed)
        page = candidates.filter(pk__gt=rows[-1][0])


def tidy_ids(apps: Any, schema_editor: Any) -> None:
    connection, arm = schema_editor.connection, apps.get_model("models_app", "Arm")
    arm.objects.using(connection.alias).update(tidy_id=models.F("offer_id"))
    tidy_column(arm, connection, "tidy_id")
    for name in ("Decision", "RefusedOutcome"):
        tidy_column(apps.get_model("models_app", name), connection, "customer_id")
    retractions = apps.get_model("models_app", "Retraction").objects.using(connection.alias)
    for pk, ids in retractions.filter(customer_ids__isnull=False).values_list("pk", "customer_ids"):
        retractions.filter(pk=pk).update(customer_ids=list(map(tidy_id, ids)))
    if connection.vendor == "postgresql":  # no index can be made while checks on those updates are pending
        schema_editor.execute("SET CONSTRAINTS ALL IMMEDIATE")


class Migration(migrations.Migration):
    dependencies = [("models_app", "0010_fits")]

    operations = [
        migrations.AddField(
            "arm", "tidy_id", models_app.models.fields.TidyOfferField(default="", editable=False)
        ),
        migrations.RunPython(tidy_ids),
        migrations.AddIndex("arm", models.Index(name="arm_tidy_id", fields=["tidy_id", "model"])),
    ]
