"""The feed's tables, which record decisions, outcomes and repairs in the order they were committed."""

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

    # No foreign-key constraint, because the entry for a model's deletion outlives the model.
    model = models.ForeignKey(AlgorithmModel, related_name="feed_entries", **UNCHECKED)
    at = InstantField(help_text="The time of its first event.")
    kind = models.SmallIntegerField(choices=Kind)
    ids = models.BinaryField(
        help_text="The event ids in order: 16 bytes each, or compressed if packed_count is set."
    )
    packed_count = models.IntegerField(
        null=True, help_text="The number of ids if they are compressed, otherwise null."
    )
    writer = models.IntegerField(
        null=True, help_text="The random id of the connection that wrote it. Null counts as 0."
    )

    class Meta:
        indexes = [models.Index(name="feed_model", fields=["model", "id"])]

    def __str__(self) -> str:
        return str(self.pk)


class FeedWriter(models.Model):
    """A database connection that wrote feed entries which have since been deleted."""

    id = models.IntegerField(primary_key=True)
    through = models.BigIntegerField(help_text="The highest id among those entries.")

    def __str__(self) -> str:
        return str(self.pk)


class RepairEvent(models.Model):
    """A finished repair's event in the feed. It never holds a customer id."""

    id = models.UUIDField(primary_key=True)  # its prefix encodes the event's time
    entry_id = models.BigIntegerField()
    model = models.ForeignKey(AlgorithmModel, related_name="+", **UNCHECKED)
    model_uid = models.CharField(max_length=36)
    model_key = models.CharField(max_length=255)
    action = models.CharField(max_length=30)
    subject_id = models.BigIntegerField(
        null=True, help_text="The id of the repair, retraction or uploaded list."
    )
    arms = models.JSONField(
        default=list, help_text="The arms that the repair gave a new epoch or opening balance."
    )
    decisions = models.PositiveBigIntegerField(default=0, help_text="How many decisions the repair changed.")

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
    decisions = models.JSONField(
        help_text="Each decision's state after the repair. This copy survives pruning."
    )

    class Meta:
        indexes = [
            models.Index(name="repaired_batch_event", fields=["event", "id"]),
            models.Index(name="repaired_batch_model", fields=["model", "event"]),
        ]

    def __str__(self) -> str:
        return str(self.pk)
