"""Respond: every outcome gets a receipt or an error, and counts at most once."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal

from django.db import transaction
from typing_extensions import TypedDict

from models_app.core import clock
from models_app.errors import Conflict, Forbidden, KaireonError
from models_app.models import Bounce, Outcome, Tally
from models_app.schemas.traffic import DETAILS, KeylessReport, Report, Unreadable
from models_app.services import ledger, sql
from models_app.services.book import Book
from models_app.services.ledger import Bandit, PastOutcome
from models_app.services.matching import Matcher, mismatch

_OUTCOME = (
    "id", "model_id", "decision_id", "received_at", "happened_at", "reward", "conversion_value", "name",
    "key", "matched_by", "reason", "details",
)  # fmt: skip
_BOUNCE = (
    "model_id", "received_at", "status", "code", "message", "name", "recommendation_id", "offer_id",
    "customer_id",
)  # fmt: skip
_ADD_TO_TALLY = "ON CONFLICT (model_id, start) DO UPDATE SET " + ", ".join(
    f"{name} = t.{name} + excluded.{name}" for name in Tally.COUNTS
)
_BOUNCES_A_BATCH = 20
_MINUTE = 60 * clock.SECOND


class Receipt(TypedDict):
    status: Literal["recorded", "duplicate", "ignored"]
    reason: str | None
    matchedBy: str
    interactionId: str
    recommendationId: str
    modelKey: str
    offerId: str
    reward: float


def respond_many(
    items: Sequence[Report | Unreadable], *, join_only: bool = False
) -> list[Receipt | KaireonError]:
    """Takes outcomes in order, in one transaction. With `join_only`, none takes or opens a decision."""
    with transaction.atomic():
        batch = _Batch(Matcher(items, join_only=join_only), len(items))
        results = [batch.take(item) for item in items]
        batch.save()
    return results


class _Batch:
    def __init__(self, matcher: Matcher, size: int) -> None:
        self.matcher = matcher
        self.book = Book(matcher.bandits)
        self.now = clock.reserve(size)
        self.ids = iter(clock.new_ids(self.now, size))
        self.rows: list[sql.Row] = []
        self.tallies: dict[int, Counter[str]] = defaultdict(Counter)
        self.bounces: dict[tuple[int, str], list[sql.Row]] = defaultdict(list)

    def take(self, item: Report | Unreadable) -> Receipt | KaireonError:
        try:
            bandit = self.matcher.bandit_of(item)
        except KaireonError as error:
            return item.error if isinstance(item, Unreadable) else error
        try:
            if isinstance(item, Unreadable):
                raise item.error
            return self._accept(bandit, item)
        except KaireonError as error:
            name = item.outcome if isinstance(item, Report) else None
            subject = (name, item.recommendation_id, item.offer_id, item.customer_id)
            self._bounce(bandit, "rejected", error.code, error.message, *subject)
            return error

    def _accept(self, bandit: Bandit, report: Report) -> Receipt:
        name = report.outcome or ""
        if isinstance(report, KeylessReport) and name not in bandit.config.beacon_outcomes:
            raise Forbidden("forbidden", f"outcome: add {name!r} to config.beaconOutcomes, or use respond.")
        entry = self.matcher.named_entry(bandit, report)
        key = "" if report.idempotency_key is None else ledger.hash_key(report.idempotency_key)
        if earlier := self.matcher.earlier(bandit, report, key):
            first = _repeated(earlier, report)
            seen = first.entry
            self._bounce(bandit, "duplicate", None, None, name, seen.id, seen.offer_id, seen.customer_id)
            return _receipt("duplicate", bandit, first)

        effect = bandit.rules.read(name, report.reward, report.conversion_value)
        sent_at = None if report.timestamp is None else clock.to_micros(report.timestamp)
        happened_at = self.now if sent_at is None else sent_at
        entry, matched_by = (
            (entry, "recommendation") if entry else self.matcher.match(bandit, report, happened_at)
        )

        # Nothing below can fail, so a rejected outcome has changed nothing.
        self.book.open(entry)
        self.matcher.give(entry, report.customer_id)
        reason = bandit.rules.apply(entry, effect, happened_at=happened_at, now=self.now)
        values = (report.reward, report.conversion_value)
        outcome = PastOutcome(next(self.ids), key, name, *values, matched_by, reason, entry)
        self.matcher.remember(outcome)
        self.rows.append(
            (
                outcome.id,
                bandit.id,
                entry.id,
                self.now,
                sent_at,
                *values,
                name,
                key,
                matched_by,
                reason,
                _details(report),
            )
        )
        tally = self.tallies[bandit.id]
        if reason is not None:
            tally["ignored"] += 1
            tally["late"] += reason == "late"
            return _receipt("ignored", bandit, outcome)
        tally["recorded"] += 1
        tally["rewarded"] += effect.value > 0
        self.book.learned(entry, self.now)
        return _receipt("recorded", bandit, outcome)

    def _bounce(self, bandit: Bandit, status: str, *columns: str | None) -> None:
        self.tallies[bandit.id][status] += 1
        self.bounces[bandit.id, status].append((bandit.id, self.now, status, *columns))

    def save(self) -> None:
        minute, writes = self.now - self.now % _MINUTE, self.book.writes
        bounces = [row for rows in self.bounces.values() for row in rows[-_BOUNCES_A_BATCH:]]
        writes.insert(Outcome, _OUTCOME, self.rows).insert(Bounce, _BOUNCE, bounces)
        _tally(writes, {(model_id, minute): counts for model_id, counts in self.tallies.items()})
        self.book.save()


def add_to_tallies(tallies: dict[tuple[int, int], Counter[str]]) -> None:
    """Adds counts to the tally of each model and start time."""
    _tally(sql.Writes(), tallies).run()


def _tally(writes: sql.Writes, tallies: dict[tuple[int, int], Counter[str]]) -> sql.Writes:
    rows = [(*slot, *(counts[name] for name in Tally.COUNTS)) for slot, counts in tallies.items()]
    return writes.insert(Tally, ("model_id", "start", *Tally.COUNTS), rows, _ADD_TO_TALLY)


def _repeated(earlier: list[PastOutcome], report: Report) -> PastOutcome:
    """The outcome that this one repeats. If it differs from them all, that is a conflict."""
    field = None
    for outcome in earlier:
        field = mismatch(outcome.entry, report) or _difference(outcome, report)
        if field is None:
            return outcome
    if report.idempotency_key is None:
        raise Conflict(
            "conflict",
            f"This decision already has that outcome with another {field}. "
            "To report a second one, give it an idempotencyKey.",
        )
    raise Conflict(
        "conflict", f"idempotencyKey: it was used with another {field}. Give each outcome its own."
    )


def _difference(outcome: PastOutcome, report: Report) -> str | None:
    if outcome.name != (report.outcome or ""):
        return "outcome"
    if outcome.reward != report.reward:
        return "reward"
    return "conversionValue" if outcome.conversion_value != report.conversion_value else None


def _details(report: Report) -> str | None:
    given = report.model_fields_set & DETAILS
    return report.model_dump_json(include=given, by_alias=True) if given else None


def _receipt(
    status: Literal["recorded", "duplicate", "ignored"], bandit: Bandit, outcome: PastOutcome
) -> Receipt:
    return {
        "status": status,
        "reason": outcome.reason,
        "matchedBy": outcome.matched_by,
        "interactionId": outcome.id,
        "recommendationId": outcome.entry.id,
        "modelKey": bandit.key,
        "offerId": outcome.entry.offer_id,
        "reward": outcome.entry.reward,
    }
