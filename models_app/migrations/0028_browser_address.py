from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("models_app", "0027_plainer_help_texts")]

    operations = [
        migrations.AddField(
            model_name="decision",
            name="browser_address",
            field=models.BigIntegerField(
                help_text="For a browser key's decision, a keyed hash of the visitor's address, or 0 once "
                "that is erased. Null for a server's.",
                null=True,
            ),
        ),
        # Only a help text changes, so SQLite need not copy the ledger.
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField(
                    model_name="decision",
                    name="attributes",
                    field=models.JSONField(
                        help_text="In a ranked list, only the top slot has them.", null=True
                    ),
                )
            ]
        ),
    ]
