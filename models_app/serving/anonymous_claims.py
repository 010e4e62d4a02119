"""Finds an offer's anonymous decision for an outcome whose customer has none of their own."""

from collections.abc import Iterator

from models_app.core.accounting import DecisionState
from models_app.ledger import queries
from models_app.serving.batch_decisions import BatchDecisions

_PAGE = 50


class AnonymousDecisions:
    """One arm's unclaimed decisions, from servers or from browsers, as one batch of outcomes uses them up."""

    def __init__(self, decisions: BatchDecisions, arm_id: int, from_browser: bool) -> None:
        self._decisions, self._arm_id, self._from_browser = decisions, arm_id, from_browser
        self._walks: dict[str, tuple[DecisionState | None, Iterator[DecisionState]]] = {}

    def newest(self, page_size: int, before: str = queries.LAST_ID) -> DecisionState | None:
        if before not in self._walks:
            older = self._walk(before, page_size)
            self._walks[before] = (next(older, None), older)
        decision, older = self._walks[before]
        while decision is not None and not decision.claimable:
            decision = next(older, None)
        self._walks[before] = (decision, older)
        return decision

    def newest_before(self, bound: str) -> DecisionState | None:
        newest = next(self._walk(bound, 1), None)
        # If this batch has already claimed it, go on through older ones, with a shared iterator.
        return newest if newest is None or newest.claimable else self.newest(_PAGE, newest.id)

    def _walk(self, before: str, page_size: int) -> Iterator[DecisionState]:
        while page := queries.claimable_decisions(self._arm_id, self._from_browser, before, page_size):
            yield from map(self._decisions.intern, page)
            before = page[-1].id
