"""Gives each refund in an uploaded list to the decision that had the purchase, by respond's own rule."""

from models_app.core.accounting import REFUND
from models_app.core.ids import folded
from models_app.core.refunds import Amount
from models_app.ledger.queries import read_decisions
from models_app.serving.refunds import Balances, Refund
from models_app.tables.outcomes import OutcomeRow
from models_app.transfers.campaign_queries import KnownDecision
from models_app.transfers.list_matching import PRUNED, Miss

NOTHING_TO_REFUND = Miss("unmatched", "No decision of theirs has a purchase for this refund to take back.")


class ListedRefunds:
    """Places one batch's refunds, in order. Use it under the model's lock, with the purchases stored."""

    def __init__(self, decision_ids: set[str], *, continuous: bool) -> None:
        self._continuous = continuous
        self._decisions = {each.id: each for each in read_decisions(decision_ids)}
        self._balances = Balances()
        self._balances.read(*self._decisions.values())  # in one query
        self._placed: dict[object, str | Miss] = {}

    def place(self, row: OutcomeRow, theirs: list[KnownDecision]) -> str | Miss:
        """The id of the refund's decision. A repeated row gets the same one, and so is a duplicate there."""
        refund = folded(row.customer), row.event or (row.reward, row.moment)
        if refund not in self._placed:
            self._placed[refund] = self._choose(row, theirs)
        return self._placed[refund]

    def _choose(self, row: OutcomeRow, theirs: list[KnownDecision]) -> str | Miss:
        stored = [self._decisions[each.id] for each in reversed(theirs) if each.id in self._decisions]
        refund = Refund(row.reward if self._continuous else None, None, row.moment)
        decision, is_sure = self._balances.choose(stored, refund, continuous=self._continuous)
        if not is_sure and len(stored) < len(theirs):
            return PRUNED
        if decision is None:
            return NOTHING_TO_REFUND
        self._balances.add(decision, Amount(REFUND, refund.value, None, None))
        return decision.id
