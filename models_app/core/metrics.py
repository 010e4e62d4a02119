"""What a metric is: a rule that gives each decision a number, or leaves it out."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

from typing_extensions import TypedDict

from models_app.core.accounting import HARMFUL

MAX_METRICS = 16
AMOUNT_SUFFIX = "_value"
#: What stands for the reward among the keys of metrics.
REWARD = "reward"

Kind = Literal["rate", "amount", "measure"]
Better = Literal["higher", "lower"]


class Guardrail(TypedDict, total=False):
    maxWorse: float
    limit: float


class MetricSetting(TypedDict, total=False):
    """An entry of `config.metrics`, with only the fields that were sent."""

    kind: Kind
    outcomes: list[str]
    among: list[str]
    better: Better
    guardrail: Guardrail


@dataclass(frozen=True)
class Metric:
    """A metric with its defaults filled in. For a measure, `sources` has its own name in lower case."""

    name: str
    kind: Kind
    sources: tuple[str, ...]
    among: tuple[str, ...] = ()
    better: Better = "higher"
    max_worse: float | None = None
    limit: float | None = None

    @classmethod
    def of(cls, name: str, setting: MetricSetting) -> "Metric":
        """Fills in what a setting leaves out, going by the name.

        >>> Metric.of("purchase_value", {}).key, Metric.of("unsubscribe", {}).better
        ('["amount", ["purchase"], []]', 'lower')
        """
        own = name.lower()
        kind = setting.get("kind") or ("amount" if own.endswith(AMOUNT_SUFFIX) else "rate")
        if kind == "amount":
            own = own.removesuffix(AMOUNT_SUFFIX) or own
        sources, guardrail = setting.get("outcomes") or [own], setting.get("guardrail") or {}
        is_harm = kind == "rate" and set(sources) <= set(HARMFUL)
        return cls(
            name,
            kind,
            tuple(sorted(set(sources))),
            tuple(sorted(set(setting.get("among") or ()))),
            setting.get("better") or ("lower" if is_harm else "higher"),
            guardrail.get("maxWorse"),
            guardrail.get("limit"),
        )

    @classmethod
    def automatic(cls, kind: Kind, source: str) -> "Metric":
        """The metric that one outcome's name, or one measure, gives with no set-up."""
        return cls.of(source + AMOUNT_SUFFIX * (kind == "amount"), {"kind": kind})

    @staticmethod
    @lru_cache(maxsize=4096)
    def from_key(key: str) -> "Metric | None":
        """The automatic metric that has this key, or None if the key is of any other."""
        kind, sources, among = json.loads(key)
        return Metric.automatic(kind, sources[0]) if len(sources) == 1 and not among else None

    @cached_property
    def key(self) -> str:
        """What periods store its sums under. A new name keeps them, and a new definition never mixes in."""
        return json.dumps([self.kind, self.sources, self.among])

    @property
    def is_automatic(self) -> bool:
        """Whether periods sum it whatever the settings."""
        return len(self.sources) == 1 and not self.among

    @property
    def outcomes(self) -> Collection[str]:
        """Every outcome name that it refers to."""
        return self.among if self.kind == "measure" else self.sources + self.among

    @property
    def covers_every_decision(self) -> bool:
        """Whether a decision that has had no outcome counts, as a zero."""
        return self.kind != "measure" and not self.among

    @property
    def is_guarded(self) -> bool:
        return self.max_worse is not None or self.limit is not None

    @property
    def harm(self) -> int:
        """The sign of a change for the worse."""
        return 1 if self.better == "lower" else -1
