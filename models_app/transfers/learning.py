"""The before-and-after table of a file operation: each offer's pulls and reward."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from models_app.catalog.live import read_arms
from models_app.core.accounting import DecisionState, exclusion
from models_app.models import AlgorithmModel

Counts = dict[str, tuple[int, float]]


def arm_counts(model: AlgorithmModel | None) -> Counts:
    return {arm.offer_id: (arm.pulls, arm.total_reward) for arm in model.arms.all()} if model else {}


def as_learned(model: AlgorithmModel, before: Counts, after: Counts) -> dict[str, Any]:
    """The `rewardType` and `learned` keys of a result, from each offer's counts before and after."""

    def entry(counts: Counts, offer: str) -> dict[str, float]:
        pulls, reward = counts.get(offer, (0, 0.0))
        return {"pulls": pulls, "totalReward": round(reward, 9)}

    offers = {
        offer: {"before": entry(before, offer), "after": entry(after, offer)} for offer in sorted(after)
    }
    return {"rewardType": "continuous" if model.continuous else "binary", "learned": offers}


class Learning:
    """Tallies the changes that one file makes, apart from live traffic. It works in a dry run too.

    A decision that is only waiting to be counted as a miss is treated as a pull already.
    """

    def __init__(self, model: AlgorithmModel) -> None:
        self.model, arms = model, read_arms([model.pk])[model.pk]
        self.before = {arm.offer_id: (arm.pulls + arm.waiting, arm.total_reward) for arm in arms}
        self.after = dict(self.before)

    def add(self, decisions: Iterable[DecisionState], sign: int = 1) -> None:
        """Adds decisions to the tally. Call with `sign` -1 before changing them, and with 1 afterwards."""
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
