"""What has been used of the arms' limits."""

from django.db import models
from django.db.models import Q

from models_app.core.limits import EVERYONE, NEVER
from models_app.models.bandits import AlgorithmModel, Arm


class Usage(models.Model):
    """A part of what one meter shows for one arm. `catalog/usage.py` says how the rows add up."""

    model = models.ForeignKey(
        AlgorithmModel, models.CASCADE, related_name="usage", db_constraint=False, db_index=False
    )
    customer = models.BigIntegerField(help_text="A hash of the customer's id, or 0 for all customers.")
    due_at = models.BigIntegerField(help_text="When the amount leaves its window, in microseconds.")
    arm = models.ForeignKey(Arm, models.DO_NOTHING, related_name="+", db_constraint=False, db_index=False)
    meter = models.BigIntegerField(help_text="A hash of what is counted, and in which window.")
    amount = models.FloatField()

    class Meta:
        constraints = [
            models.UniqueConstraint(name="usage", fields=["model", "customer", "due_at", "arm", "meter"])
        ]
        indexes = [
            models.Index(
                name="usage_expiry",
                fields=["model", "due_at"],
                condition=Q(customer__gt=EVERYONE, due_at__lt=NEVER),
            )
        ]

    def __str__(self) -> str:
        return f"{self.amount:g} used"
