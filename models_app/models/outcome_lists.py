"""Lists from files: customers who were assigned offers, and outcomes that can be undone as a whole."""

from django.db import models

from models_app.core.clock import utcnow
from models_app.models.bandits import AlgorithmModel
from models_app.models.fields import InstantField
from models_app.models.ledger import UNCHECKED, Decision, Outcome


class UploadedList(models.Model):
    class State(models.TextChoices):
        COUNTED = "counted"
        UNDOING = "undoing"
        UNDONE = "undone"

    model = models.ForeignKey(AlgorithmModel, models.CASCADE, related_name="uploaded_lists")
    state = models.CharField(max_length=7, choices=State, default=State.COUNTED)
    digest = models.CharField(max_length=64, help_text="A hash of the file, to recognise a second upload.")
    rows = models.PositiveBigIntegerField()
    pruned = models.PositiveBigIntegerField(
        default=0,
        db_default=0,
        help_text="How many of its outcomes were pruned. An undo cannot remove those.",
    )
    created_at = models.DateTimeField(default=utcnow)
    created_by = models.TextField()

    def __str__(self) -> str:
        return f"Outcome list {self.pk}"


class ListedOutcome(models.Model):
    """Links an outcome to an uploaded list. The outcome is deleted when its last such list is undone.

    An outcome that was also reported directly has no link, so no undo deletes it.
    """

    upload = models.ForeignKey(UploadedList, models.CASCADE, related_name="listed", db_index=False)
    decision = models.ForeignKey(Decision, related_name="+", **UNCHECKED)
    outcome = models.ForeignKey(Outcome, related_name="+", **UNCHECKED)

    class Meta:
        indexes = [models.Index(name="listed_outcome", fields=["outcome"])]
        constraints = [models.UniqueConstraint(name="listed_once", fields=["upload", "decision", "outcome"])]

    def __str__(self) -> str:
        return self.outcome_id.hex


class AssignedList(models.Model):
    """A list of customers that was given offers. Its outcomes come later, all at once."""

    model = models.ForeignKey(AlgorithmModel, models.CASCADE, related_name="assigned_lists", db_index=False)
    digest = models.CharField(max_length=64, help_text="A hash that identifies the list if it is run again.")
    at = InstantField(help_text="The time just before the list's first decision.")
    rows = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(name="assigned_list", fields=["model", "digest"])]

    def __str__(self) -> str:
        return f"{self.rows} customers"
