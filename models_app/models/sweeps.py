"""How each sweep knows which models to visit. `catalog/visits.py` explains it.

No reference here has a constraint, so that writing a row never waits for a model that is locked.
"""

from django.db import models

from models_app.models.bandits import AlgorithmModel
from models_app.models.ledger import UNCHECKED


class Lane(models.IntegerChoices):
    """Why a model waits. Each lane gets an equal share of a sweep's time, however long the others are."""

    LIVE = 0  # it had traffic
    TIMED = 1  # the time has come that its last visit asked for
    EDITED = 2
    BACKGROUND = 3  # it is new or archived, or it is the daily round


class Change(models.Model):
    """Something happened to a model that the feed does not show."""

    model = models.ForeignKey(AlgorithmModel, related_name="+", **UNCHECKED)
    lane = models.SmallIntegerField(choices=Lane)
    sweep = models.CharField(max_length=50, help_text="The sweep that did it, if one did.")

    class Meta:
        indexes = [models.Index(name="change_model", fields=["model", "id"])]

    def __str__(self) -> str:
        return str(self.pk)


class Bookmark(models.Model):
    """How far a sweep has read the tables that tell of changes. Times are in microseconds."""

    sweep = models.CharField(max_length=50, primary_key=True)
    places = models.JSONField(default=dict, help_text="A catalog.changes.Place for each table.")
    saved_at = models.BigIntegerField(default=0)
    round_at = models.BigIntegerField(default=0, help_text="When it last queued every model.")

    def __str__(self) -> str:
        return self.sweep


class Visit(models.Model):
    """A visit that a sweep still owes a model. An idle model has none."""

    model = models.ForeignKey(AlgorithmModel, related_name="+", **UNCHECKED)
    sweep = models.CharField(max_length=50)
    lane = models.SmallIntegerField(choices=Lane)
    due_at = models.BigIntegerField(help_text="In microseconds. 0 is at once, whatever the clock says.")

    class Meta:
        indexes = [
            models.Index(name="visit_due", fields=["sweep", "due_at"]),
            models.Index(name="visit_model", fields=["sweep", "model"]),
        ]

    def __str__(self) -> str:
        return self.sweep
