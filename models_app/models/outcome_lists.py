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
    digest = models.CharField(max_length=64, help_text="A hash of the file. The same file is the same list.")
    rows = models.PositiveBigIntegerField()
    pruned = models.PositiveBigIntegerField(
        default=0, db_default=0, help_text="Its outcomes that were pruned, which no undo takes out."
    )
    created_at = models.DateTimeField(default=utcnow)
    created_by = models.TextField()

    def __str__(self) -> str:
        return f"Outcome list {self.pk}"


class ListedOutcome(models.Model):
    """An outcome that rests on a list. It is deleted when the last list that holds it is undone.

    An outcome that also came another way has no such row, and so it stays.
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
    digest = models.CharField(max_length=64, help_text="The same when the list is run again.")
    at = InstantField(help_text="Just before its first decision.")
    rows = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(name="assigned_list", fields=["model", "digest"])]

    def __str__(self) -> str:
        return f"{self.rows} customers"
