import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("models_app", "0032_finish_report"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="tally",
            name="tally_start",
        ),
        migrations.AddField(
            model_name="refusedoutcome",
            name="pruned_age",
            field=models.BigIntegerField(
                help_text="If it was in time for a decision that was pruned, the least age of that decision, in microseconds.",
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="refusedoutcome",
            name="scope",
            field=models.TextField(
                help_text="If it is unplaced, the models that it could be for: keys or prefixes, with spaces between. Empty for any model.",
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="tally",
            name="from_pages",
            field=models.BigIntegerField(
                default=0,
                help_text="How many of the rejected outcomes came as beacons, or with a browser key.",
            ),
        ),
        migrations.AddField(
            model_name="tally",
            name="placeholder_ids",
            field=models.BigIntegerField(
                default=0, help_text="How many scores had a customer id such as undefined."
            ),
        ),
        migrations.AddField(
            model_name="tally",
            name="pruned",
            field=models.BigIntegerField(
                default=0,
                help_text="How many of the rejected outcomes were in time for a decision that was pruned.",
            ),
        ),
        migrations.AddField(
            model_name="tally",
            name="shard",
            field=models.SmallIntegerField(
                default=0,
                help_text="0 for outcomes. Scores use the others, so that they never wait for respond.",
            ),
        ),
        migrations.AlterField(
            model_name="refusedoutcome",
            name="model",
            field=models.ForeignKey(
                db_constraint=False,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="refusals",
                to="models_app.algorithmmodel",
            ),
        ),
        migrations.AddConstraint(
            model_name="tally",
            constraint=models.UniqueConstraint(fields=("model", "start", "shard"), name="tally_start"),
        ),
    ]
