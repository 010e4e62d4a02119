"""Which arms are past a guardrail, clearly or so far only by their estimate."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from models_app.core.arms import Floats, Mask
from models_app.core.inference.comparing import Measured
from models_app.core.inference.difference import SUSPECT
from models_app.core.inference.periods.metrics import Metrics
from models_app.core.inference.standing import Standing
from models_app.core.metric_wording import share
from models_app.core.metrics import Metric
from models_app.core.wording import named, per_decision


class Breach(NamedTuple):
    arm: int  # its index in the standing
    metric: Metric
    severity: float  # its distance past the guardrail, in reaches of its interval
    evidence: str  # a sentence

    @property
    def is_clear(self) -> bool:
        return self.severity > 1


def find_breaches(standing: Standing, guarded: list[Metric], metrics: Metrics, judged: Mask) -> list[Breach]:
    """Each breach by one of the `judged` arms, the clearest first."""
    found = (each for metric in guarded for each in _breaches(standing, Measured.of(metric, metrics), judged))
    return sorted(found, key=lambda breach: -breach.severity)


def _breaches(standing: Standing, measured: Measured, judged: Mask) -> Iterator[Breach]:
    metric, keys, baseline = measured.metric, standing.keys, standing.baseline
    if metric.max_worse is not None and baseline is not None:
        harm = measured.harm_beyond(keys, baseline, metric.max_worse, _time_to_arrive(standing, measured))
        gap, _ = measured.against(keys, baseline)
        is_worse = metric.harm * gap.value > SUSPECT * gap.reach
        for arm, means in against_the_baseline(standing, measured, judged & (harm.value > 0) & is_worse):
            text = f"{means} The guardrail allows {share(metric.max_worse)} worse."
            yield Breach(arm, metric, harm.value[arm] / harm.reach[arm], text)
    if metric.limit is not None:
        harm = measured.harm_past(keys, metric.limit, _time_to_arrive(standing, measured))
        (_, own), limit = measured.means(keys), per_decision(metric.limit, measured.continuous)
        for arm in np.flatnonzero(judged & (harm.value / harm.reach > SUSPECT)).tolist():
            offer, mean = named(standing.offers[arm]), per_decision(own[arm], measured.continuous)
            text = f"On {metric.name}, {offer} has {mean}, past the limit of {limit}."
            yield Breach(arm, metric, harm.value[arm] / harm.reach[arm], text)


def against_the_baseline(standing: Standing, measured: Measured, arms: Mask) -> Iterator[tuple[int, str]]:
    """Each of these arms, and a sentence with its mean and the baseline's, like for like."""
    if standing.baseline is None or not arms.any():
        return
    found, level = measured.against(standing.keys, standing.baseline)
    means, baseline = np.array([level + found.value, level]), named(standing.offers[standing.baseline])
    means = means if measured.continuous else means.clip(0, 1)
    for arm in np.flatnonzero(arms).tolist():
        ours, theirs = (per_decision(each, measured.continuous) for each in means[:, arm])
        text = (
            f"On {measured.metric.name}, {named(standing.offers[arm])} has {ours} against {theirs} for the "
            f"baseline, {baseline}, where they were served side by side."
        )
        yield arm, text


def _time_to_arrive(standing: Standing, measured: Measured) -> Floats:
    """By arm, the share of its decisions that have had time for their outcomes. 0 until any has come."""
    count, mean = measured.means(standing.keys)
    waiting = np.array([arm.waiting for arm in standing.learned.arms] if standing.learned else 0)
    return (
        np.minimum(measured.arrived(standing), np.maximum(1 - waiting / np.maximum(count, 1), 0)) * mean.any()
    )
