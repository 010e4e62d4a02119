"""Rewords help texts. It changes no table."""

import django.db.models.deletion
from django.db import migrations, models

import models_app.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("models_app", "0026_drop_replaced_tables"),
    ]

    operations = [
        migrations.AlterField(
            model_name="algorithmmodel",
            name="excess_pulls",
            field=models.PositiveBigIntegerField(
                default=0,
                help_text="Pulls given at creation that belong to no arm. They count towards epsilon's decay.",
            ),
        ),
        migrations.AlterField(
            model_name="algorithmmodel",
            name="pruned_before",
            field=models_app.models.fields.InstantField(
                blank=True,
                editable=False,
                help_text="Every pruned decision is older than this. Null if none was pruned.",
                null=True,
            ),
        ),
        migrations.AlterField(
            model_name="apikey",
            name="model_keys",
            field=models.JSONField(
                blank=True,
                default=list,
                help_text="The model keys, or prefixes such as shop-*, that it may use. Empty for all.",
            ),
        ),
        migrations.AlterField(
            model_name="apikey",
            name="published_secret",
            field=models.TextField(
                default="",
                editable=False,
                help_text="A browser key in full, since it is public. Empty for other keys.",
            ),
        ),
        migrations.AlterField(
            model_name="arm",
            name="epoch",
            field=models.PositiveIntegerField(
                default=0,
                help_text="Goes up at each reset or restore. Only decisions of the current epoch count.",
            ),
        ),
        migrations.AlterField(
            model_name="arm",
            name="opening_squares",
            field=models.FloatField(
                default=0,
                help_text="The opening balance's sum of squared rewards. Null if it was not given.",
                null=True,
            ),
        ),
        migrations.AlterField(
            model_name="arm",
            name="peak_reward",
            field=models.FloatField(
                default=0,
                help_text="The largest absolute reward added since the last reset. It bounds rounding error.",
            ),
        ),
        migrations.AlterField(
            model_name="arm",
            name="stored_pulls",
            field=models.PositiveBigIntegerField(
                db_column="pulls",
                default=0,
                help_text="Pulls, except the overdue decisions still in wait counts. Read `pulls` instead.",
            ),
        ),
        migrations.AlterField(
            model_name="assignedlist",
            name="at",
            field=models_app.models.fields.InstantField(
                help_text="The time just before the list's first decision."
            ),
        ),
        migrations.AlterField(
            model_name="assignedlist",
            name="digest",
            field=models.CharField(
                help_text="A hash that identifies the list if it is run again.", max_length=64
            ),
        ),
        migrations.AlterField(
            model_name="auditentry",
            name="snapshot",
            field=models.ForeignKey(
                help_text="A snapshot of the counts just before the change.",
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="models_app.snapshot",
            ),
        ),
        migrations.AlterField(
            model_name="balancerepair",
            name="arms",
            field=models.JSONField(
                help_text="By arm id, the epoch and opening balance before and after. A new arm has no before."
            ),
        ),
        migrations.AlterField(
            model_name="balancerepair",
            name="excess_pulls",
            field=models.BigIntegerField(help_text="How much the repair changed the model's excess_pulls."),
        ),
        migrations.AlterField(
            model_name="balancerepair",
            name="imports",
            field=models.JSONField(
                help_text="The model's Import rows before the repair, and the one that it added."
            ),
        ),
        migrations.AlterField(
            model_name="balancerepair",
            name="obstacle",
            field=models.TextField(
                blank=True, help_text="Why the repair can no longer be undone. Usually empty."
            ),
        ),
        migrations.AlterField(
            model_name="decision",
            name="claimable",
            field=models.BooleanField(
                default=False,
                help_text="It has had no customer or outcome, so any outcome for its offer may claim it.",
            ),
        ),
        migrations.AlterField(
            model_name="decision",
            name="details",
            field=models.JSONField(
                help_text="Extra fields of a ranked list's request. Only the top slot has them.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="decision",
            name="due_at",
            field=models_app.models.fields.InstantField(
                help_text="When its wait ends. From then on it is a pull, even with no outcome.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="decision",
            name="finished",
            field=models.BooleanField(
                help_text="True if it was made after the model finished. `paused` is then true too.",
                null=True,
            ),
        ),
        migrations.AlterField(
            model_name="decision",
            name="holdout",
            field=models.BooleanField(
                help_text="Whether the visitor was in the control group. Null if no control applied.",
                null=True,
            ),
        ),
        migrations.AlterField(
            model_name="decision",
            name="joinable",
            field=models.BooleanField(
                default=True, help_text="Whether an outcome can be matched to it by customer id."
            ),
        ),
        migrations.AlterField(
            model_name="decision",
            name="rank",
            field=models.SmallIntegerField(
                help_text="Its position in a ranked list, from 1. Null for a score.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="decision",
            name="settled",
            field=models.BooleanField(
                default=False, help_text="Its result is in, so it is a pull without waiting, unless excluded."
            ),
        ),
        migrations.AlterField(
            model_name="diagnosis",
            name="rebuilt_at",
            field=models.BigIntegerField(
                default=0, help_text="When one of the model's periods was last rebuilt."
            ),
        ),
        migrations.AlterField(
            model_name="diagnosis",
            name="severity",
            field=models.CharField(
                help_text="The severity of the model's worst finding. Empty if it has no findings.",
                max_length=8,
                null=True,
            ),
        ),
        migrations.AlterField(
            model_name="diagnosis",
            name="since",
            field=models.BigIntegerField(
                default=0,
                help_text="The time of the last reset before this diagnosis. A newer reset outdates it.",
            ),
        ),
        migrations.AlterField(
            model_name="diagnosis",
            name="urgency",
            field=models.SmallIntegerField(
                default=0,
                help_text="A sort key for the worst finding: higher is worse, and 0 means no findings.",
            ),
        ),
        migrations.AlterField(
            model_name="due",
            name="made_at",
            field=models.BigIntegerField(
                help_text="When the row was inserted. Used to measure the worker's lag."
            ),
        ),
        migrations.AlterField(
            model_name="due",
            name="second",
            field=models.BigIntegerField(
                help_text="The Unix second in which the changed decisions were made, if any changed.",
                null=True,
            ),
        ),
        migrations.AlterField(
            model_name="eligibleset",
            name="listed",
            field=models.JSONField(
                db_column="arm_ids", help_text="The arm ids. Empty if they are in `packed`."
            ),
        ),
        migrations.AlterField(
            model_name="eligibleset",
            name="packed",
            field=models.BinaryField(help_text="The arm ids of a long set, compressed.", null=True),
        ),
        migrations.AlterField(
            model_name="eligibleset",
            name="used_at",
            field=models.BigIntegerField(
                help_text="The time of the latest decision that pruning has seen use this set.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="feedentry",
            name="ids",
            field=models.BinaryField(
                help_text="The event ids in order: 16 bytes each, or compressed if packed_count is set."
            ),
        ),
        migrations.AlterField(
            model_name="feedentry",
            name="packed_count",
            field=models.IntegerField(
                help_text="The number of ids if they are compressed, otherwise null.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="fingerprintpage",
            name="lowest",
            field=models.BigIntegerField(help_text="The lower bound of the subject hashes on this page."),
        ),
        migrations.AlterField(
            model_name="fit",
            name="model_updated_at",
            field=models.DateTimeField(
                help_text="The model's updated_at when it was fitted. A change calls for a new fit.",
                null=True,
            ),
        ),
        migrations.AlterField(
            model_name="fit",
            name="periods_rebuilt_at",
            field=models.BigIntegerField(
                default=0, help_text="Diagnosis.rebuilt_at when it was fitted. A change calls for a new fit."
            ),
        ),
        migrations.AlterField(
            model_name="fit",
            name="segmented_for",
            field=models.BigIntegerField(
                help_text="The fitted_at of the fit that the segments came from.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="heartbeat",
            name="overdue_after",
            field=models.FloatField(
                default=0, help_text="The sweep counts as stopped this many seconds after `at`."
            ),
        ),
        migrations.AlterField(
            model_name="import",
            name="epochs",
            field=models.PositiveBigIntegerField(
                help_text="The sum of the arms' epochs at import. A higher sum now means a reset since."
            ),
        ),
        migrations.AlterField(
            model_name="job",
            name="alive_at",
            field=models.DateTimeField(
                help_text="When the worker running the job last reported in.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="outcome",
            name="key",
            field=models.TextField(
                help_text="Its idempotency key, hashed since it may hold a customer id. Empty if none."
            ),
        ),
        migrations.AlterField(
            model_name="outcome",
            name="name",
            field=models.TextField(
                help_text="The outcome's name, such as click. Empty if only a reward was sent."
            ),
        ),
        migrations.AlterField(
            model_name="outcome",
            name="worth",
            field=models.FloatField(
                help_text="The reward that it stood for under the model's settings when it arrived.",
                null=True,
            ),
        ),
        migrations.AlterField(
            model_name="period",
            name="cells",
            field=models.BinaryField(
                default=b"", help_text="Sums over groups of similar decisions: the input of the fit."
            ),
        ),
        migrations.AlterField(
            model_name="period",
            name="decisions",
            field=models.BigIntegerField(
                db_default=0, default=0, help_text="All the period's decisions, including excluded ones."
            ),
        ),
        migrations.AlterField(
            model_name="period",
            name="due_at",
            field=models.BigIntegerField(
                help_text="When the first of the period's waiting decisions becomes a pull.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="period",
            name="end",
            field=models.BigIntegerField(
                default=0, help_text="The time just after the period's last decision."
            ),
        ),
        migrations.AlterField(
            model_name="period",
            name="first_id",
            field=models.UUIDField(help_text="The lower bound of the period's decision ids."),
        ),
        migrations.AlterField(
            model_name="period",
            name="sides",
            field=models.BinaryField(
                help_text="Sums for the control group and for everyone else. Null without a control group.",
                null=True,
            ),
        ),
        migrations.AlterField(
            model_name="period",
            name="visitors",
            field=models.BinaryField(
                default=b"",
                help_text="The cells split by visitor attributes. Empty if none, null if too many.",
                null=True,
            ),
        ),
        migrations.AlterField(
            model_name="prunedtotal",
            name="volume",
            field=models.FloatField(
                default=0, help_text="The sum of absolute rewards, which bounds the rounding error."
            ),
        ),
        migrations.AlterField(
            model_name="pruning",
            name="cursor",
            field=models.BigIntegerField(
                default=0, help_text="The time from which to look for more decisions to prune."
            ),
        ),
        migrations.AlterField(
            model_name="pruning",
            name="decisions",
            field=models.BigIntegerField(default=0, help_text="How many decisions have been pruned."),
        ),
        migrations.AlterField(
            model_name="pruning",
            name="moved_keys",
            field=models.JSONField(
                default=dict,
                help_text="Maps arm keys in sealed periods to their new keys after a reset was undone.",
            ),
        ),
        migrations.AlterField(
            model_name="pruning",
            name="outcomes",
            field=models.BigIntegerField(default=0, help_text="How many outcomes have been pruned."),
        ),
        migrations.AlterField(
            model_name="pruning",
            name="sets_read_through",
            field=models.BigIntegerField(
                default=0, help_text="Decisions before this time are reflected in EligibleSet.used_at."
            ),
        ),
        migrations.AlterField(
            model_name="pruning",
            name="thinned_before",
            field=models.JSONField(
                default=list,
                help_text="For each THINNED level, the time before which its periods are deleted.",
            ),
        ),
        migrations.AlterField(
            model_name="repairedbatch",
            name="decisions",
            field=models.JSONField(
                help_text="Each decision's state after the repair. This copy survives pruning."
            ),
        ),
        migrations.AlterField(
            model_name="repairevent",
            name="arms",
            field=models.JSONField(
                default=list, help_text="The arms that the repair gave a new epoch or opening balance."
            ),
        ),
        migrations.AlterField(
            model_name="repairevent",
            name="decisions",
            field=models.PositiveBigIntegerField(
                default=0, help_text="How many decisions the repair changed."
            ),
        ),
        migrations.AlterField(
            model_name="repairevent",
            name="subject_id",
            field=models.BigIntegerField(
                help_text="The id of the repair, retraction or uploaded list.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="repairrun",
            name="action",
            field=models.CharField(help_text="The kind of repair, named as in the feed.", max_length=30),
        ),
        migrations.AlterField(
            model_name="repairrun",
            name="resume_at",
            field=models_app.models.fields.InstantField(
                default=0, help_text="When the worker takes over, unless the run makes progress first."
            ),
        ),
        migrations.AlterField(
            model_name="repairrun",
            name="subject_id",
            field=models.BigIntegerField(
                help_text="The id of the retraction, repair or uploaded list.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="retraction",
            name="arms",
            field=models.JSONField(
                default=dict, help_text="Each arm's counts before and after the retraction."
            ),
        ),
        migrations.AlterField(
            model_name="retraction",
            name="awaiting",
            field=models.PositiveBigIntegerField(
                default=0, help_text="How many covered decisions were not yet pulls."
            ),
        ),
        migrations.AlterField(
            model_name="retraction",
            name="customer_ids",
            field=models.JSONField(
                help_text="The customers to retract, or null for any. Erasure removes ids from the list.",
                null=True,
            ),
        ),
        migrations.AlterField(
            model_name="retraction",
            name="last_id",
            field=models.UUIDField(
                help_text="The model's newest decision at the time of the request. Later ones are not covered.",
                null=True,
            ),
        ),
        migrations.AlterField(
            model_name="retraction",
            name="pruned",
            field=models.PositiveBigIntegerField(
                db_default=0,
                default=0,
                help_text="How many covered decisions were pruned later. An undo cannot bring them back.",
            ),
        ),
        migrations.AlterField(
            model_name="retraction",
            name="pruned_before",
            field=models.DateTimeField(
                help_text="Set if the filters reached decisions before this time, which were already pruned.",
                null=True,
            ),
        ),
        migrations.AlterField(
            model_name="retraction",
            name="returned",
            field=models.PositiveBigIntegerField(
                help_text="How many pulls the undo brought back.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="snapshot",
            name="reason",
            field=models.CharField(
                help_text="`scheduled`, `manual`, or the name of the repair that it was taken before.",
                max_length=20,
            ),
        ),
        migrations.AlterField(
            model_name="submission",
            name="location",
            field=models.TextField(
                help_text="The URL that the post redirected to. Null until it has finished.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="submission",
            name="said",
            field=models.TextField(blank=True, help_text="The message that the user was shown."),
        ),
        migrations.AlterField(
            model_name="tally",
            name="late",
            field=models.BigIntegerField(default=0, help_text="How many of the ignored outcomes were late."),
        ),
        migrations.AlterField(
            model_name="tally",
            name="rewarded",
            field=models.BigIntegerField(
                default=0, help_text="How many of the recorded outcomes had a value above 0."
            ),
        ),
        migrations.AlterField(
            model_name="uploadedlist",
            name="digest",
            field=models.CharField(
                help_text="A hash of the file, to recognise a second upload.", max_length=64
            ),
        ),
        migrations.AlterField(
            model_name="uploadedlist",
            name="pruned",
            field=models.PositiveBigIntegerField(
                db_default=0,
                default=0,
                help_text="How many of its outcomes were pruned. An undo cannot remove those.",
            ),
        ),
        migrations.AlterField(
            model_name="waitcount",
            name="decisions",
            field=models.BigIntegerField(help_text="This shard's part of the count. It can be negative."),
        ),
        migrations.AlterField(
            model_name="waitcount",
            name="due_at",
            field=models.BigIntegerField(help_text="When the decisions' wait ends, in microseconds."),
        ),
        migrations.AlterField(
            model_name="waitcount",
            name="shard",
            field=models.SmallIntegerField(
                help_text="Spreads one count over several rows, so that writers seldom block each other."
            ),
        ),
    ]
