"""Finds earlier answers to give again: to a retry with the same idempotency key, or to a sticky customer."""

from collections import defaultdict
from collections.abc import Collection
from operator import attrgetter
from typing import NamedTuple

from models_app.catalog.live import LiveModel
from models_app.core import clock
from models_app.core.ids import is_from_the_script
from models_app.core.slots import list_id
from models_app.errors import Conflict
from models_app.ledger import queries
from models_app.ledger.queries import ScoredDecision
from models_app.schemas.traffic import DecisionRequest
from models_app.serving.calls import ScoreCall
from models_app.serving.candidates import Candidates

#: The decisions that answer one request: a score's one, or a list's from the top.
Answer = list[ScoredDecision]
_ARM = attrgetter("arm_id")


class KeyUse(NamedTuple):
    customer_id: str | None
    for_a_list: bool


def key_of(request: DecisionRequest) -> str | None:
    return (
        queries.hash_key(request.idempotency_key) if request.idempotency_key and not request.dry_run else None
    )


class Recall:
    """One model's answers that a batch may repeat: stored ones, and those given earlier in the batch.

    A page can name any customer. So a browser key and a server never get each other's sticky answers.
    """

    def __init__(self, model: LiveModel, calls: Collection[ScoreCall]) -> None:
        self._model, self._now = model, clock.now()
        keyed = [request for call in calls for request in call.requests if request.idempotency_key]
        self.by_key = queries.answers_by_key(model.id, set(filter(None, map(key_of, keyed))))
        self.key_uses = {
            key: KeyUse(answer[0].customer_id, answer[0].rank is not None)
            for key, answer in self.by_key.items()
        }
        self.reused_keys: set[str] = set()  # those that a request found in use
        #: Answers by customer id, and by whether a browser key asked for them.
        self._by_customer: dict[tuple[str | None, bool], list[Answer]] = defaultdict(list)
        sticky = [call for call in calls if call.sticky_window(model)]
        self.is_sticky = bool(sticky)
        if sticky:
            self._read_sticky(sticky)

    def _read_sticky(self, calls: list[ScoreCall]) -> None:
        customers = {
            (request.customer_id, call.browser_address is not None)
            for call in calls
            for request in call.requests
            if request.customer_id
        }
        answers: dict[str, Answer] = defaultdict(list)
        for each in queries.sticky_decisions(self._model.id, customers, min(map(self._oldest_id, calls))):
            answers[list_id(each.id, each.rank) if each.rank else each.id].append(each)
        for answer in answers.values():
            self.note(answer)

    def _oldest_id(self, call: ScoreCall) -> str:
        return clock.lowest_id(self._now - call.sticky_window(self._model))

    def is_retry(self, request: DecisionRequest, new_uses: dict[str, KeyUse]) -> bool:
        """Whether the request's idempotency key was used before. Raises if that was for a different request.

        A new key goes in `new_uses`, which the caller adds to `key_uses` once the whole call is accepted.
        """
        key = key_of(request)
        if key is None:
            return False
        use = self.key_uses.get(key) or new_uses.get(key)
        if use is None:
            new_uses[key] = KeyUse(request.customer_id, request.slots is not None)
            return False
        self.reused_keys.add(key)
        if use.customer_id is not None and request.customer_id not in (None, use.customer_id):
            other = "another customer"
        elif use.for_a_list != (request.slots is not None):
            other = "a list" if use.for_a_list else "a score"
        else:
            return True
        raise Conflict("conflict", f"it was used for {other}. Give each its own.", field="idempotencyKey")

    def note(self, answer: Answer) -> None:
        self._by_customer[answer[0].customer_id, answer[0].browser_address is not None].append(answer)

    def sticky_answer(
        self, call: ScoreCall, request: DecisionRequest, candidates: Candidates
    ) -> Answer | None:
        """The customer's newest answer that has enough slots, all of whose offers are still eligible."""
        theirs = self._by_customer.get((request.customer_id, call.browser_address is not None))
        if not (request.customer_id and theirs and call.sticky_window(self._model)):
            return None
        if call.is_flag:  # a score for the same customer must not change the flag's variant
            flags = [each for each in theirs if each[0].details == queries.FLAG_DETAILS]
            theirs = theirs + flags if self._model.config.sticky_seconds else flags
        # Excluded slots were not read. Checking the last rank rejects a list with such a gap.
        last_rank = None if request.slots is None else candidates.length
        oldest_id, newest = self._oldest_id(call), None
        for whole in (each for each in reversed(theirs) if each[0].id >= oldest_id):
            answer = whole[: request.slots]
            fills = answer[-1].rank == last_rank and len(answer) == candidates.length
            if fills and all(candidates.holds(decision.arm_id, decision.epoch) for decision in answer):
                newest = newest or answer
                if is_for(call, answer) and list(map(_ARM, answer)) == list(map(_ARM, newest)):
                    return answer
        return newest


def is_for(call: ScoreCall, answer: Answer) -> bool:
    """Whether the caller may have these very decisions, and not only their offers.

    Otherwise one address could click for every customer whose id it guessed, and would not look heavy.
    """
    top = answer[0]
    return top.browser_address == call.browser_address or is_from_the_script(top.customer_id or "")
