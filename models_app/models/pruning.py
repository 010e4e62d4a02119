"""Pruning's progress, and the totals and fingerprints that replace the rows it has deleted."""

from uuid import UUID

from django.db import models
from django.db.models import Q

from models_app.core.clock import lowest_id
from models_app.models.bandits import AlgorithmModel, Arm
from models_app.models.learning import Level

#: The levels whose old periods are deleted. Hours are kept for good, since they do not grow with traffic.
THINNED = (Level.DECISIONS, Level.MINUTE, Level.TEN_MINUTES)


class Pruning(models.Model):
    """How far each part of a model's pruning has got. Times are in microseconds.

    Searches start at the cursor, since on PostgreSQL deleted rows stay in an index until it is vacuumed.
    """

    model = models.OneToOneField(AlgorithmModel, models.CASCADE, primary_key=True, related_name="+")
    feed_through = models.BigIntegerField(default=0, help_text="The highest feed entry that was deleted.")
    cursor = models.BigIntegerField(
        default=0, help_text="The time from which to look for more decisions to prune."
    )
    decisions = models.BigIntegerField(default=0, help_text="How many decisions have been pruned.")
    outcomes = models.BigIntegerField(default=0, help_text="How many outcomes have been pruned.")

    sealed_below = models.UUIDField(default=UUID(int=0), help_text="Periods before this id are final.")
    thinned_before = models.JSONField(
        default=list, help_text="For each THINNED level, the time before which its periods are deleted."
    )
    moved_keys = models.JSONField(
        default=dict, help_text="Maps arm keys in sealed periods to their new keys after a reset was undone."
    )
    sets_read_through = models.BigIntegerField(
        default=0, help_text="Decisions before this time are reflected in EligibleSet.used_at."
    )

    def __str__(self) -> str:
        return str(self.pk)

    def thinned(self, level: int) -> int:
        """The time before which this level's periods are gone, or about to be."""
        return int(self.thinned_before[level]) if level < len(self.thinned_before) else 0

    def sealed_edge(self, level: int) -> UUID:
        """The id before which this level's periods cannot be rebuilt, because their sources are deleted."""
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
    volume = models.FloatField(
        default=0, help_text="The sum of absolute rewards, which bounds the rounding error."
    )

    class Meta:
        constraints = [models.UniqueConstraint(name="pruned_total", fields=["arm", "epoch"])]

    def __str__(self) -> str:
        return f"{self.pulls} pulls"


class FingerprintPage(models.Model):
    """A sorted page of the hashes that identify pruned rows. See `ledger/fingerprints.py`."""

    model = models.ForeignKey(AlgorithmModel, models.CASCADE, related_name="+", db_index=False)
    lowest = models.BigIntegerField(help_text="The lower bound of the subject hashes on this page.")
    entries = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(name="fingerprint_page", fields=["model", "lowest"])]

    def __str__(self) -> str:
        return str(self.lowest)
