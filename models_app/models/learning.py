"""Periods and fits. A period can be rebuilt from the ledger until retention seals it."""

from django.db import models
from django.db.models import Q

from models_app.core.clock import SECOND
from models_app.models.bandits import AlgorithmModel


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
    stale_since = models.BigIntegerField(null=True, help_text="Set while it needs to be rebuilt.")
    due_at = models.BigIntegerField(null=True, help_text="When the first of its waiting decisions is a pull.")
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
    metrics = models.BinaryField(null=True, help_text="Sums for each kind of outcome, up to the hour level.")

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
    """A model's evidence, as score reads it. Times are in microseconds."""

    model = models.OneToOneField(AlgorithmModel, models.CASCADE, primary_key=True, related_name="fit")
    fitted_at = models.BigIntegerField(null=True, help_text="Null until a fit has succeeded.")
    model_updated_at = models.DateTimeField(null=True, help_text="The model's, as that fit saw it.")
    periods_rebuilt_at = models.BigIntegerField(default=0, help_text="The diagnosis's, as that fit saw it.")

    segmented_for = models.BigIntegerField(null=True, help_text="The fitted_at that the segments go with.")
    segmented_at = models.BigIntegerField(default=0)
    segmenting_took = models.BigIntegerField(default=0)
    segments = models.JSONField(default=list)
    attribute_names = models.JSONField(default=list)
    # Last, since SQLite must read through a long column to reach those after it.
    evidence = models.BinaryField(default=b"", help_text="Empty while there is no reward to learn from.")

    def __str__(self) -> str:
        return str(self.pk)
