"""Models and their arms."""

import json
from functools import cached_property
from typing import get_args
from uuid import uuid4

from django.db import models
from django.db.models import Q

from models_app.core import Policy, clock, limit_wording, make_policy
from models_app.core.arm_rows import ArmRow, frees_in_time
from models_app.core.eligibility import availability
from models_app.core.settings import Settings
from models_app.core.wording import distinct_names
from models_app.models.fields import InstantField, TidyOfferField
from models_app.schemas.features import Value
from models_app.schemas.models import ArmStatus, ModelStatus
from models_app.schemas.types import MAX_ARMS


def new_uid() -> str:
    return str(uuid4())


class AlgorithmModel(models.Model):
    """A bandit. Its row holds no counter, and is the lock under which its decisions and arms change."""

    TYPES = {
        "epsilon_greedy": "Eps-greedy",
        "thompson_bandit": "Thompson",
        "auto": "Auto",
        "find_best": "Find the best",
        "fixed_split": "Fixed split",
    }
    STATUSES = {status: status.capitalize() for status in get_args(ModelStatus)}

    uid = models.CharField("id", max_length=36, unique=True, default=new_uid, editable=False)
    key = models.CharField(max_length=255, unique=True)
    name = models.CharField(max_length=255, blank=True)
    description = models.TextField(blank=True)
    model_type = models.CharField(max_length=20, choices=TYPES, default="auto")
    status = models.CharField(max_length=10, choices=STATUSES, default="active")
    config = models.JSONField()
    # As JSON text, since PostgreSQL's jsonb type would reorder its keys. See catalog/layouts.py.
    factors = models.TextField(blank=True, default="", db_default="", editable=False)
    excess_pulls = models.PositiveBigIntegerField(
        default=0,
        help_text="Pulls given at creation that belong to no arm. They count towards epsilon's decay.",
    )
    opening_is_uneven = models.BooleanField(
        default=False,
        db_default=False,
        editable=False,
        help_text="Whether the arms' opening balances are known not to be like for like.",
    )
    meter_starts = models.IntegerField(
        default=0,
        db_default=0,
        editable=False,
        help_text="How often it has begun to count views anew. Scores that take no lock check it.",
    )
    limits_outcomes = models.BooleanField(
        default=False,
        db_default=False,
        editable=False,
        help_text="Whether any of its limits counts outcomes. Otherwise respond need not look.",
    )
    control_changed_at = InstantField(null=True, blank=True, editable=False)
    shipped_offer = models.CharField(max_length=255, null=True, blank=True, editable=False)
    ships_by_segment = models.BooleanField(default=False, db_default=False, editable=False)
    result = models.JSONField(null=True, blank=True, editable=False)  # a core.finishing.Result
    report = models.JSONField(null=True, blank=True, editable=False)  # a schemas.reports.FinishReport
    announced_winner = models.TextField(default="", db_default="", editable=False)
    silence_check_at = InstantField(
        null=True,
        blank=True,
        editable=False,
        help_text="When to check next whether only successes are reported. Null once a wait has been chosen.",
    )
    pruned_before = InstantField(
        null=True,
        blank=True,
        editable=False,
        help_text="Every pruned decision is older than this. Null if none was pruned.",
    )
    created_at = models.DateTimeField(auto_now_add=True)
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        verbose_name = "model"
        constraints = [
            models.CheckConstraint(name="model_status", condition=Q(status__in=get_args(ModelStatus)))
        ]

    def __str__(self) -> str:
        return self.name or self.key

    def get_absolute_url(self) -> str:
        return f"/models/{self.key}/"

    @property
    def settings(self) -> Settings:
        return Settings.from_json(self.config)

    @cached_property
    def labels(self) -> dict[str, str]:
        """What the pages call each offer, for the active arms and the newest others."""
        arms = self.arms.order_by("status", "-id").values_list("offer_id", "label")[: MAX_ARMS + 100]
        return distinct_names(dict(arms))

    @property
    def continuous(self) -> bool:
        return bool(self.config["rewardType"] == "continuous")

    @property
    def policy(self) -> Policy:
        return make_policy(self.model_type, self.config)


class _OverdueCount(models.Func):
    """As SQL text, since every `model.arms` builds this, and a `Subquery` is far slower to build."""

    template = """(SELECT COALESCE(SUM(w.decisions), 0) FROM models_app_waitcount w
        WHERE (w.model_id, w.arm_id, w.epoch) = (%(expressions)s) AND w.due_at <= %(now)d)"""
    output_field = models.BigIntegerField()


class ArmManager(models.Manager["Arm"]):
    def get_queryset(self) -> models.QuerySet["Arm"]:
        """Reads each arm's overdue decisions in the same statement, so that `Arm.pulls` is up to date."""
        overdue = _OverdueCount("model", "id", "epoch", now=clock.now())
        return super().get_queryset().annotate(overdue_pulls=overdue)  # type: ignore[no-redef]


class Arm(models.Model):
    """An offer's running totals: its opening balance plus this epoch's counted decisions, pruned or not."""

    STATUSES = {status: status.capitalize() for status in get_args(ArmStatus)}

    model = models.ForeignKey(AlgorithmModel, models.CASCADE, related_name="arms")
    offer_id = models.CharField(max_length=255)
    tidy_id = TidyOfferField(default="", editable=False)
    label = models.CharField(max_length=255, blank=True)
    status = models.CharField(max_length=10, choices=STATUSES, default="active")
    starts_at = InstantField(null=True, blank=True)
    ends_at = InstantField(null=True, blank=True)
    weight = models.FloatField(default=1, db_default=1, help_text="Its part of a fixed split.")
    features = models.TextField(
        blank=True, default="", db_default="", help_text="What the offer is like, as a JSON object, or blank."
    )
    retired_by_factors = models.BooleanField(
        default=False,
        db_default=False,
        editable=False,
        help_text="Whether it was retired by leaving the layout, and so comes back with its values.",
    )
    audience = models.TextField(
        blank=True, default="", db_default="", help_text="Who may get it, as a JSON object, or blank for all."
    )
    limits = models.TextField(blank=True, default="", db_default="", help_text="A JSON list, or blank.")
    exhausted_until = InstantField(
        null=True, blank=True, editable=False, help_text="Until this time, one of its limits is used up."
    )
    withheld_by = models.CharField(
        max_length=255,
        blank=True,
        default="",
        db_default="",
        help_text="The metric whose guardrail it broke.",
    )
    released_at = InstantField(null=True, blank=True, help_text="Guardrails judge it from this time on.")
    payload_digest = models.CharField(max_length=32, blank=True, db_default="", default="", editable=False)
    epoch = models.PositiveIntegerField(
        default=0, help_text="Goes up at each reset or restore. Only decisions of the current epoch count."
    )
    reset_at = models.DateTimeField(null=True, blank=True)

    stored_pulls = models.PositiveBigIntegerField(
        default=0,
        db_column="pulls",
        help_text="Pulls, except the overdue decisions still in wait counts. Read `pulls` instead.",
    )
    total_reward = models.FloatField(default=0)
    total_squares = models.FloatField(default=0)
    # The rounding errors of the two totals, kept so that removing a huge reward does not lose the small ones.
    reward_remainder = models.FloatField(default=0, db_default=0)
    squares_remainder = models.FloatField(default=0, db_default=0)
    opening_pulls = models.PositiveBigIntegerField(default=0)
    opening_reward = models.FloatField(default=0)
    opening_squares = models.FloatField(
        null=True,
        default=0,
        help_text="The opening balance's sum of squared rewards. Null if it was not given.",
    )
    peak_reward = models.FloatField(
        default=0,
        help_text="The largest absolute reward added since the last reset. It bounds rounding error.",
    )

    prior_alpha = models.FloatField(null=True, blank=True)
    prior_beta = models.FloatField(null=True, blank=True)
    last_learned_at = InstantField(null=True, blank=True)

    #: A new payload's JSON, or "" for none, until it is saved with the arm.
    unsaved_payload: str | None = None
    #: Unanswered decisions whose wait is over and that are not yet in `stored_pulls`. `ArmManager` sets this.
    overdue_pulls = 0

    objects = ArmManager()

    class Meta:
        ordering = ["id"]
        indexes = [
            models.Index(name="arm_tidy_id", fields=["tidy_id", "model"]),
            models.Index(name="arm_model_status", fields=["model", "status"]),
        ]
        constraints = [
            models.UniqueConstraint(name="arm_offer", fields=["offer_id", "model"]),
            models.CheckConstraint(name="arm_status", condition=Q(status__in=get_args(ArmStatus))),
            models.CheckConstraint(
                name="arm_prior",
                condition=Q(prior_alpha=None, prior_beta=None)
                | Q(prior_alpha__isnull=False, prior_beta__isnull=False, prior_alpha__gt=0, prior_beta__gt=0),
            ),
        ]

    def __str__(self) -> str:
        return self.offer_id

    @property
    def pulls(self) -> int:
        return self.stored_pulls + self.overdue_pulls

    @pulls.setter
    def pulls(self, pulls: int) -> None:
        self.stored_pulls = pulls - self.overdue_pulls

    @property
    def counts(self) -> ArmRow:
        """The arm's counts and prior, in the form that `arm_stats` takes."""
        totals = self.pulls, self.total_reward, self.total_squares
        opening = self.opening_pulls, self.opening_reward, self.opening_squares
        identity = self.pk, self.model_id, self.offer_id, self.status, self.epoch
        prior = self.prior_alpha, self.prior_beta
        return ArmRow(*identity, *totals, *opening, *prior, weight=self.weight, features=self.features)

    @property
    def feature_values(self) -> dict[str, Value]:
        return dict(json.loads(self.features or "{}"))

    @property
    def availability(self) -> str:
        return availability(
            self.status, self.starts_at, self.ends_at, clock.utcnow(), self.withheld_by, self.exhausted_until
        )

    @property
    def state(self) -> str:
        """`availability` in words."""
        until, end = (at and clock.to_micros(at) for at in (self.exhausted_until, self.ends_at))
        return limit_wording.state(self.availability, frees_in_time(until, end))

    @property
    def mean(self) -> float | None:
        return self.total_reward / self.pulls if self.pulls else None

    @property
    def known_squares(self) -> float | None:
        """The sum of squared rewards, unless the opening balance came without it."""
        return None if self.opening_squares is None else self.total_squares

    @property
    def prior(self) -> dict[str, float] | None:
        if self.prior_alpha is None or self.prior_beta is None:
            return None
        return {"alpha": self.prior_alpha, "beta": self.prior_beta}


class WaitCount(models.Model):
    """How many of an arm's unanswered decisions become pulls at one time. See `ledger/wait_counts.py`."""

    model = models.ForeignKey(
        AlgorithmModel, models.CASCADE, related_name="wait_counts", db_constraint=False, db_index=False
    )
    arm = models.ForeignKey(Arm, models.DO_NOTHING, related_name="+", db_constraint=False, db_index=False)
    epoch = models.IntegerField()
    due_at = models.BigIntegerField(help_text="When the decisions' wait ends, in microseconds.")
    shard = models.SmallIntegerField(
        help_text="Spreads one count over several rows, so that writers seldom block each other."
    )
    decisions = models.BigIntegerField(help_text="This shard's part of the count. It can be negative.")

    class Meta:
        constraints = [
            models.UniqueConstraint(name="wait_count", fields=["model", "arm", "epoch", "due_at", "shard"])
        ]

    def __str__(self) -> str:
        return f"{self.decisions} decisions"


class Payload(models.Model):
    """An offer's content, as JSON text. PostgreSQL's jsonb type would reorder its keys."""

    arm = models.OneToOneField(Arm, models.CASCADE, primary_key=True, related_name="+")
    json = models.TextField()

    def __str__(self) -> str:
        return self.json
