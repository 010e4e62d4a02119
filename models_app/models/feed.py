"""The order in which the ledger was written, which the feed follows."""

from django.db import models

from models_app.models.bandits import AlgorithmModel
from models_app.models.fields import InstantField


class FeedEntry(models.Model):
    """The events of one kind that one commit added to one model.

    A decision's id says when it was made, and not when it reached the disk, so the feed cannot follow ids.
    """

    class Kind(models.IntegerChoices):
        DECISION = 0
        OUTCOME = 1
        REPAIR = 2

    model = models.ForeignKey(
        AlgorithmModel, models.CASCADE, related_name="feed_entries", db_constraint=False, db_index=False
    )
    at = InstantField(help_text="The time of its first event.")
    kind = models.SmallIntegerField(choices=Kind)
    ids = models.BinaryField(help_text="Its events' ids in order, 16 bytes each.")

    class Meta:
        indexes = [models.Index(name="feed_model", fields=["model", "id"])]

    def __str__(self) -> str:
        return str(self.pk)
