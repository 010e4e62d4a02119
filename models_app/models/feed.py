"""The order in which the ledger was written, which the feed follows."""

from django.db import models
from django.db.models import Q

from models_app.models.bandits import AlgorithmModel
from models_app.models.fields import InstantField
from models_app.models.ledger import UNCHECKED


class FeedEntry(models.Model):
    """The events of one kind that one commit added to one model.

    A decision's id says when it was made, and not when it reached the disk, so the feed cannot follow ids.
    """

    class Kind(models.IntegerChoices):
        DECISION = 0
        OUTCOME = 1
        REPAIR = 2

    # The entry that tells of a model's deletion outlives it.
    model = models.ForeignKey(AlgorithmModel, related_name="feed_entries", **UNCHECKED)
    at = InstantField(help_text="The time of its first event.")
    kind = models.SmallIntegerField(choices=Kind)
    ids = models.BinaryField(help_text="Its events' ids in order, 16 bytes each.")
    packed_count = models.IntegerField(null=True, help_text="How many ids there are, if they are packed.")

    class Meta:
        indexes = [models.Index(name="feed_model", fields=["model", "id"])]

    def __str__(self) -> str:
        return str(self.pk)


class RepairEvent(models.Model):
    """A repair that has ended, as the feed tells of it. It never holds a customer id."""

    id = models.UUIDField(primary_key=True)  # holds its time
    entry_id = models.BigIntegerField()
    model = models.ForeignKey(AlgorithmModel, related_name="+", **UNCHECKED)
    model_uid = models.CharField(max_length=36)
    model_key = models.CharField(max_length=255)
    action = models.CharField(max_length=30)
    subject_id = models.BigIntegerField(null=True, help_text="Of the repair, retraction or list.")
    arms = models.JSONField(default=list, help_text="Those that it gave a new epoch or opening balance.")
    decisions = models.PositiveBigIntegerField(default=0, help_text="How many its batches hold.")

    class Meta:
        indexes = [
            models.Index(name="repair_event_model", fields=["model", "entry_id"]),
            models.Index(name="repair_event_deleted", fields=["model_key"], condition=Q(action="delete")),
        ]

    def __str__(self) -> str:
        return self.id.hex


class RepairedBatch(models.Model):
    """The decisions that one transaction of a repair changed. It has no event until the repair ends."""

    model = models.ForeignKey(AlgorithmModel, models.CASCADE, related_name="+", db_index=False)
    event = models.ForeignKey(RepairEvent, models.CASCADE, null=True, related_name="batches", db_index=False)
    action = models.CharField(max_length=30)
    subject_id = models.BigIntegerField(null=True)
    size = models.IntegerField()
    decisions = models.JSONField(help_text="As it left them, for when their rows have been pruned.")

    class Meta:
        indexes = [
            models.Index(name="repaired_batch_event", fields=["event", "id"]),
            models.Index(name="repaired_batch_model", fields=["model", "event"]),
        ]

    def __str__(self) -> str:
        return str(self.pk)
