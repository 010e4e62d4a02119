from typing import Any

from django.db import migrations, models


def mark_the_scripts_decisions(apps: Any, _: Any) -> None:
    """Nothing else tells who asked for a stored decision, but only the script makes ids that start so."""
    decisions = apps.get_model("models_app", "Decision").objects
    if apps.get_model("models_app", "ApiKey").objects.filter(role="browser").exists():
        likely = decisions.filter(customer_id__startswith="anon-")
        likely.filter(customer_id__regex=r"^anon-[0-9a-z]{16,28}$").update(browser_address=0)


class Migration(migrations.Migration):
    dependencies = [("models_app", "0027_plainer_help_texts")]

    operations = [
        migrations.AddField(
            model_name="decision",
            name="browser_address",
            field=models.BigIntegerField(
                help_text="For a browser key's decision, a keyed hash of the visitor's address, or 0 if "
                "that is unknown or erased. Null for a server's.",
                null=True,
            ),
        ),
        # Only help texts change, so SQLite need not copy the ledger.
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField(
                    model_name="decision",
                    name="attributes",
                    field=models.JSONField(
                        help_text="In a ranked list, only the top slot has them.", null=True
                    ),
                ),
                migrations.AlterField(
                    model_name="decision",
                    name="details",
                    field=models.JSONField(
                        help_text="Extra fields of a ranked list's request, in its top slot, or a flag's channel.",
                        null=True,
                    ),
                ),
            ]
        ),
        migrations.RemoveIndex(model_name="decision", name="decision_claimable"),
        *(
            migrations.AddIndex(
                model_name="decision",
                index=models.Index(
                    name=name,
                    fields=["arm", "id"],
                    condition=models.Q(browser_address__isnull=is_servers, claimable=True),
                ),
            )
            for name, is_servers in (("decision_claimable", True), ("decision_claimable_browser", False))
        ),
        migrations.RunPython(mark_the_scripts_decisions, migrations.RunPython.noop),
    ]
