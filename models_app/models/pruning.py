"""What stays of the decisions and outcomes that retention has deleted."""

from uuid import UUID

from django.db import models
from django.db.models import Q

from models_app.core.clock import lowest_id
from models_app.models.bandits import AlgorithmModel, Arm
from models_app.models.learning import Level

#: The levels of periods that are thinned out. Hours are kept for good, since they do not grow with traffic.
THINNED = (Level.DECISIONS, Level.MINUTE, Level.TEN_MINUTES)


class Pruning(models.Model):
    """How far each part of a model's pruning has got. Times are in microseconds.

    Searches start at the cursor, since on PostgreSQL deleted rows stay in an index until it is vacuumed.
    """

    model = models.OneToOneField(AlgorithmModel, models.CASCADE, primary_key=True, related_name="+")
    feed_through = models.BigIntegerField(default=0, help_text="The highest feed entry that was deleted.")
    cursor = models.BigIntegerField(default=0, help_text="Where the search for old decisions goes on.")
    decisions = models.BigIntegerField(default=0, help_text="How many were pruned.")
    outcomes = models.BigIntegerField(default=0, help_text="How many were deleted.")

    sealed_below = models.UUIDField(default=UUID(int=0), help_text="Periods before this id are final.")
    thinned_before = models.JSONField(default=list, help_text="For each of the finest levels, what is gone.")
    moved_keys = models.JSONField(default=dict, help_text="The arm keys that undoing a reset has replaced.")
    sets_read_through = models.BigIntegerField(
        default=0, help_text="Earlier decisions are in their eligible sets' used_at."
    )

    def __str__(self) -> str:
        return str(self.pk)

    def thinned(self, level: int) -> int:
        """The time before which this level's periods are gone, or about to be."""
        return int(self.thinned_before[level]) if level < len(self.thinned_before) else 0

    def sealed_edge(self, level: int) -> UUID:
        """Before this id, the level's periods have nothing left to be made from."""
        return UUID(lowest_id(self.thinned(level - 1))) if level else self.sealed_below

    @property
    def sealed_periods(self) -> Q:
        sealed = Q()
        for level in (*THINNED, Level.HOUR):
            first = lowest_id(self.thinned(level))
            sealed |= Q(level=level, first_id__gte=first, first_id__lt=self.sealed_edge(level))
        return sealed


class PrunedTotal(models.Model):
    """The pulls of one arm and epoch whose decisions were pruned."""

    arm = models.ForeignKey(Arm, models.CASCADE, related_name="pruned_totals", db_index=False)
    epoch = models.IntegerField()
    pulls = models.BigIntegerField(default=0)
    reward = models.FloatField(default=0)
    squares = models.FloatField(default=0)
    volume = models.FloatField(default=0, help_text="The sum of the rewards' sizes. It bounds rounding.")

    class Meta:
        constraints = [models.UniqueConstraint(name="pruned_total", fields=["arm", "epoch"])]

    def __str__(self) -> str:
        return f"{self.pulls} pulls"


class FingerprintPage(models.Model):
    """Some of the hashes by which an outcome for a pruned decision is known. See `ledger/fingerprints.py`."""

    model = models.ForeignKey(AlgorithmModel, models.CASCADE, related_name="+", db_index=False)
    lowest = models.BigIntegerField(help_text="It holds the subjects from here to the next page's.")
    entries = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(name="fingerprint_page", fields=["model", "lowest"])]

    def __str__(self) -> str:
        return str(self.lowest)
