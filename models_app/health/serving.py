"""What score would do now with a request that names no offers, worked out by the code that score runs."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from models_app.core import wording
from models_app.core.allowances import Allowances
from models_app.core.arms import Mask
from models_app.core.deciding import PAUSED, SERVING, ServingState, control_among, traffic_shares
from models_app.core.eligibility import eligible_offers
from models_app.health.visitor_sample import visitor_sample
from models_app.learning.standings import ModelArms, read_standing
from models_app.models import AlgorithmModel

#: Shares that are closer than this read the same as percentages.
_ALIKE = 0.001


class ControlGroup(NamedTuple):
    offer_id: str | None  # None if a challenger serves it
    share: float


@dataclass(frozen=True)
class Serving:
    """What score does. As text, it is one sentence."""

    status: str
    #: Each eligible offer's chance of being served, or of the top slot of a list, whatever the status. In a
    #: personalised model, or one with audiences, that is the mean over the latest visitors.
    chances: dict[str, float]
    control: ControlGroup | None = None  # only while visitors are being held out
    by_segment: bool = False  # a finished model gives each segment its own offer
    adds_offers: bool = False  # a score may name an offer that the model does not have yet
    has_audiences: bool = False
    has_caps: bool = False  # `chances` are for a customer who is at no limit of their own
    has_open_offer: bool = False  # one has neither an audience nor a limit for each customer
    #: The share of the latest visitors who are in no offer's audience. None until there are visits to tell.
    left_out: float | None = 0

    @classmethod
    def of(cls, arms: ModelArms) -> "Serving":
        model, adds_offers = arms.model, arms.model.settings.auto_add_arms
        offers = set(eligible_offers({row.offer_id: row.status for row in arms.rows}).offers)
        if not offers:
            return cls(model.status, {}, adds_offers=adds_offers)
        read = np.flatnonzero([row.status != "retired" for row in arms.rows])  # as score reads them
        learned = arms.learned.among(read)
        state = ServingState(
            learned, model.uid, model.status in PAUSED, model.shipped_offer, model.ships_by_segment
        )
        eligible = np.array([row.offer_id in offers for row in learned.arms])
        served = [row for row in learned.arms if row.offer_id in offers]
        allowances = Allowances.of(learned.config, served)
        has_audiences = bool(allowances and allowances.attribute_names)
        visitors = (
            visitor_sample(model, len(read)) if learned.config.learned_attributes or has_audiences else []
        )
        left_out: float | None = None if has_audiences else 0
        if allowances and has_audiences and visitors:
            shares, left_out = _by_audience(state, eligible, allowances, visitors)
        else:
            shares = traffic_shares(state, eligible, visitors or None).tolist()
        control = control_among(state, eligible) if model.status in SERVING else None
        return cls(
            model.status,
            {arm.offer_id: shares[at] for at, arm in enumerate(learned.arms) if eligible[at]},
            ControlGroup(learned.config.control_offer, control.share) if control else None,
            state.paused and state.ships_by_segment and bool(learned.personalized_by),
            adds_offers,
            has_audiences,
            bool(allowances and any(meter.per_customer for meter in allowances.meters)),
            any(not (row.audience or learned.config.caps_of(row.limits)) for row in served),
            left_out,
        )

    @property
    def refused(self) -> bool:
        return self.status not in SERVING or not self.chances

    @property
    def shares(self) -> dict[str, float]:
        """The offers that are served, with their shares of the scores, largest first."""
        served = [] if self.refused else [pair for pair in self.chances.items() if pair[1] > 0]
        return dict(sorted(served, key=lambda pair: -pair[1]))

    def __str__(self) -> str:
        if self.status not in SERVING:
            status = "a draft" if self.status == "draft" else self.status
            return f"Every score is refused, since the model is {status}."
        if self.refused:
            unless = ", unless it names a new one" if self.adds_offers else ""
            return f"Every score is refused, since no offer can be served{unless}."
        if self.left_out is None:
            return "Each visitor gets an offer whose audience they are in, if there is one."
        if not self.shares:
            return "None of the latest visitors is in any offer's audience, so their scores are refused."
        sentences = [self._sharing()]
        if self.left_out:
            sentences.append(
                f"{_percent(self.left_out)} are refused, since the visitor is in no offer's audience."
            )
        return " ".join(sentences)

    @property
    def caveat(self) -> str:
        """What the shares leave out, for a page to say once. Blank if nothing."""
        if self.refused or not self.has_caps:
            return ""
        if len(self.chances) == 1:
            return "A customer who has reached its limit gets no offer."
        or_none = "" if self.has_open_offer else ", or none"
        return f"A customer who has reached an offer's limit gets another{or_none}."

    def _sharing(self) -> str:
        shares = self.shares
        offer, share = next(iter(shares.items()))
        most = f"{wording.named(offer)} gets {_percent(share)}"
        if self.by_segment:
            return f"Each visitor gets the best offer for their segment, and {most} of scores."
        if len(shares) == 1 and (self.has_audiences or self.has_caps):
            return f"{most} of scores."
        if len(shares) == 1:
            return f"Every score gets {wording.named(offer)}."
        if share - min(shares.values()) < _ALIKE:
            return f"Scores are shared evenly among {len(shares):,} offers."
        return f"Scores are shared among {len(shares):,} offers, and {most}."


def _percent(share: float) -> str:
    return wording.percent(share).replace(".0%", "%")


def _by_audience(
    state: ServingState, eligible: Mask, allowances: Allowances, visitors: list[Any]
) -> tuple[list[float], float]:
    """Each arm's share of these visitors, and the share who get none.

    They count as new customers. Each has just had a view, so their own counts would overstate a cap.
    """
    groups = defaultdict(list)
    for attributes in visitors:
        groups[frozenset(allowances.barred(None, attributes))].append(attributes)
    served, left_out = np.zeros(len(eligible)), 0
    for barred, group in groups.items():
        allowed = eligible & np.array([arm.offer_id not in barred for arm in state.learned.arms])
        if allowed.any():
            own = group if state.learned.config.learned_attributes else None
            served += len(group) * traffic_shares(state, allowed, own)
        else:
            left_out += len(group)
    return (served / len(visitors)).tolist(), left_out / len(visitors)


def serving_now(model: AlgorithmModel) -> Serving:
    """Reads the model again. With its arms at hand, `Serving.of` needs no more reading."""
    return Serving.of(read_standing(model.pk))
