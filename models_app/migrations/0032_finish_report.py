from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("models_app", "0031_waiting_in_snapshots"),
    ]

    operations = [
        migrations.AddField(
            model_name="algorithmmodel",
            name="report",
            field=models.JSONField(blank=True, editable=False, null=True),
        ),
    ]
