"""The column is null in older rows, so adding it rewrites no table."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("models_app", "0015_finishing")]

    operations = [
        migrations.AddField(
            model_name="outcome",
            name="worth",
            field=models.FloatField(help_text="Its value when it came. Null if 0.1.0 took it.", null=True),
        ),
    ]
