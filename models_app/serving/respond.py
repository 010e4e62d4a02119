"""Respond: every outcome gets a receipt or an error, and counts at most once."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Literal, NamedTuple

from django.db import transaction
from msgspec.structs import replace
from typing_extensions import TypedDict

from models_app.catalog.live import LiveModel
from models_app.catalog.outcome_usage import count_outcomes
from models_app.core import clock
from models_app.core.accounting import NO_SALE, REFUND, DecisionState, Effect
from models_app.core.refunds import Amount
from models_app.core.scope import EVERY_MODEL, Scope
from models_app.db import sql
from models_app.errors import Conflict, Forbidden, KaireonError, Message
from models_app.ledger import queries
from models_app.ledger.queries import PastOutcome
from models_app.ledger.tallies import Tallies, tallied_as
from models_app.ledger.writer import LedgerWriter
from models_app.models import ListedOutcome, Outcome
from models_app.models.fields import MatchField
from models_app.schemas.traffic import InvalidOutcome, KeylessOutcome, OutcomeRequest
from models_app.serving.matching import Matcher, ModelMissed, mismatch
from models_app.serving.measures import Measures, as_declared
from models_app.serving.refusals import Refusals


class Receipt(TypedDict):
    status: Literal["recorded", "duplicate", "ignored"]
    reason: str | None
    matchedBy: str
    interactionId: str
    recommendationId: str
    modelKey: str
    offerId: str
    reward: float


#: The columns of `_Batch.rows`. Those are plain tuples, which are built twice as fast as named ones.
_OUTCOME_COLUMNS = (
    "id", "model_id", "decision_id", "received_at", "happened_at", "reward", "conversion_value", "worth",
    "name", "key", "matched_by", "reason", "details", "measures",
)  # fmt: skip
#: The effect of measures alone.
_NO_EFFECT = Effect("", 0.0, False)


class ListResult(NamedTuple):
    """What became of a list's rows. Outcomes are given as their decision's id and their own."""

    receipts: list[Receipt | KaireonError]
    stored: list[tuple[str, str]]
    repeated: list[tuple[str, str]]


def respond_many(
    items: Sequence[OutcomeRequest | InvalidOutcome], *, scopes: Sequence[Scope] = ()
) -> list[Receipt | KaireonError]:
    """Records outcomes in order, in one transaction, and returns a receipt or an error for each.

    `scopes` has the models that each outcome's sender may reach, since many callers share a commit.
    """
    match = partial(Matcher, items, scopes or [EVERY_MODEL] * len(items), join_only=False)
    with suppress(ModelMissed), transaction.atomic():
        return _respond(items, match(by_sample=True))
    with transaction.atomic():
        return _respond(items, match(by_sample=False))


def _respond(
    items: Sequence[OutcomeRequest | InvalidOutcome], matcher: Matcher
) -> list[Receipt | KaireonError]:
    batch = _Batch(matcher, len(items))
    results = batch.run(items)
    # An uploaded outcome that is now reported directly too must survive an undo of its list, so unlink it.
    if batch.repeated:
        ListedOutcome.objects.filter(outcome_id__in=[each.id for each in batch.repeated]).delete()
    return results


@transaction.atomic
def respond_to_list(items: Sequence[OutcomeRequest | InvalidOutcome]) -> ListResult:
    """Likewise for the rows of an uploaded list, which never claim an anonymous decision or create one."""
    matcher = Matcher(items, [EVERY_MODEL] * len(items), join_only=True, by_sample=False)
    measures = sum(len(item.measures or ()) for item in items if isinstance(item, OutcomeRequest))
    batch = _ListedBatch(matcher, len(items) + measures)
    return ListResult(
        batch.run(items),
        [(decision_id, id_) for id_, _, decision_id, *_ in batch.rows],
        [(each.decision.id, each.id) for each in batch.repeated],
    )


class _Batch:
    def __init__(self, matcher: Matcher, size: int) -> None:
        self.matcher = matcher
        self.writer = LedgerWriter(matcher.models)
        self.now = clock.reserve(size)
        self.ids = iter(clock.new_ids(self.now, size, secret=False))  # no API call accepts these ids
        self.rows: list[sql.Row] = []
        self.effects: dict[tuple[object, ...], Effect] = {}  # a cache of `Rules.read`
        self.repeated: list[PastOutcome] = []
        self.claimed: set[str] = set()  # the ids of anonymous decisions that got a customer
        self.to_tally: list[tuple[int, str | None, float]] = []  # each row's model, reason and worth
        self.tallies = Tallies()
        self.refusals = Refusals(self.tallies, self.now)

    def run(self, items: Sequence[OutcomeRequest | InvalidOutcome]) -> list[Receipt | KaireonError]:
        results = list(map(self._take, items, self.matcher.scopes, self.matcher.item_models))
        self.writer.writes.insert(Outcome, _OUTCOME_COLUMNS, self.rows)
        for (model_id, reason, worth), count in Counter(self.to_tally).items():
            self.tallies.of(model_id, self.now).update(dict.fromkeys(tallied_as(reason, worth), count))
        self.tallies.save(self.writer.writes)
        self.writer.save(self.rows)
        for model in (each for each in self.matcher.models.values() if each.limits_outcomes):
            if stored := {id_: decision for id_, model_id, decision, *_ in self.rows if model_id == model.id}:
                count_outcomes(model.id, model.uid, model.config, stored, claimed=self.claimed)
        self.refusals.save()
        return results

    def _take(
        self, item: OutcomeRequest | InvalidOutcome, scope: Scope, model: LiveModel | KaireonError
    ) -> Receipt | KaireonError:
        if not isinstance(model, LiveModel):
            cause = item.error if isinstance(item, InvalidOutcome) else model
            self.refusals.reject_without_a_model(item, scope, cause)
            return cause
        try:
            if not isinstance(item, OutcomeRequest):
                raise item.error
            return self._accept(model, item)
        except KaireonError as error:
            self.refusals.reject(model, item, self.matcher.known_decision(model, item), error)
            return error

    def _accept(self, model: LiveModel, request: OutcomeRequest) -> Receipt:
        name, reward, value = request.outcome or "", request.reward, request.conversion_value
        decision = self.matcher.named_decision(model, request)
        if decision and type(request) is KeylessOutcome:
            _check_report(model, decision, name)
        key = "" if request.idempotency_key is None else queries.hash_key(request.idempotency_key)
        measures = request.measures and as_declared(model.rules, request.measures)
        if earlier := self.matcher.earlier(model, request, key):
            first = _repeated(earlier, request)
            return self._add_measures(model, request, first.decision, measures, [first])

        if (effect := self.effects.get(reading := (model.id, name, reward, value))) is None:
            effect = self.effects[reading] = model.rules.read(name, reward, value)
        matched_by = "recommendation"
        if decision is None:
            decision, matched_by = self.matcher.customers.match(model, request, self._times(request)[1])
        if not name and reward is None:
            return self._add_measures(model, request, decision, measures, [], key, matched_by)

        if name == REFUND and reward is None and value is not None and model.rules.continuous:
            (balance,) = self.matcher.customers.balances.of(decision)
            effect = effect._replace(value=0 - balance.reward_for(value))
        if measures:
            measures, repeated = self.matcher.measures.split(decision, measures)
            self.repeated += repeated
        outcome = PastOutcome("", key, name, reward, value, matched_by, None, decision, measures)
        return self._store(model, request, outcome, effect)

    def _add_measures(
        self,
        model: LiveModel,
        request: OutcomeRequest,
        decision: DecisionState,
        measures: Measures | None,
        repeated: list[PastOutcome],
        key: str = "",
        matched_by: str = "",
    ) -> Receipt:
        """For a request with no new outcome. It is a duplicate unless it has a measure that is new."""
        if measures:
            measures, holders = self.matcher.measures.split(decision, measures)
            repeated = repeated + holders
        self.repeated += repeated
        if not measures:
            self.refusals.duplicate(model, request, decision)
            return _receipt("duplicate", model, repeated[0])
        matched_by = matched_by or ("recommendation" if request.recommendation_id else "customer")
        outcome = PastOutcome("", key, "", None, None, matched_by, None, decision, measures)
        return self._store(model, request, outcome, _NO_EFFECT)

    def _times(self, request: OutcomeRequest) -> tuple[int | None, int]:
        """The timestamp that was sent, and when the outcome is taken to have happened."""
        if request.timestamp is None:
            return None, self.now
        return (sent_at := clock.to_micros(request.timestamp)), min(sent_at, self.now)

    def _store(self, model: LiveModel, request: OutcomeRequest, new: PastOutcome, effect: Effect) -> Receipt:
        """Applies a new outcome and gives it its id and reason. Every refusal comes before this."""
        decision, name, value, matched_by = new.decision, new.name, new.conversion_value, new.matched_by
        sent_at, happened_at = self._times(request)
        self.writer.open(decision, is_new=matched_by == "new")
        if decision.customer_id is None and request.customer_id is not None:
            self.matcher.decisions.assign_customer(decision, request.customer_id)
            self.claimed.add(decision.id)
        new.reason = reason = model.rules.apply(decision, effect, happened_at=happened_at, now=self.now)
        new.id = next(self.ids)
        # A decision can have many rows of measures alone, so each needs a key for the unique constraint.
        key = new.key or (new.id if effect is _NO_EFFECT else "")
        self.rows.append(
            (
                new.id, model.id, decision.id, self.now, sent_at, new.reward, value, effect.value, name, key,
                "" if matched_by == MatchField.USUAL else matched_by, reason, request.details(),
                sql.as_json(new.measures) if new.measures else None,
            )
        )  # fmt: skip
        self.matcher.remember(new)
        if value is not None or (name not in NO_SALE and effect is not _NO_EFFECT):
            amount = Amount(name, value, effect.value, reason, new.reward)
            self.matcher.customers.balances.add(decision, amount)
        self.to_tally.append((model.id, reason, effect.value))
        if reason is not None:
            return _receipt("ignored", model, new)
        self.writer.learned(decision, self.now)
        return _receipt("recorded", model, new)


class _ListedBatch(_Batch):
    """Stores each measure in a row of its own, so that an undo keeps just what another sender has too."""

    def _store(self, model: LiveModel, request: OutcomeRequest, new: PastOutcome, effect: Effect) -> Receipt:
        store, receipts = partial(super()._store, model, request), []
        if effect is not _NO_EFFECT:
            receipts.append(store(replace(new, measures=None), effect))
        for name, value in (new.measures or {}).items():
            alone = PastOutcome("", "", "", None, None, new.matched_by, None, new.decision, {name: value})
            receipts.append(store(alone, _NO_EFFECT))
        return receipts[0]


def _check_report(model: LiveModel, decision: DecisionState, name: str) -> None:
    """Refuses what a page may not report about this decision."""
    if name in model.config.page_outcomes(from_browser=decision.from_browser):
        return
    if name == REFUND:
        text = "a page cannot report a refund, which needs an amount. Report it from your server."
    elif name in model.config.page_outcomes():
        text = (
            "this decision was not made with a browser key. To let pages report on a server's decisions, "
            f"list {name!r} in config.beaconOutcomes, with the other outcomes that they report."
        )
    else:
        first = "" if name in model.rules.names else "config.outcomeRewards and "
        text = f"add {name!r} to {first}config.beaconOutcomes, or report it from your server."
    raise Forbidden("forbidden", text, field="outcome")


def _repeated(earlier: list[PastOutcome], request: OutcomeRequest) -> PastOutcome:
    """The earlier outcome that this request duplicates. Raises Conflict if it differs from them all."""
    field = None
    for outcome in earlier:
        field = mismatch(outcome.decision, request) or _difference(outcome, request)
        if field is None:
            return outcome
    if request.idempotency_key is None:
        raise Conflict(
            "conflict",
            Message(
                f"This decision already has that outcome with another {{{field}}}. "
                "To report a second one, give it its own {idempotencyKey}."
            ),
        )
    raise Conflict(
        "conflict",
        Message(f"it was used with another {{{field}}}. Give each outcome its own."),
        field="idempotencyKey",
    )


def _difference(outcome: PastOutcome, request: OutcomeRequest) -> str | None:
    if outcome.name != (request.outcome or ""):
        return "outcome"
    if outcome.reward != request.reward:
        return "reward"
    return "conversionValue" if outcome.conversion_value != request.conversion_value else None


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
