"""Gives a refund to the decision that had the purchase, and works out the reward that it takes back."""

import math
from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from models_app.core import clock
from models_app.core.accounting import DecisionState
from models_app.core.refunds import Amount, Balance, Likeness, Purchases
from models_app.ledger import queries

#: A refund by customer looks at this many of their newest decisions that may have had a purchase.
PURCHASES_SEARCHED = 100


class Refund(NamedTuple):
    value: float | None
    reward: float | None
    at: datetime | None

    def precedes(self, decision: DecisionState) -> bool:
        return decision.made_at > (clock.last_instant(self.at) if self.at else math.inf)


class Choice(NamedTuple):
    """A refund's decision. If it is not sure, the purchase may rather be one that has been pruned."""

    decision: DecisionState | None
    is_sure: bool = False


class Balances:
    """Decisions' balances as one batch of outcomes sees them. Only a refund costs a query."""

    def __init__(self) -> None:
        self._stored: dict[str, list[Amount]] = {}
        self._unsaved: dict[str, list[Amount]] = defaultdict(list)

    def add(self, decision: DecisionState, amount: Amount) -> None:
        self._unsaved[decision.id].append(amount)

    def read(self, *decisions: DecisionState) -> list[list[Amount]]:
        self._stored |= queries.amounts_of([each.id for each in decisions if each.id not in self._stored])
        return [[*self._stored[each.id], *self._unsaved.get(each.id, ())] for each in decisions]

    def of(self, *decisions: DecisionState) -> list[Balance]:
        return list(map(Balance.of, self.read(*decisions)))

    def choose(self, theirs: list[DecisionState], refund: Refund, *, continuous: bool) -> Choice:
        """Which of a customer's decisions, given newest first, a refund is for."""
        return self._by_amount(theirs, refund) if continuous else self._by_purchase(theirs, refund)

    def _by_amount(self, theirs: list[DecisionState], refund: Refund) -> Choice:
        """One that has the whole of the refund left, or else the newest with some conversionValue left.

        One that was made by the refund's time comes first. Then one that had a conversionValue does, since a
        reward without one may be for a click.
        """
        value, wanted = refund.value, refund.reward or refund.value or 0
        pairs = list(zip(theirs, self.of(*theirs), strict=True))
        fitting = [
            (refund.precedes(decision), not balance.has_amount, age, decision)
            for age, (decision, balance) in enumerate(pairs)
            if (
                balance.covers(value)
                if balance.has_amount and value is not None
                else decision.reward >= wanted and (balance.has_amount or balance.paid <= 0 < decision.reward)
            )
        ]
        if fitting:
            return Choice(min(fitting)[-1], is_sure=True)
        return Choice(next((decision for decision, balance in pairs if balance.has_amount), None))

    def _by_purchase(self, theirs: list[DecisionState], refund: Refund) -> Choice:
        """The surest purchase, and among those one made by the refund's time that has the refund left."""
        fitting = [
            (had.likeness, refund.precedes(decision), not had.covers(refund.value), age, decision)
            for age, (decision, amounts) in enumerate(zip(theirs, self.read(*theirs), strict=True))
            if (had := Purchases.of(amounts, decision.reward))
        ]
        if not fitting:
            return Choice(None)
        likeness, _, is_used_up, _, decision = min(fitting)
        return Choice(decision, is_sure=likeness <= Likeness.OWN_SUCCESS and not is_used_up)
