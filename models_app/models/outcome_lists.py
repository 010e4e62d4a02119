"""What files leave behind: assigned lists, outcomes that can be undone as a whole, and users' answers."""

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
    file_name = models.TextField(default="", db_default="")
    rows = models.PositiveBigIntegerField()
    pruned = models.PositiveBigIntegerField(
        default=0,
        db_default=0,
        help_text="How many of its outcomes were pruned. An undo cannot remove those.",
    )
    created_at = models.DateTimeField(default=utcnow)
    created_by = models.TextField()

    def __str__(self) -> str:
        return f"Outcome list {self.pk}" + (f" ({self.file_name})" if self.file_name else "")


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
    ended_at = InstantField(null=True, help_text="The time just after its last, if that is known.")
    name = models.TextField(default="", db_default="", help_text="The wave's name, or else the file's.")
    rows = models.BigIntegerField()
    rows_done = models.BigIntegerField(
        default=0, db_default=0, help_text="How far the file was gone through, with rows that got no offer."
    )

    class Meta:
        constraints = [models.UniqueConstraint(name="assigned_list", fields=["model", "digest"])]

    def __str__(self) -> str:
        return f"{self.rows} customers"


class FileAnswers(models.Model):
    """How a user said to read a file, kept for the model's next file with the same headings."""

    model = models.ForeignKey(AlgorithmModel, models.CASCADE, related_name="file_answers", db_index=False)
    headings = models.CharField(max_length=64, help_text="A hash of the operation and of the headings.")
    outcome = models.TextField(help_text="The outcome that the file was said to report, if any.")
    answers = models.JSONField()
    used_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(name="file_answers", fields=["model", "headings", "outcome"])]

    def __str__(self) -> str:
        return self.headings
