"""Finds earlier answers to give again: to a retry with the same idempotency key, or to a sticky customer."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from models_app.catalog.live import LiveModel
from models_app.core import clock
from models_app.core.slots import list_id
from models_app.errors import Conflict
from models_app.ledger import queries
from models_app.ledger.queries import ScoredDecision
from models_app.schemas.traffic import DecisionRequest
from models_app.serving.candidates import Candidates

#: The decisions that answer one request: a score's one, or a list's from the top.
Answer = list[ScoredDecision]


class KeyUse(NamedTuple):
    customer_id: str | None
    for_a_list: bool


def is_sticky(model: LiveModel) -> bool:
    return model.config.sticky_seconds > 0 and not model.paused


def key_of(request: DecisionRequest) -> str | None:
    return (
        queries.hash_key(request.idempotency_key) if request.idempotency_key and not request.dry_run else None
    )


class Recall:
    """One model's answers that a batch may repeat: stored ones, and those given earlier in the batch."""

    def __init__(self, model: LiveModel, requests: Sequence[DecisionRequest]) -> None:
        self.is_sticky = is_sticky(model)
        keyed = [request for request in requests if request.idempotency_key]
        self.by_key = queries.answers_by_key(model.id, set(filter(None, map(key_of, keyed))))
        self.key_uses = {
            key: KeyUse(answer[0].customer_id, answer[0].rank is not None)
            for key, answer in self.by_key.items()
        }
        self._by_customer: dict[str | None, list[Answer]] = defaultdict(list)
        if self.is_sticky:
            window = min(round(model.config.sticky_seconds * clock.SECOND), model.rules.attribution)
            customers = {request.customer_id for request in requests if request.customer_id}
            answers: dict[str, Answer] = defaultdict(list)
            for each in queries.sticky_decisions(model.id, customers, clock.lowest_id(clock.now() - window)):
                answers[list_id(each.id, each.rank) if each.rank else each.id].append(each)
            for answer in answers.values():
                self.note(answer)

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
        if use.customer_id is not None and request.customer_id not in (None, use.customer_id):
            other = "another customer"
        elif use.for_a_list != (request.slots is not None):
            other = "a list" if use.for_a_list else "a score"
        else:
            return True
        raise Conflict("conflict", f"it was used for {other}. Give each its own.", field="idempotencyKey")

    def note(self, answer: Answer) -> None:
        self._by_customer[answer[0].customer_id].append(answer)

    def sticky_answer(self, request: DecisionRequest, candidates: Candidates) -> Answer | None:
        """The customer's newest answer that has enough slots, all of whose offers are still eligible."""
        if not request.customer_id:
            return None
        # Excluded slots were not read. Checking the last rank rejects a list with such a gap.
        last_rank = None if request.slots is None else candidates.length
        for whole in reversed(self._by_customer[request.customer_id]):
            answer = whole[: request.slots]
            fills = answer[-1].rank == last_rank and len(answer) == candidates.length
            if fills and all(candidates.holds(decision.arm_id, decision.epoch) for decision in answer):
                return answer
        return None
