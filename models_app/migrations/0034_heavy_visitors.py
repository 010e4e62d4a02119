from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("models_app", "0033_what_was_sent"),
    ]

    operations = [
        migrations.AddField(
            model_name="decision",
            name="set_aside",
            field=models.SmallIntegerField(
                help_text="Set if it counts but teaches nothing, since its customer (1) or its browser address (2) would outweigh the other visitors.",
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="retraction",
            name="browser_addresses",
            field=models.JSONField(
                help_text="The hashed addresses to retract, or null for any decision.", null=True
            ),
        ),
        migrations.AddIndex(
            model_name="decision",
            index=models.Index(
                condition=models.Q(("retractions", 0), ("set_aside__isnull", False)),
                fields=["model", "id"],
                name="decision_set_aside",
            ),
        ),
    ]
