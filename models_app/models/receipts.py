"""Counts of outcomes by status, and a log of the duplicate and rejected ones, which the ledger lacks."""

from django.db import models

from models_app.models.bandits import AlgorithmModel
from models_app.models.fields import InstantField


class Tally(models.Model):
    """Counts of a model's outcomes by status for one minute. Old minutes are merged into days."""

    COUNTS = ("recorded", "duplicate", "ignored", "rejected", "late", "rewarded")

    model = models.ForeignKey(
        AlgorithmModel, models.CASCADE, related_name="tallies", db_constraint=False, db_index=False
    )
    start = InstantField()
    recorded = models.BigIntegerField(default=0)
    duplicate = models.BigIntegerField(default=0)
    ignored = models.BigIntegerField(default=0)
    rejected = models.BigIntegerField(default=0)
    late = models.BigIntegerField(default=0, help_text="How many of the ignored outcomes were late.")
    rewarded = models.BigIntegerField(
        default=0, help_text="How many of the recorded outcomes had a value above 0."
    )

    class Meta:
        constraints = [models.UniqueConstraint(name="tally_start", fields=["model", "start"])]

    def __str__(self) -> str:
        return str(self.start)


class RefusedOutcome(models.Model):
    """A duplicate or rejected outcome. Only a model's latest are kept, for the operator to read."""

    #: How many are kept of each status. Anyone can send a beacon, so refused beacons are kept apart.
    KEPT = {"rejected": 10_000, "duplicate": 10_000, "beacon": 1000}

    model = models.ForeignKey(AlgorithmModel, models.CASCADE, related_name="refusals", db_constraint=False)
    received_at = InstantField()
    status = models.TextField()
    code = models.TextField(null=True)
    message = models.TextField(null=True)
    name = models.TextField(null=True)
    recommendation_id = models.TextField(null=True)
    offer_id = models.TextField(null=True)
    customer_id = models.TextField(null=True)

    class Meta:
        db_table = "models_app_bounce"
        indexes = [models.Index(name="refusal_status", fields=["model", "status", "id"])]

    def __str__(self) -> str:
        return self.code or self.status
