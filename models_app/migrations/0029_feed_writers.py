from typing import Any

from django.db import migrations, models
from django.db.models import Max


def remember_deleted_entries(apps: Any, schema_editor: Any) -> None:
    """Entries without a writer count as writer 0's, so cursors at those that are already gone stay valid."""

    def rows(name: str) -> Any:
        return apps.get_model("models_app", name).objects.using(schema_editor.connection.alias)

    pruned = rows("Pruning").aggregate(id=Max("feed_through", default=0))["id"]
    deleted = rows("RepairEvent").filter(action="delete").aggregate(id=Max("entry_id", default=0))["id"]
    if pruned or deleted:
        rows("FeedWriter").create(id=0, through=max(pruned, deleted))


class Migration(migrations.Migration):
    dependencies = [("models_app", "0028_browser_address")]

    operations = [
        migrations.CreateModel(
            name="FeedWriter",
            fields=[
                ("id", models.IntegerField(primary_key=True, serialize=False)),
                ("through", models.BigIntegerField(help_text="The highest id among those entries.")),
            ],
        ),
        migrations.AddField(
            model_name="feedentry",
            name="writer",
            field=models.IntegerField(
                help_text="The random id of the connection that wrote it. Null counts as 0.", null=True
            ),
        ),
        migrations.RunPython(remember_deleted_entries, migrations.RunPython.noop),
    ]
