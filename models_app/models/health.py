"""What the worker concludes about each model, and the alerts that follow from it."""

from django.db import models
from django.db.models import Q

from models_app.models.bandits import AlgorithmModel
from models_app.models.fields import InstantField


class Diagnosis(models.Model):
    """A model's latest refresh: its results, its errors, and the lease of the worker that is running one.

    Times are in microseconds.
    """

    model = models.OneToOneField(AlgorithmModel, models.CASCADE, primary_key=True, related_name="diagnosis")
    lease = models.UUIDField(null=True)
    leased_until = InstantField(null=True)
    rests_until = models.BigIntegerField(default=0, help_text="No refresh starts before this time.")
    errors = models.JSONField(default=dict, help_text="The error of each step that failed when it last ran.")
    rebuilt_at = models.BigIntegerField(
        default=0, help_text="When one of the model's periods was last rebuilt."
    )

    summed = models.JSONField(
        default=list,
        db_default=[],
        help_text="What the periods are being summed for. Wanting more rebuilds them.",
    )
    # The overview sorts and filters by these.
    severity = models.CharField(
        max_length=8,
        null=True,
        help_text="The severity of the model's worst finding. Empty if it has no findings.",
    )
    urgency = models.SmallIntegerField(
        default=0, help_text="A sort key for the worst finding: higher is worse, and 0 means no findings."
    )
    pulls = models.BigIntegerField(default=0)
    last_outcome_at = models.BigIntegerField(default=0)

    diagnosed_at = InstantField(null=True)
    since = models.BigIntegerField(
        default=0, help_text="The time of the last reset before this diagnosis. A newer reset outdates it."
    )
    findings = models.JSONField(default=list)
    lift_sums = models.JSONField(null=True)

    class Meta:
        indexes = [
            models.Index(name="diagnosis_leased", fields=["leased_until"], condition=Q(lease__isnull=False)),
            models.Index(name="diagnosis_time", fields=["diagnosed_at"]),
        ]

    def __str__(self) -> str:
        return str(self.pk)


class AnnouncedFindings(models.Model):
    """The findings that the webhook has been told are open, for one model or for the worker."""

    scope = models.CharField(max_length=10, primary_key=True)  # the model's primary key, or "worker"
    # The row outlives its model, until the webhook has been told that the findings are closed.
    model = models.ForeignKey(
        AlgorithmModel, models.SET_NULL, null=True, related_name="+", db_constraint=False
    )
    version = models.BigIntegerField(default=0)
    findings = models.JSONField(default=dict)

    class Meta:
        db_table = "models_app_announced"

    def __str__(self) -> str:
        return self.scope


class Alert(models.Model):
    """A message that the webhook has yet to accept."""

    payload = models.JSONField()
    created_at = InstantField()
    attempts = models.IntegerField(default=0)
    next_attempt_at = InstantField(null=True, help_text="Null once it has been given up on.")
    problem = models.CharField(max_length=200, default="", help_text="Why the last attempt failed.")
    refused = models.BooleanField(
        default=False, help_text="The webhook is up and turned this one down, so later alerts need not wait."
    )

    def __str__(self) -> str:
        about = self.payload
        cleared = "Cleared. " if about["event"] == "cleared" else ""
        return f"{cleared}{about['modelKey'] or 'Kaireon'}: {about['title']}"
