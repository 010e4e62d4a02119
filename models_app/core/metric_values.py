"""Works out each decision's value of a metric from a period's outcomes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from models_app.core.accounting import REFUND
from models_app.core.arms import Floats, Mask
from models_app.core.metrics import Kind, Metric


class MetricOutcome(NamedTuple):
    decision: int  # its index in the period
    name: str  # empty if it only has a reward or measures
    conversion_value: float | None = None
    measures: Mapping[str, float] | None = None
    received_at: int = 0


class MetricValues:
    """A period's outcomes as columns, with a value for each decision.

    >>> sent = [(0, "buy", 9), (1, "buy", 7), (1, "refund", 2)]
    >>> values = MetricValues(3, [MetricOutcome(*each) for each in sent])
    >>> values.of(Metric.of("net", {"kind": "amount", "outcomes": ["buy", "refund"]}))[0].tolist()
    [9.0, 5.0, 0.0]
    >>> [each.tolist() for each in values.of(Metric.of("refund", {"among": ["buy"]}))]
    [[0.0, 1.0, 0.0], [True, True, False]]
    """

    def __init__(self, decisions: int, outcomes: Iterable[MetricOutcome]) -> None:
        self._size = decisions
        self._rates: dict[str, Floats] = defaultdict(lambda: np.zeros(decisions))
        self._amounts: dict[str, Floats] = defaultdict(lambda: np.zeros(decisions))
        self._measures: dict[str, Floats] = defaultdict(lambda: np.full(decisions, np.nan))
        self._received: dict[str, Floats] = defaultdict(lambda: np.zeros(decisions))
        for decision, name, amount, measures, received_at in outcomes:
            if name:
                self._rates[name][decision], self._received[name][decision] = 1, received_at
                if amount is not None:
                    self._amounts[name][decision] += -amount if name == REFUND else amount
            for measure, value in measures.items() if measures else ():
                self._measures[measure.lower()][decision] = value

    def automatic_metrics(self) -> list[Metric]:
        """The metrics that these outcomes give with no set-up."""
        columns: dict[Kind, dict[str, Floats]] = {
            "rate": self._rates, "amount": self._amounts, "measure": self._measures,
        }  # fmt: skip
        return [Metric.automatic(kind, name) for kind, by_name in columns.items() for name in by_name]

    @property
    def only_measured(self) -> Mask:
        """The decisions that have a measure, and no named outcome."""
        measured = np.any(
            [np.zeros(self._size), *(~np.isnan(each) for each in self._measures.values())], axis=0
        )
        return np.asarray(measured & ~self._rows(self._rates, self._rates).any(axis=0))

    def of(self, metric: Metric) -> tuple[Floats, Mask]:
        """Each decision's value, and whether it has one."""
        has_one = (self._rows(self._rates, metric.among).max(axis=0) > 0) | (not metric.among)
        if metric.kind == "measure":
            values = self._measures.get(metric.sources[0], np.full(self._size, np.nan))
            return np.nan_to_num(values), has_one & ~np.isnan(values)
        if metric.kind == "amount":
            return self._rows(self._amounts, metric.sources).sum(axis=0), has_one
        return self._rows(self._rates, metric.sources).max(axis=0), has_one

    def received_at(self, metric: Metric) -> Floats:
        """When the last of a rate's or an amount's outcomes came for each decision, or 0."""
        return np.asarray(self._rows(self._received, metric.sources).max(axis=0))

    def _rows(self, columns: dict[str, Floats], names: Iterable[str]) -> Floats:
        return np.array([np.zeros(self._size), *(columns[name] for name in names if name in columns)])
