import uuid

import django.contrib.auth.validators
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import models_app.core.clock
import models_app.models.access
import models_app.models.bandits
import models_app.models.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
    ]

    operations = [
        migrations.CreateModel(
            name="Alert",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("payload", models.JSONField()),
                ("created_at", models_app.models.fields.InstantField()),
                ("attempts", models.IntegerField(default=0)),
                ("next_attempt_at", models_app.models.fields.InstantField()),
            ],
        ),
        migrations.CreateModel(
            name="AlgorithmModel",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "uid",
                    models.CharField(
                        default=models_app.models.bandits.new_uid,
                        editable=False,
                        max_length=36,
                        unique=True,
                        verbose_name="id",
                    ),
                ),
                ("key", models.CharField(max_length=255, unique=True)),
                ("name", models.CharField(blank=True, max_length=255)),
                ("description", models.TextField(blank=True)),
                (
                    "model_type",
                    models.CharField(
                        choices=[
                            ("epsilon_greedy", "Eps-greedy"),
                            ("thompson_bandit", "Thompson"),
                            ("auto", "Auto"),
                        ],
                        default="epsilon_greedy",
                        max_length=20,
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("active", "Active"),
                            ("draft", "Draft"),
                            ("paused", "Paused"),
                            ("archived", "Archived"),
                        ],
                        default="active",
                        max_length=10,
                    ),
                ),
                ("config", models.JSONField()),
                (
                    "excess_pulls",
                    models.PositiveBigIntegerField(
                        default=0,
                        help_text="Pulls given on create that belong to no arm. They count towards decay.",
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("updated_at", models.DateTimeField(auto_now=True)),
            ],
            options={
                "verbose_name": "model",
            },
        ),
        migrations.CreateModel(
            name="Announced",
            fields=[
                ("scope", models.CharField(max_length=10, primary_key=True, serialize=False)),
                ("version", models.BigIntegerField(default=0)),
                ("findings", models.JSONField(default=dict)),
            ],
        ),
        migrations.CreateModel(
            name="ApiKey",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=255)),
                (
                    "role",
                    models.CharField(
                        choices=[
                            ("client", "Client: score and respond"),
                            ("viewer", "Viewer: read"),
                            ("editor", "Editor: also create and change"),
                            ("admin", "Admin: also repair, delete, keys and users"),
                        ],
                        max_length=6,
                    ),
                ),
                ("digest", models.CharField(editable=False, max_length=64, unique=True)),
                ("prefix", models.CharField(editable=False, max_length=12, verbose_name="starts with")),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("expires_at", models.DateTimeField(blank=True, null=True)),
                ("revoked_at", models.DateTimeField(blank=True, null=True)),
            ],
            options={
                "verbose_name": "API key",
            },
        ),
        migrations.CreateModel(
            name="Arm",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("offer_id", models.CharField(max_length=255)),
                ("label", models.CharField(blank=True, max_length=255)),
                (
                    "status",
                    models.CharField(
                        choices=[("active", "Active"), ("retired", "Retired")],
                        default="active",
                        max_length=10,
                    ),
                ),
                (
                    "epoch",
                    models.PositiveIntegerField(default=0, help_text="Raised by each reset or restore."),
                ),
                ("reset_at", models.DateTimeField(blank=True, null=True)),
                ("pulls", models.PositiveBigIntegerField(default=0)),
                ("total_reward", models.FloatField(default=0)),
                ("total_squares", models.FloatField(default=0)),
                ("opening_pulls", models.PositiveBigIntegerField(default=0)),
                ("opening_reward", models.FloatField(default=0)),
                (
                    "opening_squares",
                    models.FloatField(default=0, help_text="Null if the spread was not given.", null=True),
                ),
                (
                    "peak_reward",
                    models.FloatField(
                        default=0, help_text="The largest reward added. It bounds rounding errors."
                    ),
                ),
                ("prior_alpha", models.FloatField(blank=True, null=True)),
                ("prior_beta", models.FloatField(blank=True, null=True)),
                ("last_learned_at", models_app.models.fields.InstantField(blank=True, null=True)),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="AuditEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("model_key", models.CharField(blank=True, max_length=255)),
                ("at", models.DateTimeField(db_index=True, default=models_app.core.clock.utcnow)),
                ("actor", models.TextField()),
                ("action", models.CharField(max_length=30)),
                ("summary", models.TextField()),
            ],
            options={
                "verbose_name_plural": "audit trail",
            },
        ),
        migrations.CreateModel(
            name="Bounce",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("received_at", models_app.models.fields.InstantField()),
                ("status", models.TextField()),
                ("code", models.TextField(null=True)),
                ("message", models.TextField(null=True)),
                ("name", models.TextField(null=True)),
                ("recommendation_id", models.TextField(null=True)),
                ("offer_id", models.TextField(null=True)),
                ("customer_id", models.TextField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Decision",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False, verbose_name="recommendation")),
                ("decided_at", models_app.models.fields.InstantField()),
                (
                    "due_at",
                    models_app.models.fields.InstantField(
                        help_text="When silence will make it a pull.", null=True
                    ),
                ),
                ("reward", models.FloatField(default=0)),
                ("propensity", models.FloatField(null=True)),
                ("score", models.FloatField(null=True)),
                ("epsilon", models.FloatField(null=True)),
                ("explored", models.BooleanField(null=True)),
                ("paused", models.BooleanField(default=False, help_text="Made while the model was paused.")),
                (
                    "joinable",
                    models.BooleanField(default=True, help_text="An outcome can find it by its customer."),
                ),
                (
                    "claimable",
                    models.BooleanField(default=False, help_text="It never had a customer or an outcome."),
                ),
                ("impressed", models.BooleanField(default=False)),
                ("answered", models.BooleanField(default=False)),
                (
                    "settled",
                    models.BooleanField(default=False, help_text="An outcome or silence has made it a pull."),
                ),
                ("not_presented", models.BooleanField(default=False)),
                ("epoch", models.IntegerField(help_text="Its arm's epoch when it was made.")),
                ("retractions", models.IntegerField(default=0, help_text="How many retractions cover it.")),
                ("customer_id", models.TextField(null=True)),
                ("attributes", models.JSONField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="EligibleSet",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("arm_ids", models.JSONField()),
            ],
        ),
        migrations.CreateModel(
            name="Heartbeat",
            fields=[
                ("sweep", models.CharField(max_length=50, primary_key=True, serialize=False)),
                ("at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Import",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "digest",
                    models.CharField(
                        help_text="A hash of the file and of the counts read from it.", max_length=64
                    ),
                ),
                (
                    "epochs",
                    models.PositiveBigIntegerField(
                        help_text="The sum of the arms' epochs, which any reset raises."
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("actor", models.TextField()),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("draft", "Draft"),
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                        ],
                        default="draft",
                        max_length=7,
                    ),
                ),
                (
                    "handler",
                    models.TextField(
                        blank=True, help_text="The dotted path of the function that does the work."
                    ),
                ),
                ("arguments", models.JSONField(default=dict)),
                ("progress", models.FloatField(default=0)),
                ("result", models.JSONField(null=True)),
                ("error", models.TextField(blank=True)),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
                ("created_at", models.DateTimeField(default=models_app.core.clock.utcnow)),
                (
                    "alive_at",
                    models.DateTimeField(help_text="The last sign of life from its worker.", null=True),
                ),
            ],
        ),
        migrations.CreateModel(
            name="JobChunk",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=50)),
                ("data", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="Outcome",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False, verbose_name="interaction")),
                ("received_at", models_app.models.fields.InstantField()),
                (
                    "happened_at",
                    models_app.models.fields.InstantField(
                        help_text="The timestamp that it was sent with.", null=True
                    ),
                ),
                ("reward", models.FloatField(null=True)),
                ("conversion_value", models.FloatField(null=True)),
                ("name", models.TextField(help_text="Empty for a bare reward.")),
                (
                    "key",
                    models.TextField(
                        help_text="A hash of its idempotency key, which may hold a customer id. Or empty."
                    ),
                ),
                ("matched_by", models.TextField()),
                (
                    "reason",
                    models.TextField(help_text="Why it was ignored. Null if it was recorded.", null=True),
                ),
                ("details", models.JSONField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Period",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "level",
                    models.SmallIntegerField(
                        choices=[
                            (0, "Decisions"),
                            (1, "Minute"),
                            (2, "Ten Minutes"),
                            (3, "Hour"),
                            (4, "Six Hours"),
                            (5, "Day"),
                            (6, "Eight Days"),
                            (7, "Sixty Four Days"),
                            (8, "Everything"),
                        ]
                    ),
                ),
                ("first_id", models.UUIDField(help_text="No decision in it has a lower id.")),
                ("start", models.BigIntegerField(help_text="The time of first_id, in microseconds.")),
                (
                    "opened",
                    models.BigIntegerField(
                        help_text="The time of its first decision. Null if it has none.", null=True
                    ),
                ),
                ("end", models.BigIntegerField(default=0, help_text="Just after its last decision.")),
                ("stale_since", models.BigIntegerField(null=True)),
                ("pulls", models.BigIntegerField(default=0)),
                ("reward", models.FloatField(default=0)),
                ("summary", models.BinaryField(default=b"")),
                ("pairs", models.BinaryField(default=b"")),
            ],
        ),
        migrations.CreateModel(
            name="RetractedDecision",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Retraction",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("applying", "Applying"),
                            ("applied", "Applied"),
                            ("undoing", "Undoing"),
                            ("undone", "Undone"),
                        ],
                        default="applying",
                        max_length=8,
                    ),
                ),
                ("start", models.DateTimeField(null=True, verbose_name="from")),
                ("end", models.DateTimeField(null=True, verbose_name="to")),
                (
                    "customer_ids",
                    models.JSONField(
                        help_text="Null is any customer. Erasure can empty the list.", null=True
                    ),
                ),
                ("offer_ids", models.JSONField(null=True)),
                (
                    "last_id",
                    models.UUIDField(
                        help_text="The model's newest decision when this was asked for.", null=True
                    ),
                ),
                ("cursor", models.UUIDField(help_text="The last decision covered so far.", null=True)),
                ("decisions", models.PositiveBigIntegerField(default=0)),
                (
                    "removed",
                    models.JSONField(default=dict, help_text="The pulls and reward taken from each offer."),
                ),
                ("arms", models.JSONField(default=dict, help_text="Each arm before and after.")),
                ("created_at", models.DateTimeField(default=models_app.core.clock.utcnow)),
                ("created_by", models.TextField()),
                ("undone_at", models.DateTimeField(null=True)),
                ("touched_at", models.DateTimeField(auto_now=True)),
            ],
        ),
        migrations.CreateModel(
            name="ScoreKey",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="SharedSecret",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("value", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Snapshot",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("taken_at", models.DateTimeField(default=models_app.core.clock.utcnow)),
                (
                    "reason",
                    models.CharField(
                        help_text="Scheduled, manual, or the repair that followed it.", max_length=20
                    ),
                ),
                (
                    "slot",
                    models.BigIntegerField(
                        help_text="When its period began, in ms, if it was scheduled.", null=True
                    ),
                ),
                ("epsilon", models.FloatField()),
                ("total_pulls", models.PositiveBigIntegerField()),
                ("arms", models.JSONField()),
            ],
        ),
        migrations.CreateModel(
            name="StaleSecond",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("second", models.BigIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("start", models_app.models.fields.InstantField()),
                ("recorded", models.BigIntegerField(default=0)),
                ("duplicate", models.BigIntegerField(default=0)),
                ("ignored", models.BigIntegerField(default=0)),
                ("rejected", models.BigIntegerField(default=0)),
                ("late", models.BigIntegerField(default=0, help_text="Those of the ignored that were late.")),
                (
                    "rewarded",
                    models.BigIntegerField(
                        default=0, help_text="Those of the recorded that were worth above 0."
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="User",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("password", models.CharField(max_length=128, verbose_name="password")),
                ("last_login", models.DateTimeField(blank=True, null=True, verbose_name="last login")),
                (
                    "is_superuser",
                    models.BooleanField(
                        default=False,
                        help_text="Designates that this user has all permissions without explicitly assigning them.",
                        verbose_name="superuser status",
                    ),
                ),
                (
                    "username",
                    models.CharField(
                        error_messages={"unique": "A user with that username already exists."},
                        help_text="Required. 150 characters or fewer. Letters, digits and @/./+/-/_ only.",
                        max_length=150,
                        unique=True,
                        validators=[django.contrib.auth.validators.UnicodeUsernameValidator()],
                        verbose_name="username",
                    ),
                ),
                ("first_name", models.CharField(blank=True, max_length=150, verbose_name="first name")),
                ("last_name", models.CharField(blank=True, max_length=150, verbose_name="last name")),
                ("email", models.EmailField(blank=True, max_length=254, verbose_name="email address")),
                (
                    "is_staff",
                    models.BooleanField(
                        default=False,
                        help_text="Designates whether the user can log into this admin site.",
                        verbose_name="staff status",
                    ),
                ),
                (
                    "is_active",
                    models.BooleanField(
                        default=True,
                        help_text="Designates whether this user should be treated as active. Unselect this instead of deleting accounts.",
                        verbose_name="active",
                    ),
                ),
                (
                    "date_joined",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="date joined"),
                ),
                (
                    "role",
                    models.CharField(
                        choices=[
                            ("client", "Client: score and respond"),
                            ("viewer", "Viewer: read"),
                            ("editor", "Editor: also create and change"),
                            ("admin", "Admin: also repair, delete, keys and users"),
                        ],
                        default="viewer",
                        max_length=6,
                    ),
                ),
                (
                    "groups",
                    models.ManyToManyField(
                        blank=True,
                        help_text="The groups this user belongs to. A user will get all permissions granted to each of their groups.",
                        related_name="user_set",
                        related_query_name="user",
                        to="auth.group",
                        verbose_name="groups",
                    ),
                ),
                (
                    "user_permissions",
                    models.ManyToManyField(
                        blank=True,
                        help_text="Specific permissions for this user.",
                        related_name="user_set",
                        related_query_name="user",
                        to="auth.permission",
                        verbose_name="user permissions",
                    ),
                ),
            ],
            options={
                "verbose_name": "user",
                "verbose_name_plural": "users",
                "abstract": False,
            },
            managers=[
                ("objects", models_app.models.access.UserManager()),
            ],
        ),
        migrations.CreateModel(
            name="Diagnosis",
            fields=[
                (
                    "model",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="diagnosis",
                        serialize=False,
                        to="models_app.algorithmmodel",
                    ),
                ),
                ("lease", models.UUIDField(null=True)),
                ("leased_until", models_app.models.fields.InstantField(null=True)),
                (
                    "read_through",
                    models.BigIntegerField(default=0, help_text="Every earlier decision is in some period."),
                ),
                ("diagnosed_at", models_app.models.fields.InstantField(null=True)),
                (
                    "since",
                    models.BigIntegerField(
                        default=0, help_text="The latest reset that it knew of. Another voids it."
                    ),
                ),
                ("findings", models.JSONField(default=list)),
                ("lift_sums", models.JSONField(null=True)),
                (
                    "awaiting",
                    models.JSONField(default=dict, help_text="Decisions before awaiting_before, by arm key."),
                ),
                ("awaiting_before", models.UUIDField(null=True)),
            ],
        ),
        migrations.AddConstraint(
            model_name="algorithmmodel",
            constraint=models.CheckConstraint(
                condition=models.Q(("status__in", ("active", "draft", "paused", "archived"))),
                name="model_status",
            ),
        ),
        migrations.AddField(
            model_name="arm",
            name="model",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="arms",
                to="models_app.algorithmmodel",
            ),
        ),
        migrations.AddField(
            model_name="auditentry",
            name="model",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="audit_entries",
                to="models_app.algorithmmodel",
            ),
        ),
        migrations.AddField(
            model_name="bounce",
            name="model",
            field=models.ForeignKey(
                db_constraint=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="bounces",
                to="models_app.algorithmmodel",
            ),
        ),
        migrations.AddField(
            model_name="decision",
            name="arm",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="decisions",
                to="models_app.arm",
            ),
        ),
        migrations.AddField(
            model_name="decision",
            name="model",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="decisions",
                to="models_app.algorithmmodel",
            ),
        ),
        migrations.AddField(
            model_name="eligibleset",
            name="model",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="eligible_sets",
                to="models_app.algorithmmodel",
            ),
        ),
        migrations.AddField(
            model_name="decision",
            name="eligible_set",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="models_app.eligibleset",
            ),
        ),
        migrations.AddField(
            model_name="import",
            name="model",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="imports",
                to="models_app.algorithmmodel",
            ),
        ),
        migrations.AddField(
            model_name="jobchunk",
            name="job",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="chunks", to="models_app.job"
            ),
        ),
        migrations.AddField(
            model_name="outcome",
            name="decision",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="outcomes",
                to="models_app.decision",
            ),
        ),
        migrations.AddField(
            model_name="outcome",
            name="model",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="outcomes",
                to="models_app.algorithmmodel",
            ),
        ),
        migrations.AddField(
            model_name="period",
            name="model",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="periods",
                to="models_app.algorithmmodel",
            ),
        ),
        migrations.AddField(
            model_name="retracteddecision",
            name="decision",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="models_app.decision",
            ),
        ),
        migrations.AddField(
            model_name="retraction",
            name="model",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="retractions",
                to="models_app.algorithmmodel",
            ),
        ),
        migrations.AddField(
            model_name="retracteddecision",
            name="retraction",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="covered",
                to="models_app.retraction",
            ),
        ),
        migrations.AddField(
            model_name="scorekey",
            name="decision",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="models_app.decision",
            ),
        ),
        migrations.AddField(
            model_name="scorekey",
            name="model",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="score_keys",
                to="models_app.algorithmmodel",
            ),
        ),
        migrations.AddField(
            model_name="snapshot",
            name="model",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="snapshots",
                to="models_app.algorithmmodel",
            ),
        ),
        migrations.AddField(
            model_name="auditentry",
            name="snapshot",
            field=models.ForeignKey(
                help_text="The counts just before.",
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="models_app.snapshot",
            ),
        ),
        migrations.AddField(
            model_name="stalesecond",
            name="model",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="stale_seconds",
                to="models_app.algorithmmodel",
            ),
        ),
        migrations.AddField(
            model_name="tally",
            name="model",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="tallies",
                to="models_app.algorithmmodel",
            ),
        ),
        migrations.AddConstraint(
            model_name="arm",
            constraint=models.UniqueConstraint(fields=("offer_id", "model"), name="arm_offer"),
        ),
        migrations.AddConstraint(
            model_name="arm",
            constraint=models.CheckConstraint(
                condition=models.Q(("status__in", ("active", "retired"))), name="arm_status"
            ),
        ),
        migrations.AddConstraint(
            model_name="arm",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("prior_alpha", None), ("prior_beta", None)),
                    models.Q(
                        ("prior_alpha__gt", 0),
                        ("prior_alpha__isnull", False),
                        ("prior_beta__gt", 0),
                        ("prior_beta__isnull", False),
                    ),
                    _connector="OR",
                ),
                name="arm_prior",
            ),
        ),
        migrations.AddIndex(
            model_name="decision",
            index=models.Index(fields=["model", "id"], name="decision_model"),
        ),
        migrations.AddIndex(
            model_name="decision",
            index=models.Index(
                condition=models.Q(("customer_id__isnull", False)),
                fields=["model", "customer_id", "id"],
                name="decision_customer",
            ),
        ),
        migrations.AddIndex(
            model_name="decision",
            index=models.Index(
                condition=models.Q(("claimable", True)), fields=["arm", "id"], name="decision_claimable"
            ),
        ),
        migrations.AddIndex(
            model_name="decision",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)), fields=["model", "due_at"], name="decision_due"
            ),
        ),
        migrations.AddConstraint(
            model_name="decision",
            constraint=models.CheckConstraint(
                condition=models.Q(("propensity__gte", 0), ("propensity__lte", 1), ("retractions__gte", 0)),
                name="decision_ranges",
            ),
        ),
        migrations.AddIndex(
            model_name="outcome",
            index=models.Index(fields=["model", "id"], name="outcome_model"),
        ),
        migrations.AddConstraint(
            model_name="outcome",
            constraint=models.UniqueConstraint(fields=("decision", "name", "key"), name="outcome_name"),
        ),
        migrations.AddConstraint(
            model_name="outcome",
            constraint=models.UniqueConstraint(
                condition=models.Q(("key__gt", "")), fields=("model", "key"), name="outcome_key"
            ),
        ),
        migrations.AddIndex(
            model_name="period",
            index=models.Index(
                condition=models.Q(("stale_since__isnull", False)),
                fields=["model", "level", "stale_since"],
                name="period_stale",
            ),
        ),
        migrations.AddConstraint(
            model_name="period",
            constraint=models.UniqueConstraint(fields=("model", "level", "first_id"), name="period_place"),
        ),
        migrations.AddConstraint(
            model_name="retracteddecision",
            constraint=models.UniqueConstraint(fields=("retraction", "decision"), name="retracted_once"),
        ),
        migrations.AddConstraint(
            model_name="scorekey",
            constraint=models.UniqueConstraint(fields=("model", "key"), name="score_key"),
        ),
        migrations.AddIndex(
            model_name="snapshot",
            index=models.Index(fields=["model", "taken_at"], name="snapshot_time"),
        ),
        migrations.AddConstraint(
            model_name="snapshot",
            constraint=models.UniqueConstraint(fields=("model", "slot"), name="snapshot_slot"),
        ),
        migrations.AddConstraint(
            model_name="stalesecond",
            constraint=models.UniqueConstraint(fields=("model", "second"), name="stale_second"),
        ),
        migrations.AddConstraint(
            model_name="tally",
            constraint=models.UniqueConstraint(fields=("model", "start"), name="tally_start"),
        ),
    ]
