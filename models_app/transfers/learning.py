"""What a file teaches: each offer's pulls and reward, before and after."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from models_app.catalog.waiting import soon_counted
from models_app.core.accounting import DecisionState, exclusion
from models_app.models import AlgorithmModel

Counts = dict[str, tuple[int, float]]


def arm_counts(model: AlgorithmModel | None) -> Counts:
    arms = model.arms.values_list("offer_id", "pulls", "total_reward") if model else ()
    return {offer: (pulls, reward) for offer, pulls, reward in arms}


def as_learned(model: AlgorithmModel, before: Counts, after: Counts) -> dict[str, Any]:
    """The part of a result that shows the change."""

    def entry(counts: Counts, offer: str) -> dict[str, float]:
        pulls, reward = counts.get(offer, (0, 0.0))
        return {"pulls": pulls, "totalReward": round(reward, 9)}

    offers = {
        offer: {"before": entry(before, offer), "after": entry(after, offer)} for offer in sorted(after)
    }
    return {"rewardType": "continuous" if model.continuous else "binary", "learned": offers}


class Learning:
    """Follows a file's own changes, so a dry run shows them too, and live traffic is no part of them.

    A decision whose silence is only waiting to be counted is a pull here already.
    """

    def __init__(self, model: AlgorithmModel) -> None:
        self.model, self.before = model, arm_counts(model)
        for offer, count, total in soon_counted(model.pk):
            pulls, reward = self.before.get(offer, (0, 0.0))
            self.before[offer] = pulls + count, reward + total
        self.after = dict(self.before)

    def add(self, decisions: Iterable[DecisionState], sign: int = 1) -> None:
        """Takes decisions as they are after a change, or with a sign of -1 as they were before it."""
        for decision in decisions:
            is_pull = decision.settled or decision.due_at is not None
            if is_pull and exclusion(decision, decision.arm_epoch) is None:
                self._add(decision.offer_id, sign, sign * decision.reward)

    def add_pulls(self, offers: Counter[str]) -> None:
        for offer, pulls in offers.items():
            self._add(offer, pulls, 0.0)

    def _add(self, offer: str, pulls: int, reward: float) -> None:
        old = self.after.get(offer, (0, 0.0))
        self.after[offer] = old[0] + pulls, old[1] + reward

    def result(self) -> dict[str, Any]:
        return as_learned(self.model, self.before, self.after)
