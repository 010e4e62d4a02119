from django.db import migrations, models

import models_app.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("models_app", "0029_feed_writers"),
    ]

    operations = [
        migrations.AddField(
            model_name="alert",
            name="problem",
            field=models.CharField(default="", help_text="Why the last attempt failed.", max_length=200),
        ),
        migrations.AddField(
            model_name="alert",
            name="refused",
            field=models.BooleanField(
                default=False,
                help_text="The webhook is up and turned this one down, so later alerts need not wait.",
            ),
        ),
        migrations.AlterField(
            model_name="alert",
            name="next_attempt_at",
            field=models_app.models.fields.InstantField(
                help_text="Null once it has been given up on.", null=True
            ),
        ),
    ]
