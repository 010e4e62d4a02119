"""A finding, and the evidence that the checks read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from models_app.core.accounting import Rules
from models_app.core.arms import Floats
from models_app.core.inference.periods.summary import PeriodSummary
from models_app.core.inference.standing import Standing

#: The standard deviations at which a check fires. It is high because checks run often, and for every arm.
CLEAR = 5.0
#: At most this many arms get a finding of one kind.
MOST_ARMS = 3
#: Fewer decisions in a row without an outcome are never a gap.
LEAST_GAP = 100


@dataclass(frozen=True)
class Repair:
    """What an operator can do about a finding. `values` prefill the form, under the API's names."""

    action: Literal[
        "config",
        "retract",
        "reset_offer",
        "reset_learning",
        "retire",
        "bring_back",
        "release",
        "edit_offer",
        "receipts",
        "new_model",
    ]
    label: str
    values: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Finding:
    code: str
    severity: Literal["critical", "warning"]
    title: str
    message: str
    offer_id: str | None = None
    repair: Repair | None = None
    #: The settings that it rests on, under the API's names. A stored finding lapses when one of them changes.
    settings: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Finding":
        """The inverse of `dataclasses.asdict`."""
        return cls(**{**data, "repair": data["repair"] and Repair(**data["repair"])})


SEE_RECEIPTS = Repair("receipts", "See the latest receipts")


class Share(NamedTuple):
    part: int = 0
    whole: int = 0


class Wave(NamedTuple):
    """A mailing: a list of customers that was assigned offers, and whose outcomes may still be uploaded."""

    at: int
    rows: int


class Outlier(NamedTuple):
    """The decision with an arm's largest reward."""

    arm: int
    recommendation_id: str
    reward: float


class HeavyVisitor(NamedTuple):
    """A customer or a browser address whose decisions are set aside, with their sums by arm."""

    customer_id: str | None
    address: str | None
    decisions: Floats
    rewarded: Floats
    reward: Floats


class SentAttributes(NamedTuple):
    """What the latest scored visits sent."""

    visits: int = 0
    counts: Mapping[str, int] = {}  # for each name that the model reads, the visits that sent it
    common: Sequence[str] = ()  # the names and paths that several customers sent, the commonest first
    #: The audiences that no visit matched, by their JSON, each with an attribute that none met, if any.
    unmatched: Mapping[str, str | None] = {}


class Samples(NamedTuple):
    """Figures that periods do not hold, sampled from the ledger's newest rows."""

    uncounted: Share = Share()  # of the decisions whose outcomes have had time, those that are not pulls
    unimpressed: Share = Share()  # of the pulls among them, those without an impression
    unmatched: Share = Share()  # of the outcomes, those that found no decision
    mixed: Share = Share()  # of the customers with a success, those who saw several offers
    orders: Floats | None = None  # by arm: successes, those with an amount, amounts and squared amounts
    largest: Sequence[Outlier] = ()
    heavy_visitors: Sequence[HeavyVisitor] = ()
    attributes: SentAttributes = SentAttributes()
    catching_up: bool = False  # silence has been turned on, and is being counted for earlier decisions
    waves: Sequence[Wave] = ()
    last_change: int = 0  # when an operator last changed the model
    ageing_until: int = 0  # until this time, the samples can change without traffic, as rows age


@dataclass(frozen=True)
class History:
    """The whole ledger in one summary, and its latest periods in order. Times are in microseconds."""

    standing: Standing
    rules: Rules
    total: PeriodSummary
    periods: Sequence[PeriodSummary]
    starts: Floats
    ends: Floats
    now: int
    last_outcome: int = 0
    delay: int = 0  # nine in ten outcomes arrive within this long of their decision
    raised: frozenset[tuple[str, str | None]] = frozenset()  # the codes and offers of the open findings
    samples: Samples = field(default_factory=Samples)

    @cached_property
    def counts(self) -> Floats:
        """The recent periods' counts, indexed by period, `PeriodSum` and arm."""
        keys = self.standing.keys
        return np.array([period.select(keys) for period in self.periods])

    def strictness(self, code: str) -> float:
        """A factor for a check's threshold. It is lower for an open finding, so that it does not flicker."""
        return 0.8 if any(code == raised for raised, _ in self.raised) else 1.0
