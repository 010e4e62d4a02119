"""Finds the decision for an outcome that names a customer and an offer, and no recommendation id."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cache, partial
from itertools import chain

from models_app.catalog.arm_queries import unknown_offer
from models_app.catalog.live import LiveModel, find_arms
from models_app.core import clock
from models_app.core.accounting import IMPRESSION, REFUND, DecisionState
from models_app.core.arm_rows import ArmRow
from models_app.core.slots import list_id, slot_id
from models_app.errors import NotFound
from models_app.ledger import queries
from models_app.ledger.queries import LAST_ID, CustomerSearch
from models_app.schemas.traffic import OutcomeRequest
from models_app.serving.anonymous_claims import AnonymousDecisions
from models_app.serving.batch_decisions import BY_ID, BatchDecisions
from models_app.serving.pruned import PrunedRows
from models_app.serving.refunds import PURCHASES_SEARCHED, Balances, Refund

#: How many decisions are prefetched for an impression with a timestamp. More are read on demand.
_READ_AHEAD = 5


class CustomerMatcher:
    """Matches a batch's outcomes by customer. With `join_only`, it never claims or creates a decision."""

    def __init__(self, decisions: BatchDecisions, pruned: PrunedRows, *, join_only: bool) -> None:
        self.balances = Balances()
        self._decisions, self._pruned, self._join_only = decisions, pruned, join_only
        self._anonymous = cache(partial(AnonymousDecisions, decisions))
        self._impressed_runs: dict[CustomerSearch, dict[str, str]] = defaultdict(dict)

    def match(self, model: LiveModel, request: OutcomeRequest, happened_at: int) -> tuple[DecisionState, str]:
        """Finds a decision for an outcome that has no recommendation id. Also returns its `matchedBy`.

        It tries the customer's own decisions, then the offer's anonymous ones, and then creates one.
        """
        arm = self._arms.get((model.id, request.offer_id or ""))
        if arm is None and request.offer_id is not None:
            raise unknown_offer(model.key, request.offer_id)
        if request.outcome == REFUND:
            return self._refunded(model, arm, request), "customer"

        def fits(decision: DecisionState) -> bool:
            return (
                (arm is None or decision.arm_id == arm.id)
                and decision.joinable
                and not (decision.impressed and request.outcome == IMPRESSION)
            )

        theirs = self._theirs(model, request, fits, happened_at)
        if theirs is None or (request.timestamp and theirs.made_at > clock.last_instant(request.timestamp)):
            self._pruned.check_customer(model, request, arm.id if arm else None)
        if theirs:
            return (theirs if arm else self._slot_in_list(theirs, request, fits)), "customer"
        if arm is None or self._join_only:
            raise NotFound(
                "unknown_recommendation",
                f"That customer has no decision in {model.key} for this outcome to join.",
            )
        for from_browser in (False, True):  # any page can make anonymous decisions, so a server's come first
            anonymous = self._anonymous(arm.id, from_browser)
            decision = anonymous.newest(self._demand[arm.id])
            if decision is not None and model.rules.mistimed(decision, happened_at) == "early":
                decision = anonymous.newest_before(_first_id_after(request))
            if decision is not None and model.rules.mistimed(decision, happened_at) != "late":
                return decision, "anonymous"
        return self._open(model, arm, request, happened_at), "new"

    def _theirs(
        self,
        model: LiveModel,
        request: OutcomeRequest,
        fits: Callable[[DecisionState], bool],
        happened_at: int,
    ) -> DecisionState | None:
        """The customer's own decision for an outcome.

        A page can name any customer. So a browser's decision is taken only if no server's could count it.
        """
        if request.timestamp is not None and (search := self._search(model.id, request)).limit > _READ_AHEAD:
            for only_servers in (False, True):
                self._read_past_impressed(
                    search._replace(only_servers=only_servers), _first_id_after(request)
                )
        known, rules = self._decisions.of_customer(model.id, request.customer_id), model.rules
        theirs = _made_by_then(known, fits, request)
        if theirs and theirs.from_browser:
            servers = _made_by_then(known, lambda each: fits(each) and not each.from_browser, request)
            if servers and not rules.mistimed(servers, happened_at):
                return servers
        return theirs

    def _refunded(self, model: LiveModel, arm: ArmRow | None, request: OutcomeRequest) -> DecisionState:
        """The customer's decision that had the purchase, for a refund that names no decision."""
        known = reversed(self._decisions.of_customer(model.id, request.customer_id))
        theirs = [each for each in known if each.answered and (arm is None or each.arm_id == arm.id)]
        refund = Refund(request.conversion_value, request.reward, request.timestamp)
        decision, is_sure = self.balances.choose(theirs, refund, continuous=model.rules.continuous)
        if not is_sure:
            self._pruned.check_customer(model, request, arm.id if arm else None)
        if decision:
            return decision
        lack = "an amount" if model.rules.continuous else "a purchase"
        raise NotFound(
            "unknown_recommendation",
            f"That customer has no decision in {model.key} with {lack} for this refund to take back.",
        )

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
                self._decisions.intern(stored)
        # The slots of an anonymous list are claimed one by one, so the top one may be somebody else's.
        slot = self._decisions.get(id_)
        if slot and (request.rank or (fits(slot) and slot.customer_id == newest.customer_id)):
            return slot
        if request.rank:
            raise NotFound(
                "unknown_recommendation", "that customer's newest list has no such slot.", field="rank"
            )
        return newest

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
        return self._decisions.intern(decision)

    def read(self, requests: list[tuple[LiveModel, OutcomeRequest]]) -> None:
        """Loads the arms and decisions that the batch's outcomes without a recommendation id may need."""
        unnamed = [(model.id, request) for model, request in requests if request.recommendation_id is None]
        self._arms = find_arms({(id_, request.offer_id) for id_, request in unnamed if request.offer_id})
        self._demand: Counter[int] = Counter()
        # Each impression for a customer can use up one of their decisions.
        self._impressions = Counter(
            (self._decisions.get(request.recommendation_id or "") or request).customer_id
            for _, request in requests
            if request.outcome == IMPRESSION
        )
        wanted, timed = set(), set()
        for model_id, request in unnamed:
            search = self._search(model_id, request)
            self._demand[search.arm_id] += 1
            wanted.add(search)
            if request.timestamp is not None and not search.for_refund:
                timed.add(search)
                limit = min(search.limit, _READ_AHEAD)
                wanted.add(search._replace(before=_first_id_after(request), limit=limit))
        self._read_searches(wanted, oldest=False)
        self._read_searches(timed, oldest=True)

    def _read_searches(self, searches: set[CustomerSearch], *, oldest: bool) -> None:
        """Loads what the searches find, and searches again where browsers' decisions may hide a server's."""
        found = queries.customers_decisions(searches, oldest=oldest)
        again = [
            search._replace(only_servers=True)
            for search in searches
            if sum(not each.from_browser for each in found.get(search, ())) < search.limit
        ]
        for decision in chain(*found.values(), *queries.customers_decisions(again, oldest=oldest).values()):
            self._decisions.intern(decision)

    def _search(self, model_id: int, request: OutcomeRequest) -> CustomerSearch:
        arm, impression = self._arms.get((model_id, request.offer_id or "")), request.outcome == IMPRESSION
        limit = PURCHASES_SEARCHED if request.outcome == REFUND else 1
        return CustomerSearch(
            model_id,
            request.customer_id or "",
            arm.id if arm else 0,
            for_refund=request.outcome == REFUND,
            only_unimpressed=impression,
            limit=self._impressions[request.customer_id] if impression else limit,
        )

    def _read_past_impressed(self, search: CustomerSearch, before: str) -> None:
        """Loads the customer's older decisions until it finds one that this batch has not yet impressed.

        It remembers the runs of impressed decisions that it has skipped, so that none is read twice.
        """
        run_ends, passed = self._impressed_runs[search], []
        while found := queries.customers_decisions([search._replace(before=before, limit=1)]):
            decision = self._decisions.intern(next(chain(*found.values())))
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
    later = bisect_left(theirs, _first_id_after(request), key=BY_ID)
    return next(filter(fits, chain(reversed(theirs[:later]), theirs[later:])))
