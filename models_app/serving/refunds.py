"""Gives a refund to the decision that had the purchase, and works out the reward that it takes back."""

import math
from collections import defaultdict
from datetime import datetime

from models_app.core import clock
from models_app.core.accounting import DecisionState
from models_app.core.refunds import Amount, Balance
from models_app.ledger import queries

#: A refund by customer looks at this many of their newest decisions that have had an amount.
PURCHASES_SEARCHED = 100


class Balances:
    """Decisions' balances as one batch of outcomes sees them. Only a refund costs a query."""

    def __init__(self) -> None:
        self._stored: dict[str, list[Amount]] = {}
        self._unsaved: dict[str, list[Amount]] = defaultdict(list)

    def add(self, decision: DecisionState, amount: Amount) -> None:
        self._unsaved[decision.id].append(amount)

    def of(self, *decisions: DecisionState) -> list[Balance]:
        self._stored |= queries.amounts_of([each.id for each in decisions if each.id not in self._stored])
        return [Balance.of([*self._stored[each.id], *self._unsaved.get(each.id, ())]) for each in decisions]

    def with_all_of(
        self, theirs: list[DecisionState], value: float | None, reward: float | None, at: datetime | None
    ) -> DecisionState | None:
        """Which of a customer's decisions, given newest first, has the whole of this refund left.

        One that was made by the refund's time comes first. Then one that had a conversionValue does, since a
        reward without one may be for a click.
        """
        wanted, by_then = reward or value or 0, clock.last_instant(at) if at else math.inf
        fitting = [
            (decision.made_at > by_then, not balance.has_amount, age, decision)
            for age, (decision, balance) in enumerate(zip(theirs, self.of(*theirs), strict=True))
            if (
                balance.covers(value)
                if balance.has_amount and value is not None
                else decision.reward >= wanted and (balance.has_amount or balance.paid <= 0 < decision.reward)
            )
        ]
        return min(fitting)[-1] if fitting else None

    def with_any(self, theirs: list[DecisionState]) -> DecisionState | None:
        """The newest with some conversionValue left. Ask last, since the purchase may have been pruned."""
        pairs = zip(theirs, self.of(*theirs), strict=True)
        return next((decision for decision, balance in pairs if balance.has_amount), None)
