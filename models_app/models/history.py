"""Repairs, imports, and who changed what."""

from uuid import UUID

from django.db import models

from models_app.core.clock import utcnow
from models_app.core.wording import counted
from models_app.models.bandits import AlgorithmModel
from models_app.models.fields import InstantField
from models_app.models.ledger import UNCHECKED, Decision
from models_app.models.snapshots import Snapshot


class Retraction(models.Model):
    """Decisions taken out of the counts. It is applied and undone in batches, and resumes after a crash."""

    class State(models.TextChoices):
        APPLYING = "applying"
        APPLIED = "applied"
        UNDOING = "undoing"
        UNDONE = "undone"

    model = models.ForeignKey(AlgorithmModel, models.CASCADE, related_name="retractions")
    state = models.CharField(max_length=8, choices=State, default=State.APPLYING)
    start = models.DateTimeField("from", null=True)
    end = models.DateTimeField("to", null=True)
    customer_ids = models.JSONField(null=True, help_text="Null is any customer. Erasure can empty the list.")
    offer_ids = models.JSONField(null=True)
    recommendation_ids = models.JSONField(null=True)
    last_id = models.UUIDField(null=True, help_text="The model's newest decision when this was asked for.")
    decisions = models.PositiveBigIntegerField(default=0)
    awaiting = models.PositiveBigIntegerField(default=0, help_text="Those that were yet to become pulls.")
    returned = models.PositiveBigIntegerField(null=True, help_text="The pulls that its undo brought back.")
    pruned = models.PositiveBigIntegerField(
        default=0, db_default=0, help_text="Its decisions that were pruned since, which no undo brings back."
    )
    pruned_before = models.DateTimeField(
        null=True, help_text="It asked for older decisions, which were gone."
    )
    removed = models.JSONField(default=dict, help_text="The pulls and reward taken from each offer.")
    arms = models.JSONField(default=dict, help_text="Each arm before and after.")
    created_at = models.DateTimeField(default=utcnow)
    created_by = models.TextField()
    undone_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"Retraction {self.pk}"

    @property
    def out_of_reach(self) -> str | None:
        """What retention has kept it, or its undo, from doing."""
        said = []
        if self.pruned_before:
            said.append(
                f"Decisions from before {self.pruned_before:%Y-%m-%d %H:%M:%S} UTC have been pruned, "
                "so it cannot reach those, and any that counted still do."
            )
        if self.pruned:
            said.append(
                f"Retention has since pruned {counted(self.pruned, 'decision')} that it covers, "
                "which no undo brings back."
            )
        return " ".join(said) or None

    @property
    def is_all_pruned(self) -> bool:
        return 0 < self.decisions == self.pruned

    @property
    def pulls(self) -> int:
        """How many of its decisions it took out of the counts. The others were not in them."""
        return sum(pulls for pulls, _ in self.removed.values())


class RetractedDecision(models.Model):
    """One decision that a retraction covers, so that an undo is exact even after an erasure."""

    retraction = models.ForeignKey(Retraction, models.CASCADE, related_name="covered", db_index=False)
    decision = models.ForeignKey(Decision, related_name="+", **UNCHECKED)

    class Meta:
        constraints = [models.UniqueConstraint(name="retracted_once", fields=["retraction", "decision"])]

    def __str__(self) -> str:
        return self.decision_id.hex


class AuditEntry(models.Model):
    """One change by a person or a key. It outlives its model, and never holds a customer id."""

    model = models.ForeignKey(AlgorithmModel, models.SET_NULL, null=True, related_name="audit_entries")
    model_key = models.CharField(max_length=255, blank=True)
    at = models.DateTimeField(default=utcnow, db_index=True)
    actor = models.TextField()
    about_user = models.CharField(
        max_length=150, blank=True, db_default="", help_text="The login that was changed, if any."
    )
    action = models.CharField(max_length=30)
    summary = models.TextField()
    snapshot = models.ForeignKey(
        Snapshot, models.SET_NULL, null=True, related_name="+", help_text="The counts just before."
    )

    class Meta:
        verbose_name_plural = "audit trail"

    def __str__(self) -> str:
        return self.summary


class BalanceRepair(models.Model):
    """A reset, restore or import: what it replaced, so that it can be undone."""

    class State(models.TextChoices):
        APPLIED = "applied"
        UNDOING = "undoing"
        UNDONE = "undone"

    model = models.ForeignKey(AlgorithmModel, models.CASCADE, related_name="repairs")
    entry = models.OneToOneField(AuditEntry, models.CASCADE, related_name="repair")
    state = models.CharField(max_length=8, choices=State, default=State.APPLIED)
    arms = models.JSONField(
        help_text="By id, each changed arm's start before and after. Before is null if new."
    )
    excess_pulls = models.BigIntegerField(help_text="What it added to the model's.")
    imports = models.JSONField(help_text="The model's imports before it, and the one that it made.")
    obstacle = models.TextField(blank=True, help_text="Why it can never be undone, if it cannot.")
    returned = models.JSONField(default=dict, help_text="The pulls and reward that its undo gave each offer.")
    undone_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"Repair {self.pk}"


class RepairRun(models.Model):
    """A long repair that is under way, and how far it has got. See `repairs/runner.py`."""

    model = models.ForeignKey(AlgorithmModel, models.CASCADE, related_name="repair_runs")
    action = models.CharField(max_length=30, help_text="As the feed names it.")
    subject_id = models.BigIntegerField(null=True, help_text="Of the retraction, repair or list.")
    cursor = models.UUIDField(default=UUID(int=0), help_text="Decisions up to this id are done.")
    started_at = InstantField(default=utcnow)
    resume_at = InstantField(default=0, help_text="The worker takes the run over at this time.")

    def __str__(self) -> str:
        return self.action


class Import(models.Model):
    """A file that is part of a model's opening balance, remembered so that it cannot be added twice."""

    model = models.ForeignKey(AlgorithmModel, models.CASCADE, related_name="imports")
    digest = models.CharField(max_length=64, help_text="A hash of the file and of the counts read from it.")
    epochs = models.PositiveBigIntegerField(help_text="The sum of the arms' epochs, which any reset raises.")

    def __str__(self) -> str:
        return self.digest
