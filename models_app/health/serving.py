"""What score would do now with a request that names no offers, worked out by the code that score runs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from models_app.core import wording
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
    #: personalised model, that is the mean over the latest visitors.
    chances: dict[str, float]
    control: ControlGroup | None = None  # only while visitors are being held out
    by_segment: bool = False  # a finished model gives each segment its own offer
    adds_offers: bool = False  # a score may name an offer that the model does not have yet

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
        visitors = visitor_sample(model, len(read)) if learned.config.learned_attributes else None
        eligible = np.array([row.offer_id in offers for row in learned.arms])
        shares = traffic_shares(state, eligible, visitors or None).tolist()
        control = control_among(state, eligible) if model.status in SERVING else None
        return cls(
            model.status,
            {arm.offer_id: shares[at] for at, arm in enumerate(learned.arms) if eligible[at]},
            ControlGroup(learned.config.control_offer, control.share) if control else None,
            state.paused and state.ships_by_segment and bool(learned.personalized_by),
            adds_offers,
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
        shares = self.shares
        offer, share = next(iter(shares.items()))
        most = f"{wording.named(offer)} gets {wording.percent(share).replace('.0%', '%')}"
        if self.by_segment:
            return f"Each visitor gets the best offer for their segment, and {most} of scores."
        if len(shares) == 1:
            return f"Every score gets {wording.named(offer)}."
        if share - min(shares.values()) < _ALIKE:
            return f"Scores are shared evenly among {len(shares):,} offers."
        return f"Scores are shared among {len(shares):,} offers, and {most}."


def serving_now(model: AlgorithmModel) -> Serving:
    """Reads the model again. With its arms at hand, `Serving.of` needs no more reading."""
    return Serving.of(read_standing(model.pk))
