"""Each metric's figures for each arm, with its difference from the baseline."""

import math
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import numpy as np

from models_app.core import clock
from models_app.core.accounting import HARMFUL, POSITIVE
from models_app.core.inference.comparing import Measured
from models_app.core.inference.periods.metrics import NONZERO, ZERO, Metrics, MetricSums
from models_app.core.inference.standing import Standing
from models_app.core.metrics import REWARD, Metric
from models_app.core.settings import Settings

#: However few of the rewards have come, an interval is stretched by no more than 1 / this.
_LEAST_ARRIVED = 0.05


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


def listed_metrics(config: Settings, metrics: Metrics) -> list[Measured]:
    """The declared metrics, those that the outcomes have given, and the reward if none is the same."""
    found = filter(None, (Metric.from_key(key) for key in metrics if key not in (REWARD, ZERO)))
    # A measure that is no longer declared is no metric. A rate keeps a name that an amount would have too.
    automatic = sorted(
        (each for each in found if each.kind != "measure"), key=lambda each: (each.name, each.kind != "rate")
    )
    by_name: dict[str, Metric] = {}
    for metric in (*(each for each, _ in config.objective_metrics), *config.declared_metrics, *automatic):
        by_name.setdefault(metric.name.lower(), metric)
    listed = [Measured.of(metric, metrics) for metric in by_name.values()]
    if (reward := metrics.get(REWARD)) and REWARD not in by_name and reward.totals.rows[NONZERO].any():
        totals = reward.totals.rows
        if not any(
            np.allclose(each.sums.totals.select(reward.totals.keys), totals, atol=0) for each in listed
        ):
            listed.insert(0, measured_reward(config, metrics))
    return listed


def measured_reward(config: Settings, metrics: Metrics) -> Measured:
    metric = Metric(REWARD, "amount" if config.continuous else "rate", ())
    return Measured(metric, metrics.get(REWARD) or MetricSums.empty())


def metric_health(standing: Standing, config: Settings, measured: Measured, opened: int) -> MetricHealth:
    """`opened` is the time of the model's first decision."""
    metric, (count, mean) = measured.metric, measured.means(standing.keys)
    figures = np.array([count, mean, *measured.mean_intervals(standing.keys)]).T.tolist()
    arms = {
        offer: ArmMetric(
            round(size),
            own if size else None,
            (low, high) if size and not math.isnan(low) else None,
            difference,
        )
        for offer, (size, own, low, high), difference in zip(
            standing.offers, figures, _differences(standing, measured), strict=True
        )
    }
    since = clock.to_datetime(measured.sums.since) if measured.sums.since > opened else None
    return MetricHealth(metric, arms, since, _has_direction(config, metric))


def _differences(standing: Standing, measured: Measured) -> list[ArmDifference | None]:
    if standing.baseline is None:
        return [None] * len(standing.keys)
    found, level = measured.against(standing.keys, standing.baseline)
    low, high = found.value - found.reach, found.value + found.reach
    # Outcomes that are still on their way will widen the gap in proportion, whichever way it points.
    arrived = measured.arrived(standing)
    arrived = np.maximum(np.minimum(arrived, arrived[standing.baseline]), _LEAST_ARRIVED)
    low, high = np.minimum(low, low / arrived), np.maximum(high, high / arrived)
    if not measured.continuous:
        low, high = low.clip(-1, 1), high.clip(-1, 1)
    return [
        ArmDifference(value, value / abs(base) if base else None, (least, most))
        if math.isfinite(reach)
        else None
        for value, reach, base, least, most in np.array(
            [found.value, found.reach, level, low, high]
        ).T.tolist()
    ]


def _has_direction(config: Settings, metric: Metric) -> bool:
    if metric.kind != "rate" or not metric.sources or metric in config.declared_metrics:
        return True
    (name,), rules = metric.sources, config.rules()
    return name in HARMFUL or name in POSITIVE or rules.outcome_rewards.get(name, 0) > 0
