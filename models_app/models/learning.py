"""Periods and fits. A period can be rebuilt from the ledger until retention seals it."""

from django.db import models
from django.db.models import Q

from models_app.core.clock import SECOND
from models_app.models.bandits import AlgorithmModel


class Level(models.IntegerChoices):
    """The sizes of period, finest first. A period is the sum of the next finer ones that start in it."""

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
        """A period's length in microseconds. A DECISIONS period ends when it is full, or with its hour."""
        day = 86_400
        return (3600, 60, 600, 3600, day // 4, day, 8 * day, 64 * day, 10**11)[self] * SECOND

    def floor(self, micros: int) -> int:
        return micros - micros % self.span


class Period(models.Model):
    """Sums over a range of decision time. A change to one decision touches one period at each level."""

    model = models.ForeignKey(AlgorithmModel, models.CASCADE, related_name="periods", db_index=False)
    level = models.SmallIntegerField(choices=Level)
    first_id = models.UUIDField(help_text="The lower bound of the period's decision ids.")
    start = models.BigIntegerField(help_text="The time of first_id, in microseconds.")
    opened = models.BigIntegerField(
        null=True, help_text="The time of its first decision. Null if it has none."
    )
    end = models.BigIntegerField(default=0, help_text="The time just after the period's last decision.")
    stale_since = models.BigIntegerField(null=True, help_text="Set while it needs to be rebuilt.")
    due_at = models.BigIntegerField(
        null=True, help_text="When the first of the period's waiting decisions becomes a pull."
    )
    decisions = models.BigIntegerField(
        default=0, db_default=0, help_text="All the period's decisions, including excluded ones."
    )
    pulls = models.BigIntegerField(default=0)
    reward = models.FloatField(default=0)
    summary = models.BinaryField(default=b"")
    pairs = models.BinaryField(default=b"")
    cells = models.BinaryField(
        default=b"", help_text="Sums over groups of similar decisions: the input of the fit."
    )
    visitors = models.BinaryField(
        null=True,
        default=b"",
        help_text="The cells split by visitor attributes. Empty if none, null if too many.",
    )
    sides = models.BinaryField(
        null=True, help_text="Sums for the control group and for everyone else. Null without a control group."
    )
    metrics = models.BinaryField(null=True, help_text="Sums for each metric.")
    objective = models.BinaryField(
        null=True, help_text="The cells of each metric in the objective. Null without an objective."
    )

    class Meta:
        constraints = [models.UniqueConstraint(name="period_place", fields=["model", "level", "first_id"])]
        indexes = [
            models.Index(
                name="period_stale",
                fields=["model", "level", "stale_since"],
                condition=Q(stale_since__isnull=False),
            ),
            models.Index(name="period_due", fields=["model", "due_at"], condition=Q(due_at__isnull=False)),
        ]

    def __str__(self) -> str:
        return f"{Level(self.level).label} from {self.start}"


class Fit(models.Model):
    """A model's latest fitted `Evidence`, which score reads, and its segments. Times are in microseconds."""

    model = models.OneToOneField(AlgorithmModel, models.CASCADE, primary_key=True, related_name="fit")
    fitted_at = models.BigIntegerField(null=True, help_text="Null until a fit has succeeded.")
    model_updated_at = models.DateTimeField(
        null=True, help_text="The model's updated_at when it was fitted. A change calls for a new fit."
    )
    periods_rebuilt_at = models.BigIntegerField(
        default=0, help_text="Diagnosis.rebuilt_at when it was fitted. A change calls for a new fit."
    )

    segmented_for = models.BigIntegerField(
        null=True, help_text="The fitted_at of the fit that the segments came from."
    )
    segmented_at = models.BigIntegerField(default=0)
    segmenting_took = models.BigIntegerField(default=0)
    segments = models.JSONField(default=list)
    attribute_names = models.JSONField(default=list)
    # Last, since SQLite must read through a long column to reach those after it.
    evidence = models.BinaryField(default=b"", help_text="Empty while there is no reward to learn from.")

    def __str__(self) -> str:
        return str(self.pk)
