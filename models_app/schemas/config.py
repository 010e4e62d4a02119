"""A model's settings and their defaults."""

from typing import Annotated, Any, Literal

from pydantic import Field

from models_app.core.accounting import NOT_PRESENTED, REFUND, Rules
from models_app.core.clock import SECOND
from models_app.errors import Invalid
from models_app.schemas.base import Schema
from models_app.schemas.types import Id, OutcomeName, Reward, Seconds, Share

DecayRate = Annotated[float, Field(ge=0, le=1e6)]


class Config(Schema):
    epsilon: Share = Field(0.1, description="The share of decisions that explore, before decay.")
    decay_rate: DecayRate = Field(0.001, description="ε is divided by 1 + decayRate × totalPulls.")
    min_epsilon: Share = Field(0.01, description="Exploration never decays below this share.")
    initial_value: Reward | None = Field(
        1.0, description="The score of an arm with no pulls and no prior. Null ranks it first."
    )
    reward_type: Literal["binary", "continuous"] = Field(
        "binary", description="Rewards from 0 to 1, or amounts such as revenue. Fixed once there are pulls."
    )
    outcome_rewards: dict[OutcomeName, Reward] = Field(
        default_factory=dict, max_length=1000, description="Adds outcome names, or changes their rewards."
    )
    reward_wait_seconds: Seconds | None = Field(
        10, description="Silence this long counts as reward 0. Null counts only answered decisions."
    )
    require_impression: bool = Field(False, description="Silence counts only after an impression.")
    attribution_seconds: Seconds = Field(
        604_800, description="How long after its decision an outcome counts."
    )
    sticky_seconds: Seconds = Field(0, description="How long a customer keeps the same decision.")
    auto_add_arms: bool = Field(False, description="Unknown offers in offerIds become arms.")
    fallback_offer: Id | None = Field(None, description="Served while paused. Null serves the leader.")
    beacon_outcomes: list[OutcomeName] = Field(
        default_factory=list, max_length=1000, description="Outcomes that browsers may report without a key."
    )

    @property
    def continuous(self) -> bool:
        return self.reward_type == "continuous"

    def rules(self) -> Rules:
        wait = self.reward_wait_seconds
        return Rules(
            continuous=self.continuous,
            outcome_rewards=self.outcome_rewards,
            wait=None if wait is None else round(wait * SECOND),
            require_impression=self.require_impression,
            attribution=round(self.attribution_seconds * SECOND),
        )

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True)

    def changes(self) -> dict[str, Any]:
        """The settings that were sent, by field name."""
        return {name: getattr(self, name) for name in self.model_fields_set}

    def changed(self, changes: dict[str, Any]) -> "Config":
        """These settings with validated changes applied, and checked against each other."""
        new = self.model_copy(update=changes)
        # The default start follows the reward type: 1.0 is not optimistic for revenue.
        if new.continuous != self.continuous and "initial_value" not in changes:
            new.initial_value = None if new.continuous else 1.0
        new._check()
        return new

    def _check(self) -> None:
        for name, reward in self.outcome_rewards.items():
            if name == NOT_PRESENTED or (name == REFUND and not self.continuous):
                raise Invalid(f"config.outcomeRewards: {name} has a fixed meaning. Choose another name.")
            if not self.continuous and not 0 <= reward <= 1:
                raise Invalid(f"config.outcomeRewards.{name}: send 0 to 1, or make rewardType continuous.")
        known = self.rules().names
        for name in self.beacon_outcomes:
            if name not in known:
                raise Invalid(f"config.beaconOutcomes: {name!r} is unknown. Use any of {', '.join(known)}.")
