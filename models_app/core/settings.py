"""A model's settings. Each is declared only here, for the API, the forms and the policies alike."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import Field, dataclass, field, fields, replace
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple

from typing_extensions import TypedDict

from models_app.core.accounting import NOT_PRESENTED, POSITIVE, REFUND, Rules
from models_app.core.clock import SECOND
from models_app.core.wording import exact_duration
from models_app.errors import Invalid, Message

MAX_REWARD = 1e12
MAX_PERSONALIZED = 32
CONTROL_SHARE, LEAST_CONTROL_SHARE, MOST_CONTROL_SHARE = 0.1, 0.001, 0.999
LEAST_LOSS, MOST_LOSS = 0.0001, 0.5
SCRIPT_OUTCOMES = ("impression", "click", "dismiss")
# The API and the forms choose how to take a setting by its type.
Seconds = Annotated[float, "seconds"]
OfferId = Annotated[str, "offer id"]
OutcomeName = Annotated[str, "outcome name"]
AttributeName = Annotated[str, "attribute name"]
AutoOrNumber = Annotated[Literal["auto"] | float, "auto or number"]
Goal = Literal["click", "purchase", "revenue"]


class Control(TypedDict):
    offerId: str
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
    personalize_by: list[AttributeName] = setting(
        [], "Serving", "Personalise by", "Names in attributes that may change the choice. Auto only."
    )
    sticky_seconds: Seconds = seconds(0, "Serving", "Sticky", "How long a customer keeps the same decision.")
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
        "A share of visitors always gets this offer, which shows what the bandit earns over it. "
        "{none} is no control group.",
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

    def page_outcomes(self, *, from_browser: bool = True) -> Sequence[str]:
        """The outcomes that a page may report, for a decision made with a browser key or by a server."""
        if self.beacon_outcomes is None:
            return SCRIPT_OUTCOMES if from_browser else ()
        return self.beacon_outcomes

    def rules(self) -> Rules:
        wait = self.reward_wait_seconds
        return Rules(
            continuous=self.continuous,
            outcome_rewards=self.outcome_rewards,
            wait=None if wait is None else round(wait * SECOND),
            require_impression=self.require_impression,
            attribution=round(self.attribution_seconds * SECOND),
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
        """Refuses `personalizeBy` for any policy but `auto`, since the others would silently ignore it."""
        if self.personalize_by and model_type != "auto":
            raise Invalid(
                Message("only the auto policy reads attributes. Leave this empty, or make {modelType} auto."),
                field=("config", "personalizeBy"),
            )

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
        known = self.rules().names
        for name in self.beacon_outcomes or ():
            if name not in known:
                raise Invalid(
                    f"{name!r} is unknown. Use any of {', '.join(known)}.", field=("config", "beaconOutcomes")
                )


def goal_settings(goal: Goal, attribution_seconds: float = Settings.attribution_seconds) -> dict[str, Any]:
    """The settings that a goal gives a new model, by field name."""
    if goal == "click":
        return {}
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
