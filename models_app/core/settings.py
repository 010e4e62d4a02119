"""A model's settings. Each is declared only here, for the API, the forms and the policies alike."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import Field, dataclass, field, fields, replace
from functools import cache, cached_property
from typing import Annotated, Any, Literal, NamedTuple, NotRequired

from typing_extensions import TypedDict

from models_app.core.accounting import BUILT_IN, NOT_PRESENTED, POSITIVE, REFUND, Rules
from models_app.core.clock import SECOND
from models_app.core.limits import VIEWS, Limit, LimitSetting, Meter
from models_app.core.metrics import AMOUNT_SUFFIX, Metric, MetricSetting
from models_app.core.wording import exact_duration
from models_app.errors import Invalid, Message

MAX_REWARD = 1e12
MAX_PERSONALIZED = 32
CONTROL_SHARE, LEAST_CONTROL_SHARE, MOST_CONTROL_SHARE = 0.1, 0.001, 0.999
LEAST_LOSS, MOST_LOSS = 0.0001, 0.5
#: The policies that learn from the fit, and so can follow attributes and an objective.
FIT_POLICIES = ("auto", "find_best")
#: The settings that a challenger has of its own.
CHALLENGER_SETTINGS = ("epsilon", "decayRate", "initialValue", "minEpsilon", "personalizeBy")
SCRIPT_OUTCOMES = ("impression", "click", "dismiss")
# The API and the forms choose how to take a setting by its type.
Seconds = Annotated[float, "seconds"]
OfferId = Annotated[str, "offer id"]
OutcomeName = Annotated[str, "outcome name"]
AttributeName = Annotated[str, "attribute name"]
MetricName = Annotated[str, "metric name"]
AutoOrNumber = Annotated[Literal["auto"] | float, "auto or number"]
Goal = Literal["click", "purchase", "revenue", "rating"]


class Control(TypedDict):
    """The held-out side gets one offer, or else a challenger: a `modelType` and `CHALLENGER_SETTINGS`."""

    offerId: NotRequired[str]
    policy: NotRequired[dict[str, Any]]
    share: float


class FinishWhen(TypedDict, total=False):
    at: str
    decisions: int
    expectedLoss: float
    winner: Literal[True]


class About(NamedTuple):
    """A setting's help text and numeric range. `{none}` in `meaning` is Null in the API, Blank on a form."""

    section: str
    label: str
    meaning: str
    low: float
    high: float


def setting(
    default: Any,
    section: str = "",
    label: str = "",
    meaning: str = "",
    *,
    low: float = -math.inf,
    high: float = math.inf,
) -> Any:
    metadata = {"about": About(section, label, meaning, low, high)}
    if isinstance(default, list | dict):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


def seconds(default: float | None, *words: str) -> Any:
    return setting(default, *words, low=0, high=1e9)


@dataclass(frozen=True, kw_only=True)
class PolicySettings:
    """What every policy reads."""

    min_epsilon: float = setting(
        0.01, "Exploration", "Minimum epsilon", "Exploration never decays below this share.", low=0, high=1
    )
    reward_type: Literal["binary", "continuous"] = setting(
        "binary",
        "Rewards",
        "Reward type",
        "Rewards from 0 to 1, or amounts such as revenue. Fixed once there are pulls.",
    )


@dataclass(frozen=True, kw_only=True)
class EpsilonGreedySettings:
    epsilon: float = setting(
        0.1, "Exploration", "Epsilon (ε)", "The share of decisions that explore, before decay.", low=0, high=1
    )
    decay_rate: float = setting(
        0.001, "Exploration", "Decay rate", "ε is divided by 1 + this × the total pulls.", low=0, high=1e6
    )
    initial_value: float | None = setting(
        1.0,
        "Exploration",
        "Initial value",
        "The score of an arm with no pulls and no prior. {none} ranks it first.",
        low=-MAX_REWARD,
        high=MAX_REWARD,
    )


@dataclass(frozen=True, kw_only=True)
class Settings(PolicySettings, EpsilonGreedySettings):
    """A model's whole `config`."""

    outcome_rewards: dict[OutcomeName, float] = setting(
        {}, "Rewards", "Outcome rewards", "Adds outcome names, or changes their rewards."
    )
    reward_cap: AutoOrNumber | None = setting(
        "auto",
        "Rewards",
        "Reward cap",
        "The most that one decision teaches a continuous model: a number, or auto to find it from the "
        "model's own rewards. {none} is no cap.",
        low=1e-9,
        high=MAX_REWARD,
    )
    reward_wait_seconds: Seconds | None = seconds(
        10,
        "Rewards",
        "Reward wait",
        "Silence this long counts as reward 0. {none} counts only answered decisions.",
    )
    require_impression: bool = setting(
        False, "Rewards", "Require impression", "Silence counts only after an impression."
    )
    attribution_seconds: Seconds = seconds(
        604_800, "Rewards", "Attribution", "How long after its decision an outcome counts."
    )
    metrics: dict[MetricName, MetricSetting] = setting(
        {}, "Metrics", "Metrics", "Adds to the metrics that outcomes give by themselves, or redefines those."
    )
    objective: dict[MetricName, float] | None = setting(
        None,
        "Metrics",
        "Objective",
        "Weights by metric. Auto and Find the best then seek the highest weighted sum of the metrics' means. "
        "{none} is the reward.",
    )
    baseline: OfferId | None = setting(
        None,
        "Metrics",
        "Baseline",
        "The offer that the others are compared with. {none} is the control offer, or else the oldest "
        "active arm.",
    )
    personalize_by: list[AttributeName] = setting(
        [],
        "Serving",
        "Personalise by",
        "Names in attributes, or paths such as user.plan, that may change the choice. Only for Auto and "
        "Find the best.",
    )
    sticky_seconds: Seconds = seconds(0, "Serving", "Sticky", "How long a customer keeps the same decision.")
    limits: list[LimitSetting] = setting(
        [], "Serving", "Limits", "Caps, stock and budgets that hold for each arm alike, beside its own."
    )
    auto_add_arms: bool = setting(
        False, "Serving", "Add arms automatically", "Unknown offers that callers send become arms."
    )
    fallback_offer: OfferId | None = setting(
        None, "Serving", "Fallback offer", "Served while paused. {none} serves the leader."
    )
    control: Control | None = setting(
        None,
        "Control group",
        "Control offer",
        "A share of visitors always gets this offer, or a challenger's choice, which shows what the model "
        "earns over it. {none} is no control group.",
    )
    beacon_outcomes: list[OutcomeName] | None = setting(
        None,
        "Serving",
        "Beacon outcomes",
        "Outcomes that browsers may report without a key. {none} is impression, click and dismiss, for "
        "decisions made with a browser key.",
    )
    finish_when: FinishWhen | None = setting(
        None,
        "Finishing",
        "Finish when",
        "The worker ships the best offer at the first of these that is met. {none} goes on for good.",
    )
    retention_seconds: Seconds | None = seconds(
        None,
        "Storage",
        "Retention",
        "Older decisions and outcomes are deleted for good, while counts and charts stay. "
        "At least the attribution. Add as long as delivery can take: an outcome that arrives after its "
        "decision is deleted is lost, even if it happened in time. {none} keeps everything.",
    )

    @classmethod
    def from_json(cls, config: Mapping[str, Any]) -> "Settings":
        """Loads a stored `config`. Settings that it lacks take their defaults."""
        return cls(**values_for(cls, config))

    def as_json(self) -> dict[str, Any]:
        return {key: getattr(self, each.name) for key, each in settings_of(Settings).items()}

    @property
    def continuous(self) -> bool:
        return self.reward_type == "continuous"

    @property
    def retention(self) -> int | None:
        """`retention_seconds` in microseconds."""
        return None if self.retention_seconds is None else round(self.retention_seconds * SECOND)

    @property
    def control_offer(self) -> str | None:
        return self.control.get("offerId") if self.control else None

    @cached_property
    def challenger(self) -> "Challenger | None":
        """The policy that serves the held-out side. What it leaves out is the default, not the model's."""
        if not (self.control and (policy := self.control.get("policy"))):
            return None
        defaults = Settings().changed({"reward_type": self.reward_type}).as_json()
        own = values_for(Settings, {key: policy.get(key, defaults[key]) for key in CHALLENGER_SETTINGS})
        return Challenger(policy["modelType"], replace(self, control=None, **own))

    @cached_property
    def learned_attributes(self) -> list[str]:
        """The attributes that the fit learns from: those that the model or its challenger chooses by."""
        theirs = self.challenger.settings.personalize_by if self.challenger else []
        return list(dict.fromkeys([*self.personalize_by, *theirs]))

    @cached_property
    def declared_metrics(self) -> list[Metric]:
        return [Metric.of(name, self.metrics[name]) for name in sorted(self.metrics)]

    @cached_property
    def objective_metrics(self) -> list[tuple[Metric, float]]:
        """The objective's metrics with their weights. Empty if the model seeks the reward."""
        return [(self._metric(name), weight) for name, weight in sorted((self.objective or {}).items())]

    @property
    def seeks_amounts(self) -> bool:
        """Whether what the model seeks is an amount, and not a rate."""
        if not self.objective:
            return self.continuous
        return [(metric.kind, weight) for metric, weight in self.objective_metrics] != [("rate", 1)]

    @cached_property
    def guarded(self) -> dict[str, Metric]:
        """The metrics that have a guardrail, by name."""
        return {metric.name: metric for metric in self.declared_metrics if metric.is_guarded}

    @cached_property
    def protects_baseline(self) -> bool:
        """Whether a guardrail compares arms with the baseline, which must then keep being served."""
        return any(metric.max_worse is not None for metric in self.declared_metrics)

    def _metric(self, name: str) -> Metric:
        if (metric := self._metric_named(name)) is None:
            text = Message("{name!r} is no metric. Add it to {metrics}, or name an outcome.", name=name)
            raise Invalid(text, field=("config", "objective"))
        return metric

    def _metric_named(self, name: str) -> Metric | None:
        for metric in self.declared_metrics:
            if metric.name.lower() == name.lower():
                return metric
        known, outcome = self.rules().names, name.lower()
        if outcome in known:
            return Metric.automatic("rate", outcome)
        return (
            Metric.automatic("amount", sold)
            if (sold := outcome.removesuffix(AMOUNT_SUFFIX)) in known
            else None
        )

    def limits_of(self, own: str) -> list[Limit]:
        """An arm's limits: its `own`, which is JSON or blank, and then the model's."""
        return [Limit(self._meter(each), each) for each in (*json.loads(own or "[]"), *self.limits)]

    def binding_limits(self, own: str) -> tuple[Limit, ...]:
        """`limits_of`, with only the lowest limit on each meter."""
        if (found := self._binding.get(own)) is None:
            highest_first = sorted(self.limits_of(own), key=lambda limit: -limit.setting["max"])
            found = self._binding[own] = tuple({limit.meter.id: limit for limit in highest_first}.values())
        return found

    def caps_of(self, own: str) -> list[Limit]:
        """An arm's binding limits for each customer."""
        return [limit for limit in self.binding_limits(own) if limit.meter.per_customer]

    @cached_property
    def _binding(self) -> dict[str, tuple[Limit, ...]]:
        return {}

    def _meter(self, limit: LimitSetting) -> Meter:
        name, seconds = limit["of"].lower(), limit.get("seconds")
        counts = name if name == VIEWS or name in self.rules().names else self._metric_named(name)
        if counts is None:
            known = ", ".join([VIEWS, *self.rules().names, *self.metrics])
            raise ValueError(f"{limit['of']!r} is no outcome or metric of this model. Use one of: {known}.")
        return Meter(
            counts, None if seconds is None else round(seconds * SECOND), limit.get("perCustomer", False)
        )

    def check_limits(self, own: str) -> None:
        """Raises ValueError if these settings cannot keep one of an arm's limits."""
        for meter, limit in self.limits_of(own):
            if meter.window and self.retention and meter.window > self.retention:
                window, kept = (exact_duration(each / SECOND) for each in (meter.window, self.retention))
                raise ValueError(f"its window of {window} is longer than the retention, which is {kept}.")
            if isinstance(meter.counts, str) and limit["max"] % 1:
                raise ValueError(f"{limit['of']} is counted, so its limit must be a whole number.")

    def page_outcomes(self, *, from_browser: bool = True) -> Sequence[str]:
        """The outcomes that a page may report, for a decision made with a browser key or by a server."""
        if self.beacon_outcomes is None:
            return SCRIPT_OUTCOMES if from_browser else ()
        return self.beacon_outcomes

    def rules(self) -> Rules:
        return self._rules

    @cached_property
    def _rules(self) -> Rules:
        wait, metrics = self.reward_wait_seconds, self.declared_metrics
        named = {name for metric in metrics for name in metric.outcomes}
        return Rules(
            continuous=self.continuous,
            outcome_rewards=self.outcome_rewards,
            wait=None if wait is None else round(wait * SECOND),
            require_impression=self.require_impression,
            attribution=round(self.attribution_seconds * SECOND),
            unrewarded=tuple(sorted(named.difference(BUILT_IN, [REFUND], self.outcome_rewards))),
            measures={metric.name.lower(): metric.name for metric in metrics if metric.kind == "measure"},
        )

    def changed(self, changes: dict[str, Any]) -> "Settings":
        """These settings with validated changes applied, and checked against each other."""
        new = replace(self, **changes)
        # The default `initial_value` follows the reward type: 1.0 is not optimistic for revenue.
        if new.continuous != self.continuous and "initial_value" not in changes:
            new = replace(new, initial_value=None if new.continuous else 1.0)
        new._check()
        return new

    def check_policy(self, model_type: str) -> None:
        """Refuses the settings that this policy, or the challenger, would silently ignore."""
        remedy = "Leave this empty, or make {modelType} auto or find_best."
        if model_type not in FIT_POLICIES and self.personalize_by:
            text = Message(f"{model_type} does not read attributes. {remedy}")
            raise Invalid(text, field=("config", "personalizeBy"))
        if model_type not in FIT_POLICIES and self.objective:
            text = Message(f"{model_type} does not follow an objective. {remedy}")
            raise Invalid(text, field=("config", "objective"))
        if self.challenger and (rival := self.challenger.model_type) not in FIT_POLICIES:
            path = ("config", "control", "policy")
            if self.challenger.settings.personalize_by:
                text = Message(f"{rival} does not read attributes. {remedy}")
                raise Invalid(text, field=(*path, "personalizeBy"))
            if self.objective and rival != "fixed_split":
                why = f"{rival} would seek the reward, not the objective. Use auto, find_best or fixed_split."
                raise Invalid(why, field=(*path, "modelType"))

    def _check(self) -> None:
        if self.retention_seconds is not None and self.retention_seconds < self.attribution_seconds:
            text = Message(
                "this must be at least {attributionSeconds}, which is {least}, "
                "or decisions would be deleted while their outcomes can still count.",
                least=exact_duration(self.attribution_seconds),
            )
            raise Invalid(text, field=("config", "retentionSeconds"))
        path = ("config", "outcomeRewards")
        for name, reward in self.outcome_rewards.items():
            if name == NOT_PRESENTED or (name == REFUND and not self.continuous):
                raise Invalid(f"the name {name} has a fixed meaning. Choose another.", field=path)
            if not self.continuous and not 0 <= reward <= 1:
                raise Invalid(Message("send 0 to 1, or make {rewardType} continuous."), field=(*path, name))
        if len({metric.key for metric, _ in self.objective_metrics}) < len(self.objective_metrics):
            raise Invalid("two of these are the same metric. Weigh it once.", field=("config", "objective"))
        try:
            self.check_limits("")
        except ValueError as error:
            raise Invalid(str(error), field=("config", "limits")) from None
        known = self.rules().names
        for name in self.beacon_outcomes or ():
            if name not in known:
                raise Invalid(
                    f"{name!r} is unknown. Use any of {', '.join(known)}.", field=("config", "beaconOutcomes")
                )


class Challenger(NamedTuple):
    model_type: str
    settings: Settings


def goal_settings(goal: Goal, attribution_seconds: float = Settings.attribution_seconds) -> dict[str, Any]:
    """The settings that a goal gives a new model, by field name."""
    if goal == "click":
        return {}
    if goal == "rating":
        rating = {"kind": "rate", "outcomes": ["thumbs_up"], "among": ["thumbs_up", "thumbs_down"]}
        return {"metrics": {"rating": rating}, "objective": {"rating": 1.0}}
    return {
        "reward_type": "continuous" if goal == "revenue" else "binary",
        "outcome_rewards": dict.fromkeys(POSITIVE, 0.0) | {"convert": 1.0, "purchase": 1.0},
        # A purchase comes after several visits, which must all have shown the offer that gets the credit.
        "sticky_seconds": attribution_seconds,
    }


@cache
def settings_of(holder: type) -> dict[str, Field[Any]]:
    """The fields of `Settings` or of a policy, by their names in `config`."""
    return {re.sub("_(.)", lambda match: match[1].upper(), each.name): each for each in fields(holder)}


def values_for(holder: type, config: Mapping[str, Any]) -> dict[str, Any]:
    """Those values of `config` that `Settings` or a policy has a field for, by field name."""
    return {each.name: config[key] for key, each in settings_of(holder).items() if key in config}


def about(each: Field[Any]) -> About:
    return each.metadata["about"]
