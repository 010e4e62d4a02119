"""The worker's queue. `catalog/due.py` writes it, and `worker/schedule.py` reads it."""

from django.db import models

from models_app.models.bandits import AlgorithmModel
from models_app.models.ledger import UNCHECKED


class Due(models.Model):
    """A reason to refresh a model: a change that has happened, or a timer.

    Rows are only inserted and deleted, so writers never wait for each other or for a locked model.
    """

    AT_ONCE = 0

    model = models.ForeignKey(AlgorithmModel, related_name="+", **UNCHECKED)
    at = models.BigIntegerField(help_text="When a timer goes off, in microseconds. 0 for a change.")
    made_at = models.BigIntegerField(help_text="When the row was inserted. Used to measure the worker's lag.")
    second = models.BigIntegerField(
        null=True, help_text="The Unix second in which the changed decisions were made, if any changed."
    )

    class Meta:
        indexes = [
            models.Index(name="due_time", fields=["at"]),
            models.Index(name="due_model", fields=["model", "at"]),
        ]

    def __str__(self) -> str:
        return str(self.pk)
