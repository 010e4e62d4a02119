from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("models_app", "0013_lists_and_control"),
    ]

    operations = [
        migrations.AddField(
            model_name="apikey",
            name="published_secret",
            field=models.TextField(
                default="",
                editable=False,
                help_text="A browser key is public, so it is kept for pages to show.",
            ),
        ),
    ]
