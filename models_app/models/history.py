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
    customer_ids = models.JSONField(
        null=True, help_text="The customers to retract, or null for any. Erasure removes ids from the list."
    )
    browser_addresses = models.JSONField(
        null=True, help_text="The hashed addresses to retract, or null for any decision."
    )
    offer_ids = models.JSONField(null=True)
    recommendation_ids = models.JSONField(null=True)
    last_id = models.UUIDField(
        null=True,
        help_text="The model's newest decision at the time of the request. Later ones are not covered.",
    )
    decisions = models.PositiveBigIntegerField(default=0)
    awaiting = models.PositiveBigIntegerField(
        default=0, help_text="How many covered decisions were not yet pulls."
    )
    returned = models.PositiveBigIntegerField(null=True, help_text="How many pulls the undo brought back.")
    pruned = models.PositiveBigIntegerField(
        default=0,
        db_default=0,
        help_text="How many covered decisions were pruned later. An undo cannot bring them back.",
    )
    pruned_before = models.DateTimeField(
        null=True,
        help_text="Set if the filters reached decisions before this time, which were already pruned.",
    )
    removed = models.JSONField(default=dict, help_text="The pulls and reward taken from each offer.")
    arms = models.JSONField(default=dict, help_text="Each arm's counts before and after the retraction.")
    created_at = models.DateTimeField(default=utcnow)
    created_by = models.TextField()
    undone_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"Retraction {self.pk}"

    @property
    def out_of_reach(self) -> str | None:
        """A warning for the user if pruning limits this retraction or its undo."""
        sentences = []
        if self.pruned_before:
            sentences.append(
                f"Decisions from before {self.pruned_before:%Y-%m-%d %H:%M:%S} UTC have been pruned, "
                "so it cannot reach those, and any that counted still do."
            )
        if self.pruned:
            sentences.append(
                f"Retention has since pruned {counted(self.pruned, 'decision')} that it covers, "
                "which no undo brings back."
            )
        return " ".join(sentences) or None

    @property
    def is_all_pruned(self) -> bool:
        return 0 < self.decisions == self.pruned

    @property
    def pulls(self) -> int:
        """How many pulls it removed. Covered decisions that were not pulls are not included."""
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
        Snapshot,
        models.SET_NULL,
        null=True,
        related_name="+",
        help_text="A snapshot of the counts just before the change.",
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
        help_text="By arm id, the epoch and opening balance before and after. A new arm has no before."
    )
    excess_pulls = models.BigIntegerField(help_text="How much the repair changed the model's excess_pulls.")
    imports = models.JSONField(
        help_text="The model's Import rows before the repair, and the one that it added."
    )
    obstacle = models.TextField(
        blank=True, help_text="Why the repair can no longer be undone. Usually empty."
    )
    returned = models.JSONField(default=dict, help_text="The pulls and reward that its undo gave each offer.")
    undone_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"Repair {self.pk}"


class RepairRun(models.Model):
    """A long repair that is under way, and how far it has got. See `repairs/runner.py`."""

    model = models.ForeignKey(AlgorithmModel, models.CASCADE, related_name="repair_runs")
    action = models.CharField(max_length=30, help_text="The kind of repair, named as in the feed.")
    subject_id = models.BigIntegerField(
        null=True, help_text="The id of the retraction, repair or uploaded list."
    )
    cursor = models.UUIDField(default=UUID(int=0), help_text="Decisions up to this id are done.")
    started_at = InstantField(default=utcnow)
    resume_at = InstantField(
        default=0, help_text="When the worker takes over, unless the run makes progress first."
    )

    def __str__(self) -> str:
        return self.action


class Import(models.Model):
    """A file that is part of a model's opening balance, remembered so that it cannot be added twice."""

    model = models.ForeignKey(AlgorithmModel, models.CASCADE, related_name="imports")
    digest = models.CharField(max_length=64, help_text="A hash of the file and of the counts read from it.")
    epochs = models.PositiveBigIntegerField(
        help_text="The sum of the arms' epochs at import. A higher sum now means a reset since."
    )

    def __str__(self) -> str:
        return self.digest
