"""The decisions that one batch of outcomes has read. Each has one copy, which its outcomes share."""

from bisect import insort
from collections import defaultdict
from operator import attrgetter

from models_app.core.accounting import DecisionState

BY_ID = attrgetter("id")


class BatchDecisions(dict[str, DecisionState]):
    """Decisions by id. With `by_customer`, they are also kept by customer, which costs time."""

    def __init__(self, *, by_customer: bool) -> None:
        self._by_customer = by_customer
        self._customers: dict[tuple[int, str | None], list[DecisionState]] = defaultdict(list)

    def intern(self, decision: DecisionState) -> DecisionState:
        """Returns the batch's copy of this decision, which is the one given if there is none yet."""
        known = self.setdefault(decision.id, decision)
        if self._by_customer and known is decision and decision.customer_id is not None:
            self.assign_customer(decision, decision.customer_id)
        return known

    def assign_customer(self, decision: DecisionState, customer_id: str) -> None:
        decision.customer_id = customer_id
        insort(self._customers[decision.model_id, customer_id], decision, key=BY_ID)

    def of_customer(self, model_id: int, customer_id: str | None) -> list[DecisionState]:
        """The customer's decisions, oldest first."""
        return self._customers[model_id, customer_id]
