from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("models_app", "0034_heavy_visitors")]

    operations = [
        migrations.AddField(
            model_name="algorithmmodel",
            name="opening_is_uneven",
            field=models.BooleanField(
                db_default=False,
                default=False,
                editable=False,
                help_text="Whether the arms' opening balances are known not to be like for like.",
            ),
        ),
        migrations.AddField(
            model_name="snapshot",
            name="opening_is_uneven",
            field=models.BooleanField(db_default=False, default=False),
        ),
    ]
