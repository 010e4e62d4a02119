"""Each metric's figures for each arm, with its difference from the baseline."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from models_app.core.metrics import Metric


@dataclass(frozen=True)
class ArmDifference:
    """An arm's mean minus the baseline's, like for like. The interval holds however often it is looked at."""

    value: float
    relative: float | None  # as a share of the baseline's mean, if that is not 0
    interval: tuple[float, float]


@dataclass(frozen=True)
class ArmMetric:
    decisions: int
    mean: float | None
    interval: tuple[float, float] | None
    difference: ArmDifference | None  # None for the baseline itself, and while there is too little data


@dataclass(frozen=True)
class MetricHealth:
    metric: Metric
    arms: dict[str, ArmMetric]  # by offer id
    since: datetime | None  # None unless pruning had deleted decisions before the metric was added
    has_direction: bool  # False for an outcome, such as an impression, that nothing says is good or bad

    def judgement(self, offer_id: str) -> Literal["better", "worse"] | None:
        """How an offer stands against the baseline, if that is clear."""
        difference = self.arms[offer_id].difference
        if not (difference and self.has_direction) or difference.interval[0] <= 0 <= difference.interval[1]:
            return None
        return "worse" if difference.value * self.metric.harm > 0 else "better"
