"""Gives a refund to the decision that had the purchase, and works out the reward that it takes back."""

from collections import defaultdict

from models_app.core.accounting import DecisionState
from models_app.core.refunds import Amount, Balance
from models_app.ledger import queries
from models_app.schemas.traffic import OutcomeRequest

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

    def refunded(self, theirs: list[DecisionState], refund: OutcomeRequest) -> DecisionState | None:
        """Which of a customer's decisions, given newest first, a refund belongs to.

        It is the newest that has the whole amount left, or else the newest that has any. A decision whose
        rewards came without a conversionValue is the last choice, since those may be for clicks.
        """
        pairs = list(zip(theirs, self.of(*theirs), strict=True))
        purchases = [(decision, balance) for decision, balance in pairs if balance.has_amount]
        rewarded = [decision for decision, balance in pairs if decision.reward > 0 and balance.paid <= 0]
        amount, reward = refund.conversion_value, refund.reward or refund.conversion_value or 0
        choices = [
            *(
                d
                for d, balance in purchases
                if (d.reward >= reward if amount is None else balance.covers(amount))
            ),
            *(decision for decision in rewarded if decision.reward >= reward),
            *(decision for decision, _ in purchases),
            *rewarded,
        ]
        return next(iter(choices), None)
