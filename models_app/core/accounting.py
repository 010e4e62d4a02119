"""What an outcome, or silence, does to a decision. No database is involved."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import compress
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from models_app.core.clock import SECOND, instant_of
from models_app.errors import Invalid, Message

IMPRESSION, NOT_PRESENTED, REFUND = "impression", "not_presented", "refund"
POSITIVE = ("click", "accept", "convert", "requested_info")
NEGATIVE = ("dismiss", "not_interested", "unsubscribe", "complaint")
NEUTRAL = (IMPRESSION, "deferred", "expired")
BUILT_IN = (*POSITIVE, *NEGATIVE, *NEUTRAL, NOT_PRESENTED)
#: The outcomes of which fewer are better, unless a metric says otherwise.
HARMFUL = ("unsubscribe", "complaint", REFUND)
#: The built-in outcomes in which no money changes hands.
NO_SALE = frozenset(BUILT_IN) - {"convert"}
#: Each reason for leaving a decision out of the counts, and the column that is then true or above 0.
#: `exclusion` adds the reasons "reset" and "finished". models/counting.py builds its filters from this.
EXCLUSIONS = {"paused": "paused", NOT_PRESENTED: "not_presented", "retracted": "retractions"}
#: Placeholder due times, later than any real one, for counting unsettled decisions that have no due time. The
#: first is for decisions that have had an impression.
NO_WAIT_IMPRESSED, NO_WAIT = 2**62, 2**62 + 1
_exclusion_flags = attrgetter(*EXCLUSIONS.values())
#: How far a sender's clock may lag ours before its outcomes are ignored as `early`.
CLOCK_SLACK = 300 * SECOND


def exclusion(decision: Any, arm_epoch: int) -> str | None:
    """Why a decision is left out of its arm's counts, or None if it is not."""
    if decision.epoch != arm_epoch:
        return "reset"
    flags = _exclusion_flags(decision)
    if not any(flags):
        return None
    reason = next(compress(EXCLUSIONS, flags))
    return "finished" if reason == "paused" and decision.finished else reason


def has_result(settled: bool, due_at: int | None, now: int) -> bool:
    """Whether a decision is settled or its wait is over. Either makes it a pull, unless it is excluded."""
    return bool(settled) or (due_at is not None and due_at <= now)


class DecisionState(Struct, gc=False):
    """A decision in memory: the columns that accounting reads or writes, and two from its arm."""

    id: str
    model_id: int
    arm_id: int
    epoch: int
    offer_id: str
    arm_epoch: int
    customer_id: str | None = None
    due_at: int | None = None
    paused: bool = False
    finished: bool | None = None
    joinable: bool = True
    claimable: bool = False
    impressed: bool = False
    answered: bool = False
    settled: bool = False
    not_presented: bool = False
    retractions: int = 0
    reward: float = 0.0
    rank: int | None = None  # its position in a ranked list, from 1
    browser_address: int | None = None
    #: For a decision that an outcome created without a score, the outcome's time. `decided_at` is then when
    #: that outcome was received.
    opened_at: int | None = None

    @property
    def decided_at(self) -> int:
        return instant_of(self.id)

    @property
    def from_browser(self) -> bool:
        return self.browser_address is not None

    @property
    def made_at(self) -> int:
        return self.decided_at if self.opened_at is None else min(self.opened_at, self.decided_at)

    @property
    def contribution(self) -> float | None:
        """The reward that this decision adds to its arm's stored totals. None if it adds no pull to them."""
        return self.reward if self.settled and exclusion(self, self.arm_epoch) is None else None

    @property
    def wait_bucket(self) -> int | None:
        """The due time under which the wait counts hold this decision. None if it is settled or excluded."""
        if self.settled or exclusion(self, self.arm_epoch) is not None:
            return None
        return self.due_at or (NO_WAIT_IMPRESSED if self.impressed else NO_WAIT)

    def is_pull(self, now: int) -> bool:
        return has_result(self.settled, self.due_at, now) and exclusion(self, self.arm_epoch) is None

    def wait_until(self, due_at: int | None) -> None:
        """Sets the due time. A decision with a reward settles instead, since wait counts hold no rewards."""
        self.due_at = due_at
        if due_at is not None and self.reward:
            self.settle()

    def settle(self) -> None:
        self.settled, self.due_at = True, None


class Effect(NamedTuple):
    """What an outcome is worth under one model's rules, and whether it makes its decision a pull at once."""

    name: str
    value: float
    settles: bool


@dataclass(frozen=True, slots=True)
class Rules:
    """A model's accounting settings. Durations are in microseconds."""

    continuous: bool
    outcome_rewards: Mapping[str, float]
    wait: int | None
    require_impression: bool
    attribution: int
    #: The outcome names that only a metric has made known. They earn no reward.
    unrewarded: tuple[str, ...] = ()
    #: Each measure's name as it was declared, by that name in lower case.
    measures: Mapping[str, str] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*BUILT_IN, REFUND, *self.outcome_rewards, *self.unrewarded]))

    @property
    def ratings(self) -> list[str]:
        """The model's own outcome names that are worth nothing or less, such as thumbs_down.

        Where a click is worth nothing too, those are steps towards a purchase, and no rating.
        """
        if self.outcome_rewards.get("click") == 0:
            return []
        return [name for name, worth in self.outcome_rewards.items() if worth <= 0 and name not in BUILT_IN]

    @property
    def objections(self) -> list[str]:
        """The outcomes by which a visitor says that they did not like what they saw."""
        return [name for name in NEGATIVE if name not in HARMFUL] + self.ratings

    def read(self, name: str, reward: float | None, conversion_value: float | None) -> Effect:
        """Validates an outcome and works out its effect. `name` is empty if only a reward was sent."""
        if name and name not in BUILT_IN and name not in self.names:
            template = (
                "this model does not know {name!r}. Send one of {known}, or add it to {outcomeRewards}."
            )
            raise Invalid(
                Message(template, name=name, known=", ".join(self.names)), "unknown_outcome", field="outcome"
            )
        if name == REFUND and not self.continuous:  # it shows in the metrics, and the reward stays
            if conversion_value is not None and conversion_value <= 0:
                raise _refund_needs_an_amount()
            return Effect(name, 0.0, False)
        listed = self.outcome_rewards.get(name)
        settles = reward is not None or listed is not None or name in POSITIVE or name in NEGATIVE
        if self.continuous:
            value = _first(reward, conversion_value if self._earns_its_amount(name) else None, listed)
        else:
            value = _first(reward, listed, float(name in POSITIVE))
            if not 0 <= value <= 1:
                text = Message(
                    "this model's rewards are binary, so send 0 to 1, not {value:g}. "
                    "For amounts, use a model whose {rewardType} is continuous.",
                    value=value,
                )
                raise Invalid(text, field="reward")
        if name == REFUND and value <= 0:
            raise _refund_needs_an_amount()
        return Effect(name, -value if name == REFUND else value, settles)

    def _earns_its_amount(self, name: str) -> bool:
        """False for a click that the model values at 0, whose conversionValue is then only a price tag.

        An impression or a dismissal is worth no more than a click, unless it has a reward of its own.
        """
        if name in HARMFUL and name != REFUND:
            return bool(self.outcome_rewards.get(name))
        if name not in NO_SALE:
            return name not in self.unrewarded
        return (
            self.outcome_rewards.get(name, None if name in POSITIVE else self.outcome_rewards.get("click"))
            != 0
        )

    def end_of_wait(self, start: int) -> int | None:
        """When a wait that starts at this time is over. None if the model counts no silence.

        The time is rounded up, so that an arm waits for at most 50 due times at once, however long the wait.

        >>> Rules(False, {}, 10 * SECOND, False, 0).end_of_wait(1_200_000) / SECOND
        11.5
        """
        if self.wait is None:
            return None
        step = max(min(self.wait // 4, SECOND // 2), self.wait // 50, 1)
        return -(-(start + self.wait) // step) * step

    def first_due(self, decided_at: int) -> int | None:
        """The due time of a newly scored decision. With `requireImpression`, its impression sets one."""
        return None if self.require_impression else self.end_of_wait(decided_at)

    def mistimed(self, decision: DecisionState, happened_at: int) -> Literal["early", "late"] | None:
        """Late is after the attribution. Early is before the score, by more than clock skew explains."""
        age = happened_at - instant_of(decision.id)
        if age > self.attribution:
            return "late"
        return "early" if age < -CLOCK_SLACK and decision.opened_at is None else None

    def apply(self, decision: DecisionState, effect: Effect, *, happened_at: int, now: int) -> str | None:
        """Applies an outcome to its decision. Returns why the outcome is ignored, or None if it counts."""
        decision.answered, decision.claimable = True, False
        if (mistimed := self.mistimed(decision, happened_at)) == "early":
            return "early"
        first_impression = effect.name == IMPRESSION and not decision.impressed
        decision.impressed = decision.impressed or first_impression
        if mistimed and effect.name != REFUND:
            return "late"
        reason = exclusion(decision, decision.arm_epoch)
        # A reset or retraction can be undone, so its decisions keep collecting rewards. Other exclusions are
        # permanent.
        if reason and any(
            getattr(decision, column) for why, column in EXCLUSIONS.items() if why != "retracted"
        ):
            return reason
        if effect.name == NOT_PRESENTED:
            decision.not_presented, decision.due_at = True, None
            return reason
        if self.continuous:
            decision.reward += effect.value
        elif effect.value > decision.reward:
            decision.reward = effect.value
        if effect.settles:
            decision.settle()
        elif decision.due_at is not None:
            decision.wait_until(decision.due_at)
        elif first_impression and not decision.settled:
            decision.wait_until(self.end_of_wait(now))
        return reason


def _refund_needs_an_amount() -> Invalid:
    return Invalid("send the amount of a refund as a number above 0.", field="conversionValue")


def _first(*values: float | None) -> float:
    for value in values:
        if value is not None:
            return value
    return 0.0
