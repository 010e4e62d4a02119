"""Counts of outcomes by status, and a log of the duplicate and rejected ones, which the ledger lacks."""

from django.db import models

from models_app.models.bandits import AlgorithmModel
from models_app.models.fields import InstantField


class Tally(models.Model):
    """Counts of what a model was sent in one minute. Old minutes are merged into days."""

    COUNTS = (
        "recorded", "duplicate", "ignored", "rejected",
        "late", "rewarded", "from_pages", "pruned", "placeholder_ids",
    )  # fmt: skip

    model = models.ForeignKey(
        AlgorithmModel, models.CASCADE, related_name="tallies", db_constraint=False, db_index=False
    )
    start = InstantField()
    shard = models.SmallIntegerField(
        default=0, help_text="0 for outcomes. Scores use the others, so that they never wait for respond."
    )
    recorded = models.BigIntegerField(default=0)
    duplicate = models.BigIntegerField(default=0)
    ignored = models.BigIntegerField(default=0)
    rejected = models.BigIntegerField(default=0)
    late = models.BigIntegerField(default=0, help_text="How many of the ignored outcomes were late.")
    rewarded = models.BigIntegerField(
        default=0, help_text="How many of the recorded outcomes had a value above 0."
    )
    from_pages = models.BigIntegerField(
        default=0, help_text="How many of the rejected outcomes came as beacons, or with a browser key."
    )
    pruned = models.BigIntegerField(
        default=0, help_text="How many of the rejected outcomes were in time for a decision that was pruned."
    )
    placeholder_ids = models.BigIntegerField(
        default=0, help_text="How many scores had a customer id such as undefined."
    )

    class Meta:
        constraints = [models.UniqueConstraint(name="tally_start", fields=["model", "start", "shard"])]

    def __str__(self) -> str:
        return str(self.start)


class RefusedOutcome(models.Model):
    """A duplicate or rejected outcome. Only the latest are kept, for the operator to read.

    A rejection that could have been meant for several models is *unplaced*. It has no model, and no customer
    id either, since nobody could say whose erasure should reach it.
    """

    #: How many a model keeps of each status. Anyone can send a beacon, so refused beacons are kept apart.
    KEPT = {"rejected": 10_000, "duplicate": 10_000, "beacon": 1000}
    #: How many unplaced ones are kept in all.
    KEPT_UNPLACED = {"rejected": 1000, "beacon": 100}

    model = models.ForeignKey(
        AlgorithmModel, models.CASCADE, null=True, related_name="refusals", db_constraint=False
    )
    received_at = InstantField()
    status = models.TextField()
    code = models.TextField(null=True)
    message = models.TextField(null=True)
    name = models.TextField(null=True)
    recommendation_id = models.TextField(null=True)
    offer_id = models.TextField(null=True)
    customer_id = models.TextField(null=True)
    scope = models.TextField(
        null=True,
        help_text="If it is unplaced, the models that it could be for: keys or prefixes, with spaces "
        "between. Empty for any model.",
    )
    pruned_age = models.BigIntegerField(
        null=True,
        help_text="If it was in time for a decision that was pruned, the least age of that decision, in "
        "microseconds.",
    )

    class Meta:
        db_table = "models_app_bounce"
        indexes = [models.Index(name="refusal_status", fields=["model", "status", "id"])]

    def __str__(self) -> str:
        return self.code or self.status
