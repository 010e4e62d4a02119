"""Finds the decision that each outcome of a batch belongs to.

Everything a batch may need is read at the start, and then matched in memory, so that an outcome sees what
those before it did, exactly as if they had come one by one.
"""

import re
from collections.abc import Sequence

from models_app.catalog.live import LiveModel
from models_app.catalog.locks import lock_models
from models_app.core import clock
from models_app.core.accounting import DecisionState
from models_app.core.ids import tidy_id
from models_app.core.scope import Scope
from models_app.errors import Conflict, KaireonError, Message, NotFound
from models_app.ledger import queries
from models_app.ledger.queries import PastOutcome
from models_app.schemas.traffic import InvalidOutcome, OutcomeRequest
from models_app.serving.batch_decisions import BatchDecisions
from models_app.serving.customer_matching import CustomerMatcher
from models_app.serving.measures import TakenMeasures
from models_app.serving.models_by_offer import ModelsByOffer
from models_app.serving.pruned import PrunedRows, was_pruned

_DECISION_ID = re.compile("[0-9a-f]{32}")
#: A long batch finds the models to lock from a sample of about this many of its decisions, which is cheaper
#: than using all. If the sample misses a model, the batch is run again without sampling.
_SAMPLE = 32


class ModelMissed(Exception):
    """Sampling missed one of the batch's models. Locking it out of order could deadlock, so start again."""


class Matcher:
    """Matches one batch of outcomes to decisions. Create it in a transaction: it locks their models."""

    def __init__(
        self,
        items: Sequence[OutcomeRequest | InvalidOutcome],
        scopes: Sequence[Scope],
        *,
        join_only: bool,
        by_sample: bool,
    ) -> None:
        self.scopes = scopes
        self._by_key: dict[tuple[int, str], PastOutcome] = {}
        self._by_name: dict[tuple[str, str], list[PastOutcome]] = {}

        named = [item.recommendation_id for item in items]
        self.decisions = BatchDecisions(by_customer=not all(named))
        self._offers = ModelsByOffer(
            (item, scope)
            for id_, item, scope in zip(named, items, scopes, strict=True)
            if not id_ and item.offer_id and not item.model_key
        )
        ids = list(filter(_DECISION_ID.fullmatch, dict.fromkeys(filter(None, named))))
        sample = ids[:: len(ids) // _SAMPLE | 1] if by_sample else ids  # odd, since two models may alternate
        self.models = lock_models(
            {item.model_key for item in items if item.model_key}, self._offers.sole, sample
        )
        for decision in queries.read_decisions(ids):
            if decision.model_id in self.models:
                self.decisions.intern(decision)
            elif len(sample) < len(ids):
                raise ModelMissed

        #: For each outcome, its model, or the error to return if none was found.
        self.item_models = list(map(self._model_of, named, items, scopes))
        requests = [
            (model, item)
            for model, item in zip(self.item_models, items, strict=True)
            if isinstance(model, LiveModel) and isinstance(item, OutcomeRequest)
        ]
        self._read_outcomes(requests)
        self._pruned = PrunedRows(requests, are_listed=join_only)
        self.customers = CustomerMatcher(self.decisions, self._pruned, join_only=join_only)
        if not all(named):
            self.customers.read(requests)
        self.measures = TakenMeasures()
        if measured := {request.recommendation_id for _, request in requests if request.measures}:
            by_customer = None in measured  # which may join any decision that was read
            self.measures.read(each for id_, each in self.decisions.items() if by_customer or id_ in measured)

    def known_decision(self, model: LiveModel, item: OutcomeRequest | InvalidOutcome) -> DecisionState | None:
        decision = self.decisions.get(item.recommendation_id or "")
        return decision if decision and decision.model_id == model.id else None

    def _model_of(
        self, id_: str | None, item: OutcomeRequest | InvalidOutcome, scope: Scope
    ) -> LiveModel | KaireonError:
        """The model that an outcome is for, from its decision, its `modelKey` or its offer.

        A model outside the sender's scope is treated as if it did not exist.
        """
        decision = self.decisions.get(id_ or "")
        if decision and scope.covers((model := self.models[decision.model_id]).key):
            return model
        try:
            return self._named_model(item, scope)
        except KaireonError as error:
            return error.detached()

    def _named_model(self, item: OutcomeRequest | InvalidOutcome, scope: Scope) -> LiveModel:
        if item.model_key is not None:
            return self.models.named(item.model_key, scope)
        if item.offer_id is None or item.recommendation_id is not None:
            raise _unknown_recommendation(item)
        owners = self._offers.owners(item, scope)
        if len(owners) > 1:
            keys = ", ".join(list(owners.values())[:10])
            raise Conflict(
                "ambiguous_model", f"Several models have that offer. Send modelKey, one of: {keys}."
            )
        for model_id in owners.keys() & self.models.keys():
            return self.models[model_id]
        raise NotFound("unknown_offer", f"No model has the offer {item.offer_id!r}.")

    def named_decision(self, model: LiveModel, request: OutcomeRequest) -> DecisionState | None:
        """The decision with the outcome's recommendation id, checked against it. None if it sent no id."""
        if (id_ := request.recommendation_id) is None:
            return None
        decision = self.decisions.get(id_)
        if decision is None or decision.model_id != model.id:
            raise _unknown_recommendation(request, model)
        if request.model_key is not None and request.model_key not in (model.key, model.uid):
            raise Conflict(
                "conflict", f"that recommendation belongs to the model {model.key}.", field="modelKey"
            )
        if field := mismatch(decision, request):
            raise Conflict(
                "conflict", "that recommendation had another. Correct it or leave it out.", field=field
            )
        return decision

    def earlier(self, model: LiveModel, request: OutcomeRequest, key: str) -> list[PastOutcome]:
        """Earlier outcomes with the same idempotency key or, without a key, the same decision and name."""
        if key:
            if found := self._by_key.get((model.id, key)):
                return [found]
            self._pruned.check_key(model, key)
            return []
        if request.outcome is None and request.reward is None:  # measures alone
            return []
        return self._by_name.get((request.recommendation_id or "", request.outcome or ""), [])

    def remember(self, outcome: PastOutcome) -> None:
        if outcome.key:
            self._by_key[outcome.decision.model_id, outcome.key] = outcome
        if outcome.name or outcome.reward is not None:
            self._by_name.setdefault((outcome.decision.id, outcome.name), []).append(outcome)
        if outcome.measures:
            self.measures.add(outcome)

    def _read_outcomes(self, requests: list[tuple[LiveModel, OutcomeRequest]]) -> None:
        keys, names = set(), set()
        for model, request in requests:
            if request.idempotency_key is not None:
                keys.add((model.id, queries.hash_key(request.idempotency_key)))
            elif (
                (decision := self.decisions.get(request.recommendation_id or ""))
                and decision.answered
                and (request.outcome or request.reward is not None)
            ):
                names.add((decision.id, request.outcome or ""))
        for outcome in queries.outcomes_by_name(names) + queries.outcomes_by_key(keys):
            outcome.decision = self.decisions.intern(outcome.decision)
            self.remember(outcome)


def mismatch(decision: DecisionState, request: OutcomeRequest) -> str | None:
    """The field in which an outcome contradicts a decision, if any. A decision with no customer fits all."""
    if (id_ := request.recommendation_id) is not None:
        if id_ != decision.id:
            return "recommendationId"
        if request.rank not in (None, decision.rank or 1):
            return "rank"
    if request.offer_id is not None and tidy_id(request.offer_id) != tidy_id(decision.offer_id):
        return "offerId"
    if decision.customer_id is not None and request.customer_id not in (None, decision.customer_id):
        return "customerId"
    return None


def _unknown_recommendation(
    item: OutcomeRequest | InvalidOutcome, model: LiveModel | None = None
) -> NotFound:
    if model and clock.was_made_before(item.recommendation_id or "", model.pruned_before):
        return was_pruned("The decision with that {recommendationId}")
    if isinstance(item, OutcomeRequest) and (item.rank or 1) > 1:
        text = Message("No list with that {recommendationId} has a slot of {rank} {sent}.", sent=item.rank)
        return NotFound("unknown_recommendation", text)
    return NotFound(
        "unknown_recommendation",
        Message(
            "No decision has the {recommendationId} {id!r}. Send the one that score returned. "
            "If this is it, the decision was pruned or its model deleted, and the outcome cannot count.",
            id=item.recommendation_id,
        ),
    )
