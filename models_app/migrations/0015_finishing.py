from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("models_app", "0014_published_keys"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="algorithmmodel",
            name="model_status",
        ),
        migrations.AddField(
            model_name="algorithmmodel",
            name="announced_winner",
            field=models.TextField(db_default="", default="", editable=False),
        ),
        migrations.AddField(
            model_name="algorithmmodel",
            name="result",
            field=models.JSONField(blank=True, editable=False, null=True),
        ),
        migrations.AddField(
            model_name="algorithmmodel",
            name="shipped_offer",
            field=models.CharField(blank=True, editable=False, max_length=255, null=True),
        ),
        migrations.AddField(
            model_name="algorithmmodel",
            name="ships_by_segment",
            field=models.BooleanField(db_default=False, default=False, editable=False),
        ),
        migrations.AddField(
            model_name="decision",
            name="finished",
            field=models.BooleanField(
                help_text="True if it is paused because the model had finished.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="algorithmmodel",
            name="status",
            field=models.CharField(
                choices=[
                    ("active", "Active"),
                    ("draft", "Draft"),
                    ("paused", "Paused"),
                    ("finished", "Finished"),
                    ("archived", "Archived"),
                ],
                default="active",
                max_length=10,
            ),
        ),
        migrations.AddConstraint(
            model_name="algorithmmodel",
            constraint=models.CheckConstraint(
                condition=models.Q(("status__in", ("active", "draft", "paused", "finished", "archived"))),
                name="model_status",
            ),
        ),
    ]
