from django.db import migrations, models


class Migration(migrations.Migration):
    """The default is Django's alone, so no table changes and stored models keep their type."""

    dependencies = [("models_app", "0007_forms_once_and_user_trail")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField(
                    model_name="algorithmmodel",
                    name="model_type",
                    field=models.CharField(
                        choices=[
                            ("epsilon_greedy", "Eps-greedy"),
                            ("thompson_bandit", "Thompson"),
                            ("auto", "Auto"),
                        ],
                        default="auto",
                        max_length=20,
                    ),
                )
            ]
        )
    ]
