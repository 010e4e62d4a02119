import re
from typing import Any

from django.db import migrations, models

#: Every summary of a change to a user starts in one of these ways. A username has no spaces.
ABOUT = re.compile(
    r"(?:Added|Deleted|Reactivated|Deactivated"
    r"|(?:Changed the role|Changed the password|Cleared the failed logins) of)"
    r" (\S+?)(?:\.$| as | from )"
)
ACTIONS = ("create-user", "change-user", "delete-user", "set-password", "unlock-user")


def name_users(apps: Any, schema_editor: Any) -> None:
    entries = apps.get_model("models_app", "AuditEntry").objects.using(schema_editor.connection.alias)
    for pk, summary in list(entries.filter(action__in=ACTIONS).values_list("pk", "summary")):
        if found := ABOUT.match(summary):
            entries.filter(pk=pk).update(about_user=found[1])


class Migration(migrations.Migration):
    dependencies = [
        ("models_app", "0006_assigned_lists"),
    ]

    operations = [
        migrations.CreateModel(
            name="Submission",
            fields=[
                ("digest", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("at", models.DateTimeField(auto_now_add=True)),
                (
                    "location",
                    models.TextField(help_text="Where it led. Null until it has finished.", null=True),
                ),
                ("said", models.TextField(blank=True, help_text="What the person was told.")),
            ],
        ),
        migrations.AddField(
            model_name="auditentry",
            name="about_user",
            field=models.CharField(
                blank=True, db_default="", help_text="The login that was changed, if any.", max_length=150
            ),
        ),
        migrations.RunPython(name_users, migrations.RunPython.noop),
    ]
