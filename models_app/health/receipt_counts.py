"""Counts each model's receipts of the last day, and how long ago each kind of fault last happened."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import takewhile
from typing import Any

from models_app.core import clock
from models_app.core.inference.findings.receipts import (
    FEW_FAULTS,
    MANY_RECEIPTS,
    LostToPruning,
    Placeholders,
    ReceiptCounts,
    RefusedReports,
    SinceFault,
    Unplaced,
)
from models_app.health.recent_receipts import STRAYS, RecentReceipts
from models_app.models import AlgorithmModel

_MINUTE = timedelta(minutes=1)


def receipt_counts(models: Sequence[AlgorithmModel]) -> dict[int, ReceiptCounts]:
    recent = RecentReceipts(models)
    return {model.pk: _Faults(model, recent).counts() for model in models}


def has_many_faults(counts: ReceiptCounts) -> bool:
    """Whether a finding is possible, which time alone may then clear."""
    others = (counts.refused, counts.unplaced, counts.lost, counts.placeholders)
    return max(counts.rejected, counts.late) >= MANY_RECEIPTS or any(others)


def _delay(outcome: Any) -> int:
    """How long after its decision an outcome happened, in microseconds."""
    happened_at = outcome.happened_at or outcome.received_at
    return clock.to_micros(happened_at) - clock.instant_of(outcome.decision_id.hex)


class _Faults:
    def __init__(self, model: AlgorithmModel, recent: RecentReceipts) -> None:
        self.model, self.recent, self.sums = model, recent, recent.sums[model.pk]
        self.outcomes = recent.outcomes[model.pk]

    def counts(self) -> ReceiptCounts:
        sums, late = self.sums, [row for row in self.outcomes if row.reason == "late"]
        return ReceiptCounts(
            *(sums.recorded, sums.duplicate, sums.ignored, sums.rejected, sums.late),
            since_rejected=self._since_many(
                [row.received_at for row in self.recent.rejections[self.model.pk]]
            ),
            since_late=self._since_many([row.received_at for row in late]),
            refused=self._refused(),
            unplaced=self._unplaced(),
            lost=self._lost(),
            placeholders=self._placeholders(),
            longest_delay=max(map(_delay, late), default=None),
        )

    def _since(self, fault: datetime) -> SinceFault:
        good = sum(row.received_at > fault and row.reason is None for row in self.outcomes)
        return SinceFault((clock.utcnow() - fault).total_seconds(), good)

    def _since_many(self, faults: list[datetime]) -> SinceFault:
        """`faults` are newest first. The newest few are skipped, so that a stray one reopens no finding."""
        return self._since(faults[STRAYS] if len(faults) > STRAYS else self.recent.start)

    def _refused(self) -> RefusedReports | None:
        allowed, from_browsers = self.model.settings.page_outcomes, self.recent.from_browsers
        rows = [
            row
            for row in self.recent.reports[self.model.pk]
            if row.name not in allowed(from_browser=row.recommendation_id in from_browsers)
        ]
        if not rows:
            return None
        names = Counter(name for name, _ in sorted({(row.name, row.recommendation_id) for row in rows}))
        return RefusedReports(names, allowed(), self._since(rows[0].received_at))

    def _unplaced(self) -> Unplaced | None:
        # Anyone can make up a beacon, so those are suspected only where no outcome arrives at all.
        rows = [
            row
            for row in self.recent.unplaced[self.model.pk]
            if row.pruned_age is None and (row.status != "beacon" or not self.sums.recorded)
        ]
        decisions = self.recent.decisions[self.model.pk]
        if len(rows) < FEW_FAULTS or self.model.status != "active" or not decisions:
            return None
        if clock.now() - clock.instant_of(decisions[0].id.hex) > self.model.settings.rules().attribution:
            return None
        first = rows[:MANY_RECEIPTS][-1].received_at
        return Unplaced(
            number=len(rows),
            ambiguous=sum(row.code == "ambiguous_model" for row in rows),
            rewards_meanwhile=sum(row.received_at > first and (row.worth or 0) > 0 for row in self.outcomes),
            since=self._since_many([row.received_at for row in rows]),
        )

    def _lost(self) -> LostToPruning | None:
        unplaced = [row for row in self.recent.unplaced[self.model.pk] if row.pruned_age]
        retention = self.model.settings.retention
        if retention is None or not (self.model.pruned_before and (self.sums.pruned or unplaced)):
            return None
        # A short retention deletes the log's rows too. The tallies then still have the minute.
        rows = [*self.recent.pruned[self.model.pk], *unplaced]
        last = max((row.received_at for row in rows), default=self.sums.last_pruned)
        age = max((row.pruned_age for row in rows), default=None)
        return LostToPruning(self.sums.pruned, len(unplaced), age, retention, self._since(last))

    def _placeholders(self) -> Placeholders | None:
        first, last = self.sums.first_placeholder, self.sums.last_placeholder
        if self.sums.placeholder_ids < FEW_FAULTS:
            return None
        # Within the last such minute, any anonymous decision may have been one of them.
        after = clock.lowest_id(clock.to_micros(last + _MINUTE))
        good = takewhile(
            lambda row: row.customer_id or row.id.hex >= after, self.recent.decisions[self.model.pk]
        )
        since = SinceFault((clock.utcnow() - last).total_seconds(), len(list(good)))
        return Placeholders(self.sums.placeholder_ids, (last - first).total_seconds(), since)
