"""Which models an outcome could be for, when it names only an offer."""

from collections import defaultdict
from collections.abc import Iterable

from models_app.catalog.live import Owners, find_owners
from models_app.core import clock
from models_app.core.ids import tidy_id
from models_app.core.scope import Scope
from models_app.models import AlgorithmModel, Decision
from models_app.schemas.traffic import InvalidOutcome, OutcomeRequest

Item = OutcomeRequest | InvalidOutcome


class ModelsByOffer:
    def __init__(self, items: Iterable[tuple[Item, Scope]]) -> None:
        customers: dict[Scope, dict[str, set[str | None]]] = defaultdict(lambda: defaultdict(set))
        for item, scope in items:
            customers[scope][item.offer_id or ""].add(item.customer_id)
        self._owners = {
            (scope, offer_id): (owners, _awaited_by_closed(owners, offer_id, by_offer[offer_id]))
            for scope, by_offer in customers.items()
            for offer_id, owners in find_owners(set(by_offer), scope).items()
        }
        #: The models that are the only one for some offer.
        self.sole = {id_ for each, _ in self._owners.values() if len(each.chosen) == 1 for id_ in each.chosen}

    def owners(self, item: Item, scope: Scope) -> dict[int, str]:
        """By id, the keys of the models that it could be for."""
        owners, awaited = self._owners.get((scope, item.offer_id or ""), (Owners({}, {}), {}))
        return owners.chosen | awaited.get(item.customer_id, {})


def _awaited_by_closed(
    owners: Owners, offer_id: str, customers: set[str | None]
) -> dict[str | None, dict[int, str]]:
    """The customers who had the offer lately from a model now closed, and never from its successor."""
    if not owners.closed:
        return {}
    had_it = Decision.objects.filter(arm__tidy_id=tidy_id(offer_id)).values_list("customer_id", flat=True)
    awaited: dict[str | None, dict[int, str]] = {}
    for model in AlgorithmModel.objects.filter(pk__in=owners.closed):
        oldest = clock.lowest_id(clock.now() - model.settings.rules().attribution)
        theirs = had_it.filter(model=model, customer_id__in=customers, id__gte=oldest).exclude(
            propensity=None
        )
        awaited |= {customer: {model.pk: model.key} for customer in theirs}
    moved = set(had_it.filter(model__in=owners.chosen, customer_id__in=awaited))
    return {customer: models for customer, models in awaited.items() if customer not in moved}
