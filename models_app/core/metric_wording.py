"""Metrics, their guardrails and the objective as they read in a sentence."""

from collections.abc import Iterator, Mapping
from typing import Protocol

from models_app.core.metrics import Metric, MetricSetting


class Guarded(Protocol):
    """A metric, or what a report keeps of one."""

    @property
    def kind(self) -> str: ...
    @property
    def better(self) -> str | None: ...
    @property
    def max_worse(self) -> float | None: ...
    @property
    def limit(self) -> float | None: ...


def definition(metric: Metric) -> str:
    """What a metric counts, and which way is better.

    >>> definition(Metric.of("returns", {"outcomes": ["refund"], "among": ["purchase"]}))
    'the rate of refund among decisions with purchase, where lower is better'
    """
    what = {
        "rate": f"the rate of {' or '.join(metric.sources)}",
        "amount": f"the amount of {' and '.join(metric.sources)}",
        "measure": "a measure",
    }[metric.kind]
    among = f" among decisions with {' or '.join(metric.among)}" if metric.among else ""
    return f"{what}{among}, where {metric.better} is better"


def guardrail(metric: Guarded, *, briefly: bool = False) -> str:
    """What an arm must keep to, or nothing if the metric has no guardrail.

    >>> guardrail(Metric.of("unsubscribe", {"guardrail": {"maxWorse": 0.5, "limit": 0.02}}))
    'no more than 50% worse than the baseline, and a rate of at most 2%'
    >>> guardrail(Metric.of("latency", {"kind": "measure", "better": "lower", "guardrail": {"limit": 2000}}))
    'a mean of at most 2,000'
    """
    bounds = []
    if metric.max_worse is not None:
        worse = f"{share(metric.max_worse)} worse"
        bounds.append(f"at most {worse}" if briefly else f"no more than {worse} than the baseline")
    if metric.limit is not None:
        what, limit = (
            ("rate", share(metric.limit)) if metric.kind == "rate" else ("mean", _number(metric.limit))
        )
        bound = f"{'at most' if metric.better == 'lower' else 'at least'} {limit}"
        bounds.append(bound if briefly else f"a {what} of {bound}")
    return ", and ".join(bounds)


def share(value: float) -> str:
    """A guardrail's share as a percentage, as it was set."""
    return f"{_number(100 * value)}%"


def objective(weights: Mapping[str, float] | None) -> str:
    """The sum that a model seeks.

    >>> objective({"cost": -10, "quality": 1}), objective(None)
    ('quality − 10 × cost', 'the reward')
    """
    terms = [
        f"{'−' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{_number(abs(weight))} × '}{name}"
        for name, weight in sorted((weights or {}).items(), key=lambda pair: (pair[1] < 0, pair[0]))
    ]
    return " ".join(terms).removeprefix("+ ") or "the reward"


def changes(
    old: Mapping[str, MetricSetting], new: Mapping[str, MetricSetting]
) -> Iterator[tuple[str, str, str]]:
    """Each difference between two values of `config.metrics`: what changed, from what, and to what."""
    for name in sorted({*old, *new}):
        pair = [Metric.of(name, each[name]) if name in each else None for each in (old, new)]
        for what, words in ((f"the metric {name}", definition), (f"the guardrail on {name}", guardrail)):
            before, after = (words(metric) if metric else "" for metric in pair)
            if before != after:
                yield what, before, after


def _number(value: float) -> str:
    return f"{value:z,.13g}".replace("-", "−", value < 0)
