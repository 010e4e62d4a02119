"""Queries for matching a list of outcomes: each customer's decisions, and the outcomes already reported."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from django.db.models import Exists, F, OuterRef, Q, Window
from django.db.models.functions import RowNumber
from django.db.models.lookups import IsNull

from models_app.core import clock
from models_app.core.ids import folded
from models_app.db import sql
from models_app.ledger import fingerprints
from models_app.ledger.queries import CUSTOMER_WINDOW
from models_app.ledger.waves import Wave
from models_app.models import AlgorithmModel, Decision, Outcome
from models_app.tables.outcomes import OutcomeRow
from models_app.tables.writing import batches

# A row that says "did not click" is stored as a bare reward of 0.
_HAPPENED = ~Q(name="", reward=0)


class KnownOutcome(NamedTuple):
    name: str
    happened_at: datetime | None
    key: str
    amount: float | None = None


class KnownDecision(NamedTuple):
    id: str  # empty if it stands for a customer's pruned decisions
    decided_at: datetime
    offer_id: str
    is_scored: bool  # False if an outcome created it, so the time that its offer was shown is unknown
    outcomes: list[KnownOutcome]
    from_browser: bool
    measures: dict[str, float]  # by name in lower case

    def has(self, name: str) -> bool:
        return any(outcome.name == name for outcome in self.outcomes)

    def has_told(self, row: OutcomeRow) -> bool:
        """Whether it has the row's outcome. For a row with none, whether it has the very same measures."""
        if not row.tells_only_measures:
            return self.has(row.name)
        return all(self.measures.get(name.lower()) == value for name, value in (row.measures or {}).items())


_BY_ID = """SELECT d.model_id, HEX(d.id), a.offer_id, d.propensity, d.browser_address
    FROM models_app_decision d JOIN models_app_arm a ON a.id = d.arm_id WHERE d.id AMONG $uuid"""


def _known(id_: str, offer: str, propensity: float | None, address: int | None) -> KnownDecision:
    decided_at = clock.to_datetime(clock.instant_of(id_))
    return KnownDecision(id_, decided_at, offer, propensity is not None, [], address is not None, {})


def decisions_by_id(model: AlgorithmModel, ids: Collection[str]) -> dict[str, KnownDecision]:
    valid = []
    for id_ in ids:
        with suppress(ValueError):
            valid.append(UUID(id_).hex)
    rows = sql.select(_BY_ID, valid) if valid else []
    found = {row[0]: _known(*row) for model_id, *row in rows if model_id == model.pk}
    _add_outcomes(found if model.continuous else {})
    return found


def _add_outcomes(decisions: dict[str, KnownDecision]) -> None:
    for ids in batches(decisions, 5000):
        rows = Outcome.objects.filter(decision_id__in=ids).values_list(
            "decision_id", "measures", "reward", "name", "happened_at", "key", "conversion_value"
        )
        for id_, measures, reward, name, at, key, amount in rows:
            decision = decisions[id_.hex]
            if name or reward:
                decision.outcomes.append(KnownOutcome(name, at, key, amount))
            if measures:
                decision.measures.update((each.lower(), value) for each, value in measures.items())


def address_spellings(model: AlgorithmModel) -> dict[str, set[str]]:
    """The model's customers whose e-mail address has capitals, by that address in lower case."""
    spellings = defaultdict(set)
    customers = model.decisions.filter(customer_id__isnull=False, customer_id__contains="@")
    for customer in customers.values_list("customer_id", flat=True).iterator():
        if customer and not customer.islower():
            spellings[folded(customer)].add(customer)
    return dict(spellings)


def decisions_by_customer(
    model: AlgorithmModel,
    customers: Collection[str],
    spellings: Mapping[str, set[str]],
    *,
    with_outcomes: bool,
) -> dict[str, list[KnownDecision]]:
    """Decisions by `folded` customer id, oldest first. Outcomes are loaded only where they matter."""
    if not customers:
        return {}
    found: dict[str, list[KnownDecision]] = defaultdict(list)
    stored = {*customers}.union(*(spellings.get(customer, ()) for customer in customers))
    age = Window(
        RowNumber(), partition_by=[F("customer_id"), IsNull(F("browser_address"), True)], order_by="-id"
    )
    decisions = Decision.objects.filter(model=model, customer_id__in=stored, joinable=True).annotate(age=age)
    columns = ("customer_id", "id", "arm__offer_id", "propensity", "browser_address")
    for customer, id_, *row in decisions.filter(age__lte=CUSTOMER_WINDOW).values_list(*columns):
        found[folded(str(customer))].append(_known(id_.hex, *row))
    for customer, pruned in _pruned_decisions(model, customers):
        found[customer] += pruned
    wanted = (theirs for theirs in found.values() if with_outcomes or len(theirs) > 1)
    _add_outcomes({one.id: one for theirs in wanted for one in theirs if one.id})
    return {customer: sorted(theirs) for customer, theirs in found.items()}


def _pruned_decisions(
    model: AlgorithmModel, customers: Collection[str]
) -> Iterator[tuple[str, list[KnownDecision]]]:
    """Placeholder decisions built from fingerprints, so that a repeat of a pruned outcome is recognised.

    Only outcomes that came in a list are remembered by name. If the pruned one came by the API, an undated
    row with no order id counts for the customer's newest wave.
    """
    # Check now, after reading the ledger: the model's first pruning may happen while a list is being read.
    if not AlgorithmModel.objects.filter(pk=model.pk, pruned_before__isnull=False).exists():
        return
    subjects = {customer: fingerprints.customer_subject(model.uid, customer) for customer in customers}
    tags = fingerprints.read_tags(model.pk, subjects.values())
    offers = dict(model.arms.values_list("id", "offer_id"))
    offers_with = fingerprints.by_decision_tag(offers)
    names, long_ago = ["", *model.settings.rules().names], clock.to_datetime(0)
    for customer, subject in subjects.items():
        had = [
            KnownOutcome(name, None, "") for name in names if fingerprints.listed_tag(name) in tags[subject]
        ]
        sent = {offer for tag in tags[subject] for offer in offers_with.get(tag, ())}
        if sent:
            yield customer, [KnownDecision("", long_ago, offer, False, had, False, {}) for offer in sent]


def earlier_responses(model: AlgorithmModel, names: Collection[str], wave: Wave | None) -> int:
    """How many pairs of decision and outcome name there are, in `wave` or any, before customers' newest."""
    later = Decision.objects.filter(
        model=model,
        customer_id=OuterRef("decision__customer_id"),
        id__gt=OuterRef("decision_id"),
        joinable=True,
    )
    outcomes = Outcome.objects.filter(_HAPPENED, Exists(later), model=model, name__in=names)
    outcomes = (
        outcomes.filter(decision_id__gte=wave.first_id, decision_id__lt=wave.end_id) if wave else outcomes
    )
    return outcomes.values("decision_id", "name").distinct().count()
