"""Which decisions a campaign's customers were given, and what has been reported of them."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from django.db.models import Exists, OuterRef, Q

from models_app.models import AlgorithmModel, Decision, Outcome

# A row that says "did not click" is stored as a bare reward of 0.
_HAPPENED = ~Q(name="", reward=0)


class KnownOutcome(NamedTuple):
    name: str
    happened_at: datetime | None
    key: str


class KnownDecision(NamedTuple):
    id: str
    decided_at: datetime
    offer_id: str
    outcomes: list[KnownOutcome]

    def has(self, name: str) -> bool:
        return any(outcome.name == name for outcome in self.outcomes)


def decisions_by_customer(
    model: AlgorithmModel, customers: Collection[str]
) -> dict[str, list[KnownDecision]]:
    """Each customer's decisions, oldest first. Outcomes are read only where there is more than one."""
    found: dict[str, list[KnownDecision]] = defaultdict(list)
    decisions = Decision.objects.filter(model=model, customer_id__in=customers, joinable=True)
    for id_, customer, at, offer in decisions.values_list("id", "customer_id", "decided_at", "arm__offer_id"):
        found[str(customer)].append(KnownDecision(id_.hex, at, offer, []))
    repeated = {decision.id: decision for theirs in found.values() if len(theirs) > 1 for decision in theirs}
    ids = list(repeated)
    for start in range(0, len(ids), 5000):
        outcomes = Outcome.objects.filter(_HAPPENED, decision_id__in=ids[start : start + 5000])
        for id_, name, happened_at, key in outcomes.values_list("decision_id", "name", "happened_at", "key"):
            repeated[id_.hex].outcomes.append(KnownOutcome(name, happened_at, key))
    return {customer: sorted(theirs) for customer, theirs in found.items()}


def earlier_responders(model: AlgorithmModel, names: Collection[str]) -> int:
    """How many pairs of customer and outcome name belong to a decision that is not the customer's newest."""
    later = Decision.objects.filter(
        model=model,
        customer_id=OuterRef("decision__customer_id"),
        id__gt=OuterRef("decision_id"),
        joinable=True,
    )
    outcomes = Outcome.objects.filter(_HAPPENED, Exists(later), model=model, name__in=names)
    return outcomes.values("decision__customer_id", "name").distinct().count()
