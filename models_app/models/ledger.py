"""The record: every decision and every outcome.

Most references here have no foreign-key constraint, which would cost a lookup and a shared lock on a busy row
for every insert. Rows are written and deleted under their model's lock. A plain score holds no
lock, but writes its eligible set too, and that one constraint stops it if the model has just been deleted.
"""

from datetime import datetime
from functools import cached_property
from typing import Any, Self
from uuid import UUID

from django.db import models
from django.db.models import Q

from models_app.core import clock
from models_app.core.accounting import exclusion, has_result
from models_app.core.clock import to_micros
from models_app.core.slots import list_id
from models_app.models.bandits import AlgorithmModel, Arm
from models_app.models.fields import InstantField, MatchField
from models_app.models.packed_sets import set_members

UNCHECKED: dict[str, Any] = {"on_delete": models.DO_NOTHING, "db_constraint": False, "db_index": False}
STILL_SET_ASIDE = Q(set_aside__isnull=False, retractions=0)


class EligibleSet(models.Model):
    """The arms that a decision chose among. Each distinct set is stored once, under its hash."""

    id = models.BigIntegerField(primary_key=True)
    model = models.ForeignKey(AlgorithmModel, models.CASCADE, related_name="eligible_sets")
    listed = models.JSONField(db_column="arm_ids", help_text="The arm ids. Empty if they are in `packed`.")
    packed = models.BinaryField(null=True, help_text="The arm ids of a long set, compressed.")
    used_at = models.BigIntegerField(
        null=True, help_text="The time of the latest decision that pruning has seen use this set."
    )

    class Meta:
        indexes = [models.Index(name="eligible_set_use", fields=["model", "used_at"])]

    def __str__(self) -> str:
        return f"{len(self.arm_ids)} arms"

    @cached_property
    def arm_ids(self) -> list[int]:
        return set_members(self.model_id, self.listed, self.packed).tolist()


class Decision(models.Model):
    id = models.UUIDField("recommendation", primary_key=True)  # holds its time, and sorts by it
    model = models.ForeignKey(
        AlgorithmModel, models.CASCADE, related_name="decisions", db_constraint=False, db_index=False
    )
    arm = models.ForeignKey(Arm, related_name="decisions", **UNCHECKED)
    due_at = InstantField(
        null=True, help_text="When its wait ends. From then on it is a pull, even with no outcome."
    )
    reward = models.FloatField(default=0)

    # These five are null in a decision that an outcome created without a score.
    eligible_set = models.ForeignKey(EligibleSet, null=True, related_name="+", **UNCHECKED)
    propensity = models.FloatField(null=True)
    score = models.FloatField(null=True)
    epsilon = models.FloatField(null=True)
    explored = models.BooleanField(null=True)

    paused = models.BooleanField(default=False, help_text="Made while the model was paused.")
    finished = models.BooleanField(
        null=True, help_text="True if it was made after the model finished. `paused` is then true too."
    )
    joinable = models.BooleanField(
        default=True, help_text="Whether an outcome can be matched to it by customer id."
    )
    claimable = models.BooleanField(
        default=False,
        help_text="It has had no customer or outcome, so any outcome for its offer may claim it.",
    )
    impressed = models.BooleanField(default=False)
    answered = models.BooleanField(default=False)
    settled = models.BooleanField(
        default=False, help_text="Its result is in, so it is a pull without waiting, unless excluded."
    )
    not_presented = models.BooleanField(default=False)
    epoch = models.IntegerField(help_text="Its arm's epoch when it was made.")
    retractions = models.IntegerField(default=0, help_text="How many retractions cover it.")
    customer_id = models.TextField(null=True)
    attributes = models.JSONField(null=True, help_text="In a ranked list, only the top slot has them.")
    browser_address = models.BigIntegerField(
        null=True,
        help_text="For a browser key's decision, a keyed hash of the visitor's address, or 0 if that is "
        "unknown or erased. Null for a server's.",
    )
    set_aside = models.SmallIntegerField(
        null=True,
        help_text="Set if it counts but teaches nothing, since its customer (1) or its browser address (2) "
        "would outweigh the other visitors.",
    )

    rank = models.SmallIntegerField(
        null=True, help_text="Its position in a ranked list, from 1. Null for a score."
    )
    details = models.JSONField(
        null=True, help_text="Extra fields of a ranked list's request, in its top slot, or a flag's channel."
    )
    holdout = models.BooleanField(
        null=True, help_text="Whether the visitor was in the control group. Null if no control applied."
    )

    class Meta:
        # No index has a column that an outcome changes, unless the decision had no customer. PostgreSQL can
        # then update the row without writing to any index, if the new version fits in the same page.
        indexes = [
            models.Index(name="decision_model", fields=["model", "id"]),
            models.Index(
                name="decision_customer",
                fields=["model", "customer_id", "id"],
                condition=Q(customer_id__isnull=False),
            ),
            # Two, so that the search for a server's anonymous decision never passes over browsers'.
            models.Index(
                name="decision_claimable",
                fields=["arm", "id"],
                condition=Q(claimable=True, browser_address__isnull=True),
            ),
            models.Index(
                name="decision_claimable_browser",
                fields=["arm", "id"],
                condition=Q(claimable=True, browser_address__isnull=False),
            ),
            models.Index(name="decision_set_aside", fields=["model", "id"], condition=STILL_SET_ASIDE),
        ]
        constraints = [
            models.CheckConstraint(
                name="decision_ranges", condition=Q(retractions__gte=0, propensity__gte=0, propensity__lte=1)
            )
        ]

    def __str__(self) -> str:
        return self.id.hex

    @property
    def decided_at(self) -> datetime:
        return clock.to_datetime(clock.instant_of(self.id.hex))

    @property
    def list_id(self) -> str | None:
        return list_id(self.id.hex, self.rank) if self.rank else None

    @property
    def has_result(self) -> bool:
        return has_result(self.settled, self.due_at and to_micros(self.due_at), clock.now())

    @property
    def exclusion(self) -> str | None:
        """Why it is outside the counts: reset, paused, finished, not_presented or retracted."""
        return exclusion(self, self.arm.epoch)


class OutcomeQuerySet(models.QuerySet["Outcome"]):
    """Orders a model's outcomes by `received_at` and then id, which matches the `outcome_time` index.

    That is the same order as by id. The index is smaller than one on ids, since a commit's outcomes share a
    time.
    """

    def oldest_first(self) -> Self:
        return self.order_by("received_at", "id")

    def newest_first(self) -> Self:
        return self.oldest_first().reverse()

    def orphans(self) -> Self:
        """Outcomes whose decisions were pruned. They are kept for the feed until their own retention ends."""
        return self.filter(pruned_decision__isnull=False)

    def after(self, received_at: datetime | int, id_: UUID) -> Self:
        """The outcomes that sort after this time and id, whether or not that outcome still exists."""
        return self.filter(received_at__gte=received_at).exclude(received_at=received_at, id__lte=id_)


class Outcome(models.Model):
    """An outcome that was recorded or ignored. Its two unique constraints are why none counts twice."""

    id = models.UUIDField("interaction", primary_key=True)  # sorts by received_at
    model = models.ForeignKey(
        AlgorithmModel, models.CASCADE, related_name="outcomes", db_constraint=False, db_index=False
    )
    decision = models.ForeignKey(Decision, related_name="outcomes", **UNCHECKED)
    received_at = InstantField()
    happened_at = InstantField(null=True, help_text="The timestamp that it was sent with.")
    reward = models.FloatField(null=True)
    conversion_value = models.FloatField(null=True)
    worth = models.FloatField(
        null=True, help_text="The reward that it stood for under the model's settings when it arrived."
    )
    name = models.TextField(help_text="The outcome's name, such as click. Empty if only a reward was sent.")
    key = models.TextField(
        help_text="Its idempotency key, hashed since it may hold a customer id. Empty if none."
    )
    matched_by = MatchField()
    reason = models.TextField(null=True, help_text="Why it was ignored. Null if it was recorded.")
    measures = models.JSONField(
        null=True, help_text="Those of its measures that its decision did not have yet."
    )
    details = models.JSONField(null=True)
    pruned_decision = models.JSONField(
        null=True, help_text="Once its decision is pruned, the facts that the feed gives about that decision."
    )

    objects = OutcomeQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(name="outcome_time", fields=["model", "received_at"]),
            models.Index(
                name="outcome_orphan", fields=["model", "id"], condition=Q(pruned_decision__isnull=False)
            ),
        ]
        constraints = [
            models.UniqueConstraint(name="outcome_name", fields=["decision", "name", "key"]),
            models.UniqueConstraint(name="outcome_key", fields=["model", "key"], condition=Q(key__gt="")),
        ]

    def __str__(self) -> str:
        return self.id.hex

    @property
    def status(self) -> str:
        return "ignored" if self.reason else "recorded"

    @property
    def title(self) -> str:
        """Its name, or what was sent in place of one."""
        return self.name or ("measures" if self.reward is None else "reward")


class ScoreKey(models.Model):
    """Maps a score's idempotency key to its decision, or to the last slot of its list.

    With sticky scoring, several keys can map to the same decision.
    """

    model = models.ForeignKey(
        AlgorithmModel, models.CASCADE, related_name="score_keys", db_constraint=False, db_index=False
    )
    key = models.TextField()
    decision = models.ForeignKey(Decision, related_name="+", **UNCHECKED)

    class Meta:
        indexes = [models.Index(name="score_key_decision", fields=["model", "decision"])]
        constraints = [models.UniqueConstraint(name="score_key", fields=["model", "key"])]

    def __str__(self) -> str:
        return self.key
