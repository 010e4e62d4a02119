"""Finds the decision that each outcome of a batch belongs to.

Everything a batch may need is read at the start, and then matched in memory, so that an outcome sees what
those before it did, exactly as if they had come one by one.
"""

import re
from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from operator import attrgetter

from models_app.catalog.arm_queries import unknown_offer
from models_app.catalog.live import LiveModel, find_arms, find_owners
from models_app.catalog.locks import lock_models
from models_app.core import clock
from models_app.core.accounting import IMPRESSION, REFUND, DecisionState
from models_app.core.arm_rows import ArmRow
from models_app.core.ids import tidy_id
from models_app.core.scope import Scope
from models_app.core.slots import list_id, slot_id
from models_app.errors import Conflict, KaireonError, Message, NotFound
from models_app.ledger import queries
from models_app.ledger.queries import LAST_ID, CustomerSearch, PastOutcome
from models_app.schemas.traffic import InvalidOutcome, OutcomeRequest
from models_app.serving.pruned import PrunedRows, was_pruned

_DECISION_ID = re.compile("[0-9a-f]{32}")
_BY_ID = attrgetter("id")
_ANONYMOUS_PAGE = 50
#: How many decisions are prefetched for an impression with a timestamp. More are read on demand.
_READ_AHEAD = 5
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
        self._join_only = join_only
        self._decisions: dict[str, DecisionState] = {}
        self._customers: dict[tuple[int, str], list[DecisionState]] = defaultdict(list)
        self._anonymous: dict[tuple[int, str], tuple[DecisionState | None, Iterator[DecisionState]]] = {}
        self._impressed_runs: dict[CustomerSearch, dict[str, str]] = defaultdict(dict)
        self._by_key: dict[tuple[int, str], PastOutcome] = {}
        self._by_name: dict[tuple[str, str], list[PastOutcome]] = {}

        named = [item.recommendation_id for item in items]
        self._by_customers = not all(named)  # some outcome has no recommendation id
        offers: dict[Scope, set[str]] = defaultdict(set)
        for id_, item, scope in zip(named, items, scopes, strict=True):
            if not id_ and item.offer_id and not item.model_key:
                offers[scope].add(item.offer_id)
        self._owners = {
            (scope, offer_id): owners
            for scope, offer_ids in offers.items()
            for offer_id, owners in find_owners(offer_ids, scope).items()
        }
        sole_owners = {id_ for owners in self._owners.values() if len(owners) == 1 for id_ in owners}
        ids = list(filter(_DECISION_ID.fullmatch, dict.fromkeys(filter(None, named))))
        sample = ids[:: len(ids) // _SAMPLE | 1] if by_sample else ids  # odd, since two models may alternate
        self.models = lock_models({item.model_key for item in items if item.model_key}, sole_owners, sample)
        for decision in queries.read_decisions(ids):
            if decision.model_id in self.models:
                self._intern(decision)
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
        if self._by_customers:
            self._read_customers(requests)
        self._pruned = PrunedRows(requests, are_listed=join_only)

    def known_decision(self, model: LiveModel, item: OutcomeRequest | InvalidOutcome) -> DecisionState | None:
        decision = self._decisions.get(item.recommendation_id or "")
        return decision if decision and decision.model_id == model.id else None

    def _model_of(
        self, id_: str | None, item: OutcomeRequest | InvalidOutcome, scope: Scope
    ) -> LiveModel | KaireonError:
        """The model that an outcome is for, from its decision, its `modelKey` or its offer.

        A model outside the sender's scope is treated as if it did not exist.
        """
        decision = self._decisions.get(id_ or "")
        if decision and scope.covers((model := self.models[decision.model_id]).key):
            return model
        try:
            return self._named_model(item, scope)
        except KaireonError as error:
            return error

    def _named_model(self, item: OutcomeRequest | InvalidOutcome, scope: Scope) -> LiveModel:
        if item.model_key is not None:
            return self.models.named(item.model_key, scope)
        if item.offer_id is None or item.recommendation_id is not None:
            raise _unknown_recommendation(item)
        owners = self._owners.get((scope, item.offer_id), {})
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
        decision = self._decisions.get(id_)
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
        return self._by_name.get((request.recommendation_id or "", request.outcome or ""), [])

    def remember(self, outcome: PastOutcome) -> None:
        if outcome.key:
            self._by_key[outcome.decision.model_id, outcome.key] = outcome
        self._by_name.setdefault((outcome.decision.id, outcome.name), []).append(outcome)

    def match(self, model: LiveModel, request: OutcomeRequest, happened_at: int) -> tuple[DecisionState, str]:
        """Finds a decision for an outcome that has no recommendation id. Also returns its `matchedBy`.

        It tries the customer's own decisions, then the offer's anonymous ones, and then creates one.
        """
        arm = self._arms.get((model.id, request.offer_id or ""))
        if arm is None and request.offer_id is not None:
            raise unknown_offer(model.key, request.offer_id)
        if request.timestamp is not None and (search := self._search(model.id, request)).limit > _READ_AHEAD:
            self._read_past_impressed(search, _first_id_after(request))

        def fits(decision: DecisionState) -> bool:
            return (
                (arm is None or decision.arm_id == arm.id)
                and (decision.joinable or request.outcome == REFUND)
                and not (decision.impressed and request.outcome == IMPRESSION)
            )

        theirs = _made_by_then(self._customers[model.id, request.customer_id or ""], fits, request)
        if theirs is None or (request.timestamp and theirs.made_at > clock.last_instant(request.timestamp)):
            self._pruned.check_customer(model, request, arm.id if arm else None)
        if theirs:
            return (theirs if arm else self._slot_in_list(theirs, request, fits)), "customer"
        if arm is None or request.outcome == REFUND or self._join_only:
            raise NotFound(
                "unknown_recommendation",
                f"That customer has no decision in {model.key} for this outcome to join.",
            )
        decision = self._newest_anonymous(arm, LAST_ID, self._demand[arm.id])
        if decision is not None and model.rules.is_early(decision, happened_at):
            decision = self._anonymous_made_by(arm, _first_id_after(request))
        if decision is not None and not model.rules.is_late(decision, happened_at):
            return decision, "anonymous"
        return self._open(model, arm, request, happened_at), "new"

    def _slot_in_list(
        self, newest: DecisionState, request: OutcomeRequest, fits: Callable[[DecisionState], bool]
    ) -> DecisionState:
        """For an outcome that names no offer: the slot with its rank, or the top one, in `newest`'s list."""
        rank = request.rank or 1
        if rank == (newest.rank or 1):
            return newest
        id_ = slot_id(list_id(newest.id, newest.rank), rank) if newest.rank else ""
        if id_ and id_ not in self._decisions:
            for stored in queries.read_decisions([id_]):
                self._intern(stored)
        # The slots of an anonymous list are claimed one by one, so the top one may be somebody else's.
        slot = self._decisions.get(id_)
        if slot and (request.rank or (fits(slot) and slot.customer_id == newest.customer_id)):
            return slot
        if request.rank:
            raise NotFound(
                "unknown_recommendation", "that customer's newest list has no such slot.", field="rank"
            )
        return newest

    def assign_customer(self, decision: DecisionState, customer_id: str) -> None:
        """Gives an anonymous decision a customer, so that later outcomes in the batch can find it."""
        decision.customer_id = customer_id
        insort(self._customers[decision.model_id, customer_id], decision, key=_BY_ID)

    def _open(
        self, model: LiveModel, arm: ArmRow, request: OutcomeRequest, happened_at: int
    ) -> DecisionState:
        """Creates a decision, in memory, for an outcome that matches none."""
        model.check_open()
        ((now, id_),) = clock.stamps(1)
        decision = DecisionState(
            id_,
            model.id,
            arm.id,
            arm.epoch,
            offer_id=arm.offer_id,
            arm_epoch=arm.epoch,
            opened_at=happened_at if request.timestamp else now,
        )
        decision.paused, decision.finished = model.paused, model.finished
        decision.joinable = request.outcome == IMPRESSION
        return self._intern(decision)

    def _anonymous_made_by(self, arm: ArmRow, before: str) -> DecisionState | None:
        for stored in queries.claimable_decisions(arm.id, before, 1):
            newest = self._intern(stored)
            # If this batch has already claimed it, go on through older ones, with a shared iterator.
            return newest if newest.claimable else self._newest_anonymous(arm, newest.id, _ANONYMOUS_PAGE)
        return None

    def _newest_anonymous(self, arm: ArmRow, before: str, page_size: int) -> DecisionState | None:
        if (arm.id, before) not in self._anonymous:
            older = self._claimable(arm.id, before, page_size)
            self._anonymous[arm.id, before] = (next(older, None), older)
        decision, older = self._anonymous[arm.id, before]
        while decision is not None and not decision.claimable:
            decision = next(older, None)
        self._anonymous[arm.id, before] = (decision, older)
        return decision

    def _claimable(self, arm_id: int, before: str, page_size: int) -> Iterator[DecisionState]:
        while page := queries.claimable_decisions(arm_id, before, page_size):
            yield from map(self._intern, page)
            before = page[-1].id

    def _intern(self, decision: DecisionState) -> DecisionState:
        """Returns the batch's single copy of this decision, so that every outcome sees earlier changes."""
        known = self._decisions.setdefault(decision.id, decision)
        if self._by_customers and known is decision and decision.customer_id is not None:
            insort(self._customers[decision.model_id, decision.customer_id], decision, key=_BY_ID)
        return known

    def _read_outcomes(self, requests: list[tuple[LiveModel, OutcomeRequest]]) -> None:
        keys, names = set(), set()
        for model, request in requests:
            if request.idempotency_key is not None:
                keys.add((model.id, queries.hash_key(request.idempotency_key)))
            elif (decision := self._decisions.get(request.recommendation_id or "")) and decision.answered:
                names.add((decision.id, request.outcome or ""))
        for outcome in queries.outcomes_by_name(names) + queries.outcomes_by_key(keys):
            outcome.decision = self._intern(outcome.decision)
            self.remember(outcome)

    def _read_customers(self, requests: list[tuple[LiveModel, OutcomeRequest]]) -> None:
        unnamed = [(model.id, request) for model, request in requests if request.recommendation_id is None]
        self._arms = find_arms({(id_, request.offer_id) for id_, request in unnamed if request.offer_id})
        self._demand: Counter[int] = Counter()
        # Each impression for a customer can use up one of their decisions.
        self._impressions = Counter(
            decision.customer_id if (decision := self.known_decision(model, request)) else request.customer_id
            for model, request in requests
            if request.outcome == IMPRESSION
        )
        wanted, timed = set(), set()
        for model_id, request in unnamed:
            search = self._search(model_id, request)
            self._demand[search.arm_id] += 1
            wanted.add(search)
            if request.timestamp is not None:
                timed.add(search)
                limit = min(search.limit, _READ_AHEAD)
                wanted.add(search._replace(before=_first_id_after(request), limit=limit))
        for decision in queries.customers_decisions(wanted) + queries.customers_decisions(timed, oldest=True):
            self._intern(decision)

    def _search(self, model_id: int, request: OutcomeRequest) -> CustomerSearch:
        arm, impression = self._arms.get((model_id, request.offer_id or "")), request.outcome == IMPRESSION
        return CustomerSearch(
            model_id,
            request.customer_id or "",
            arm.id if arm else 0,
            only_joinable=request.outcome != REFUND,
            only_unimpressed=impression,
            limit=self._impressions[request.customer_id] if impression else 1,
        )

    def _read_past_impressed(self, search: CustomerSearch, before: str) -> None:
        """Loads the customer's older decisions until it finds one that this batch has not yet impressed.

        It remembers the runs of impressed decisions that it has skipped, so that none is read twice.
        """
        run_ends, passed = self._impressed_runs[search], []
        while found := queries.customers_decisions([search._replace(before=before, limit=1)]):
            decision = self._intern(found[0])
            if not decision.impressed:
                break
            passed.append(decision.id)
            before = run_ends.get(decision.id, decision.id)
        run_ends.update(dict.fromkeys(passed, before))


def _first_id_after(request: OutcomeRequest) -> str:
    """An id bound: every decision with a lower id was made by the outcome's timestamp."""
    if request.timestamp is None:
        return LAST_ID
    return clock.lowest_id(clock.last_instant(request.timestamp) + 1)


def _made_by_then(
    theirs: list[DecisionState], fits: Callable[[DecisionState], bool], request: OutcomeRequest
) -> DecisionState | None:
    """The newest fitting decision made by the outcome's time, or else the oldest fitting one after it."""
    newest = next(filter(fits, reversed(theirs)), None)
    if newest is None or request.timestamp is None or newest.made_at <= clock.last_instant(request.timestamp):
        return newest
    later = bisect_left(theirs, _first_id_after(request), key=_BY_ID)
    return next(filter(fits, chain(reversed(theirs[:later]), theirs[later:])))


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
