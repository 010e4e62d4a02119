import django.db.models.deletion
from django.db import migrations, models

import models_app.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("models_app", "0011_tidy_ids"),
    ]

    operations = [
        migrations.CreateModel(
            name="Payload",
            fields=[
                (
                    "arm",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="models_app.arm",
                    ),
                ),
                ("json", models.TextField()),
            ],
        ),
        migrations.AddField(
            model_name="apikey",
            name="model_keys",
            field=models.JSONField(blank=True, default=list, help_text="Empty for every model."),
        ),
        migrations.AddField(
            model_name="apikey",
            name="origins",
            field=models.JSONField(blank=True, default=list),
        ),
        migrations.AddField(
            model_name="arm",
            name="ends_at",
            field=models_app.models.fields.InstantField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="arm",
            name="payload_digest",
            field=models.CharField(blank=True, db_default="", default="", editable=False, max_length=32),
        ),
        migrations.AddField(
            model_name="arm",
            name="starts_at",
            field=models_app.models.fields.InstantField(blank=True, null=True),
        ),
        migrations.AlterField(
            model_name="apikey",
            name="role",
            field=models.CharField(
                choices=[
                    ("browser", "Browser: score from a web page"),
                    ("client", "Client: score and respond"),
                    ("viewer", "Viewer: read"),
                    ("editor", "Editor: also create and change"),
                    ("admin", "Admin: also repair, delete, keys and users"),
                ],
                max_length=7,
            ),
        ),
    ]
