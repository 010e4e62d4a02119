"""Periods, and what is concluded from them. Periods can be rebuilt from the ledger until it is pruned."""

from django.db import models
from django.db.models import Q

from models_app.core.clock import SECOND
from models_app.models.bandits import AlgorithmModel
from models_app.models.fields import InstantField


class Level(models.IntegerChoices):
    """Each period is the sum of those one level down that start within it."""

    DECISIONS = 0
    MINUTE = 1
    TEN_MINUTES = 2
    HOUR = 3
    SIX_HOURS = 4
    DAY = 5
    EIGHT_DAYS = 6
    SIXTY_FOUR_DAYS = 7
    EVERYTHING = 8

    @property
    def span(self) -> int:
        """In microseconds. A period of decisions ends when it is full, or with its hour."""
        day = 86_400
        return (3600, 60, 600, 3600, day // 4, day, 8 * day, 64 * day, 10**11)[self] * SECOND

    def floor(self, micros: int) -> int:
        return micros - micros % self.span


class Period(models.Model):
    """Sums over a range of decision time. A change to one decision touches one period at each level."""

    model = models.ForeignKey(AlgorithmModel, models.CASCADE, related_name="periods", db_index=False)
    level = models.SmallIntegerField(choices=Level)
    first_id = models.UUIDField(help_text="No decision in it has a lower id.")
    start = models.BigIntegerField(help_text="The time of first_id, in microseconds.")
    opened = models.BigIntegerField(
        null=True, help_text="The time of its first decision. Null if it has none."
    )
    end = models.BigIntegerField(default=0, help_text="Just after its last decision.")
    stale_since = models.BigIntegerField(null=True)
    decisions = models.BigIntegerField(default=0, db_default=0, help_text="With those that do not count.")
    pulls = models.BigIntegerField(default=0)
    reward = models.FloatField(default=0)
    summary = models.BinaryField(default=b"")
    pairs = models.BinaryField(default=b"")
    cells = models.BinaryField(default=b"", help_text="What the evidence is fitted to.")
    visitors = models.BinaryField(
        null=True, default=b"", help_text="The cells by attributes. Empty without any, null with too many."
    )
    sides = models.BinaryField(
        null=True, help_text="The sums of a control group and the rest, if it had one."
    )

    class Meta:
        constraints = [models.UniqueConstraint(name="period_place", fields=["model", "level", "first_id"])]
        indexes = [
            models.Index(
                name="period_stale",
                fields=["model", "level", "stale_since"],
                condition=Q(stale_since__isnull=False),
            )
        ]

    def __str__(self) -> str:
        return f"{Level(self.level).label} from {self.start}"


class Diagnosis(models.Model):
    """What the last sweep made of a model's periods, and the lease that lets one sweep work at a time."""

    model = models.OneToOneField(AlgorithmModel, models.CASCADE, primary_key=True, related_name="diagnosis")
    lease = models.UUIDField(null=True)
    leased_until = InstantField(null=True)
    read_through = models.BigIntegerField(default=0, help_text="Every earlier decision is in some period.")
    rebuilt_at = models.BigIntegerField(default=0, help_text="When a period last changed, in microseconds.")

    diagnosed_at = InstantField(null=True)
    since = models.BigIntegerField(
        default=0, help_text="The latest reset that it saw. A newer one outdates it."
    )
    findings = models.JSONField(default=list)
    lift_sums = models.JSONField(null=True)
    awaiting = models.JSONField(default=dict, help_text="Decisions before awaiting_before, by arm key.")
    awaiting_before = models.UUIDField(null=True)

    class Meta:
        indexes = [
            models.Index(name="diagnosis_leased", fields=["leased_until"], condition=Q(lease__isnull=False)),
            models.Index(name="diagnosis_time", fields=["diagnosed_at"]),
        ]

    def __str__(self) -> str:
        return str(self.pk)


class Summary(models.Model):
    """What the overview sorts and filters a model by. Times are in microseconds."""

    # Without a constraint, so that many can be written together without waiting for a locked model.
    model = models.OneToOneField(
        AlgorithmModel, models.CASCADE, primary_key=True, related_name="summary", db_constraint=False
    )
    severity = models.CharField(max_length=8, help_text="Of its worst finding. Empty if it has none.")
    urgency = models.SmallIntegerField(help_text="Higher is worse, and 0 is without findings.")
    pulls = models.BigIntegerField()
    last_outcome_at = models.BigIntegerField(help_text="0 if it has had none.")
    made_at = models.BigIntegerField()
    model_updated_at = models.DateTimeField(help_text="The model's, when this was made.")

    def __str__(self) -> str:
        return str(self.pk)


class Fit(models.Model):
    """A model's evidence, as score reads it. Times are in microseconds."""

    model = models.OneToOneField(AlgorithmModel, models.CASCADE, primary_key=True, related_name="fit")
    fitted_at = models.BigIntegerField(null=True, help_text="Null until a fit has succeeded.")
    model_updated_at = models.DateTimeField(null=True, help_text="The model's, as that fit saw it.")
    periods_rebuilt_at = models.BigIntegerField(default=0, help_text="The diagnosis's, as that fit saw it.")
    rests_until = models.BigIntegerField(default=0)
    error = models.TextField(default="", help_text="Why the latest fit failed. Empty if it did not.")

    segmented_for = models.BigIntegerField(null=True, help_text="The fitted_at that the segments go with.")
    segmented_at = models.BigIntegerField(default=0)
    segmenting_took = models.BigIntegerField(default=0)
    segments = models.JSONField(default=list)
    attribute_names = models.JSONField(default=list)
    # Last, since SQLite must read through a long column to reach those after it.
    evidence = models.BinaryField(default=b"", help_text="Empty while there is no reward to learn from.")

    def __str__(self) -> str:
        return str(self.pk)


class AssignedList(models.Model):
    """A list of customers that was given offers. Its outcomes come later, all at once."""

    model = models.ForeignKey(AlgorithmModel, models.CASCADE, related_name="assigned_lists", db_index=False)
    digest = models.CharField(max_length=64, help_text="The same when the list is run again.")
    at = InstantField(help_text="Just before its first decision.")
    rows = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(name="assigned_list", fields=["model", "digest"])]

    def __str__(self) -> str:
        return f"{self.rows} customers"


class AnnouncedFindings(models.Model):
    """The findings that the webhook has been told are open, for one model or for the worker."""

    scope = models.CharField(max_length=10, primary_key=True)  # the model's number, or "worker"
    # It outlives its model until the webhook has been told that the findings are over.
    model = models.ForeignKey(
        AlgorithmModel, models.SET_NULL, null=True, related_name="+", db_constraint=False
    )
    version = models.BigIntegerField(default=0)
    findings = models.JSONField(default=dict)

    class Meta:
        db_table = "models_app_announced"

    def __str__(self) -> str:
        return self.scope


class Alert(models.Model):
    """A message that the webhook has yet to accept."""

    payload = models.JSONField()
    created_at = InstantField()
    attempts = models.IntegerField(default=0)
    next_attempt_at = InstantField()

    def __str__(self) -> str:
        return str(self.payload["text"])
