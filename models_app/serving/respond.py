"""Respond: every outcome gets a receipt or an error, and counts at most once."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal

from django.db import transaction
from typing_extensions import TypedDict

from models_app.core import clock
from models_app.db import sql
from models_app.errors import Conflict, Forbidden, KaireonError
from models_app.ledger import queries
from models_app.ledger.queries import LiveModel, PastOutcome
from models_app.ledger.writer import LedgerWriter
from models_app.models import Outcome, RefusedOutcome, Tally
from models_app.schemas.traffic import DETAILS, InvalidOutcome, KeylessOutcome, OutcomeRequest
from models_app.serving.matching import Matcher, mismatch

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
_REFUSALS_A_BATCH = 20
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
    items: Sequence[OutcomeRequest | InvalidOutcome], *, join_only: bool = False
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
        self.writer = LedgerWriter(matcher.models)
        self.now = clock.reserve(size)
        self.ids = iter(clock.new_ids(self.now, size))
        self.rows: list[sql.Row] = []
        self.tallies: dict[int, Counter[str]] = defaultdict(Counter)
        self.refusals: dict[tuple[int, str], list[sql.Row]] = defaultdict(list)

    def take(self, item: OutcomeRequest | InvalidOutcome) -> Receipt | KaireonError:
        try:
            model = self.matcher.model_of(item)
        except KaireonError as error:
            return item.error if isinstance(item, InvalidOutcome) else error
        try:
            if isinstance(item, InvalidOutcome):
                raise item.error
            return self._accept(model, item)
        except KaireonError as error:
            name = item.outcome if isinstance(item, OutcomeRequest) else None
            subject = (name, item.recommendation_id, item.offer_id, item.customer_id)
            self._refuse(model, "rejected", error.code, error.message, *subject)
            return error

    def _accept(self, model: LiveModel, request: OutcomeRequest) -> Receipt:
        name = request.outcome or ""
        if isinstance(request, KeylessOutcome) and name not in model.config.beacon_outcomes:
            raise Forbidden("forbidden", f"outcome: add {name!r} to config.beaconOutcomes, or use respond.")
        decision = self.matcher.named_decision(model, request)
        key = "" if request.idempotency_key is None else queries.hash_key(request.idempotency_key)
        if earlier := self.matcher.earlier(model, request, key):
            first = _repeated(earlier, request)
            seen = first.decision
            self._refuse(model, "duplicate", None, None, name, seen.id, seen.offer_id, seen.customer_id)
            return _receipt("duplicate", model, first)

        effect = model.rules.read(name, request.reward, request.conversion_value)
        sent_at = None if request.timestamp is None else clock.to_micros(request.timestamp)
        happened_at = self.now if sent_at is None else sent_at
        decision, matched_by = (
            (decision, "recommendation") if decision else self.matcher.match(model, request, happened_at)
        )

        # Nothing below can fail, so a rejected outcome has changed nothing.
        self.writer.open(decision)
        self.matcher.give(decision, request.customer_id)
        reason = model.rules.apply(decision, effect, happened_at=happened_at, now=self.now)
        values = (request.reward, request.conversion_value)
        outcome = PastOutcome(next(self.ids), key, name, *values, matched_by, reason, decision)
        self.matcher.remember(outcome)
        self.rows.append(
            (
                outcome.id,
                model.id,
                decision.id,
                self.now,
                sent_at,
                *values,
                name,
                key,
                matched_by,
                reason,
                _details(request),
            )
        )
        tally = self.tallies[model.id]
        if reason is not None:
            tally["ignored"] += 1
            tally["late"] += reason == "late"
            return _receipt("ignored", model, outcome)
        tally["recorded"] += 1
        tally["rewarded"] += effect.value > 0
        self.writer.learned(decision, self.now)
        return _receipt("recorded", model, outcome)

    def _refuse(self, model: LiveModel, status: str, *columns: str | None) -> None:
        self.tallies[model.id][status] += 1
        self.refusals[model.id, status].append((model.id, self.now, status, *columns))

    def save(self) -> None:
        minute, writes = self.now - self.now % _MINUTE, self.writer.writes
        refusals = [row for rows in self.refusals.values() for row in rows[-_REFUSALS_A_BATCH:]]
        writes.insert(Outcome, _OUTCOME, self.rows).insert(RefusedOutcome, _BOUNCE, refusals)
        _tally(writes, {(model_id, minute): counts for model_id, counts in self.tallies.items()})
        self.writer.save()


def add_to_tallies(tallies: dict[tuple[int, int], Counter[str]]) -> None:
    """Adds counts to the tally of each model and start time."""
    _tally(sql.Writes(), tallies).run()


def _tally(writes: sql.Writes, tallies: dict[tuple[int, int], Counter[str]]) -> sql.Writes:
    rows = [(*slot, *(counts[name] for name in Tally.COUNTS)) for slot, counts in tallies.items()]
    return writes.insert(Tally, ("model_id", "start", *Tally.COUNTS), rows, _ADD_TO_TALLY)


def _repeated(earlier: list[PastOutcome], request: OutcomeRequest) -> PastOutcome:
    """The outcome that this one repeats. If it differs from them all, that is a conflict."""
    field = None
    for outcome in earlier:
        field = mismatch(outcome.decision, request) or _difference(outcome, request)
        if field is None:
            return outcome
    if request.idempotency_key is None:
        raise Conflict(
            "conflict",
            f"This decision already has that outcome with another {field}. "
            "To report a second one, give it an idempotencyKey.",
        )
    raise Conflict(
        "conflict", f"idempotencyKey: it was used with another {field}. Give each outcome its own."
    )


def _difference(outcome: PastOutcome, request: OutcomeRequest) -> str | None:
    if outcome.name != (request.outcome or ""):
        return "outcome"
    if outcome.reward != request.reward:
        return "reward"
    return "conversionValue" if outcome.conversion_value != request.conversion_value else None


def _details(request: OutcomeRequest) -> str | None:
    given = request.model_fields_set & DETAILS
    return request.model_dump_json(include=given, by_alias=True) if given else None


def _receipt(
    status: Literal["recorded", "duplicate", "ignored"], model: LiveModel, outcome: PastOutcome
) -> Receipt:
    return {
        "status": status,
        "reason": outcome.reason,
        "matchedBy": outcome.matched_by,
        "interactionId": outcome.id,
        "recommendationId": outcome.decision.id,
        "modelKey": model.key,
        "offerId": outcome.decision.offer_id,
        "reward": outcome.decision.reward,
    }
