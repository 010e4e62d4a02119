"""Counts which attributes the latest visits sent, for `attribute_missing` and `audience_unmatched`."""

import json
from collections import Counter, defaultdict
from typing import Any

from models_app.core import clock
from models_app.core.attribute_paths import Attributes, leaves, value_at
from models_app.core.audiences import Audience
from models_app.core.evidence.attributes import FEWEST_CUSTOMERS, MISSING, encode
from models_app.core.inference.findings.base import SentAttributes
from models_app.ledger.queries import FLAG_DETAILS
from models_app.ledger.search import latest_visits
from models_app.models import AlgorithmModel, RepairEvent

_VISITS, _MOST_COMMON = 500, 100


def read_sent_attributes(model: AlgorithmModel, audiences: set[str], last_change: int) -> SentAttributes:
    """`audiences` are JSON, and `last_change` is when an operator last changed the model."""
    names = {
        *model.settings.learned_attributes,
        *(name for text in audiences for name in Audience.of(text).conditions),
    }
    if not names:
        return SentAttributes()
    visits = _visits(model, last_change)
    counts = {
        name: sum(
            _is_sent(value_at(sent, name), name in model.settings.learned_attributes) for _, sent in visits
        )
        for name in names
    }
    senders = defaultdict(set)
    for visitor, sent in visits:
        for name, value in leaves(sent):
            if value not in (None, ""):
                senders[name].add(visitor)
    # A rarer name might identify its sender.
    shared = Counter({name: len(who) for name, who in senders.items() if len(who) >= FEWEST_CUSTOMERS})
    unmatched = {
        text: _never_met(text, visits)
        for text in audiences
        if all(Audience.of(text).unmet(sent) is not None for _, sent in visits)
    }
    return SentAttributes(
        len(visits), counts, [name for name, _ in shared.most_common(_MOST_COMMON)], unmatched
    )


def _is_sent(value: Any, is_learned: bool) -> bool:
    """An audience can read a list, which learning cannot."""
    return encode(value) != MISSING or (isinstance(value, list) and not is_learned)


def _never_met(audience: str, visits: list[tuple[str, Attributes]]) -> str | None:
    """The first attribute whose condition no visit meets."""
    for name, condition in json.loads(audience).items():
        alone = Audience({name: condition})
        if all(alone.unmet(sent) is not None for _, sent in visits):
            return str(name)
    return None


def _visits(model: AlgorithmModel, last_change: int) -> list[tuple[str, Attributes]]:
    """Each scored visit's visitor and attributes, if the ledger still shows what was sent."""
    erasures = RepairEvent.objects.filter(model=model, action="erase").order_by("-entry_id")
    erased_at = max(
        (clock.instant_of(id_.hex) for id_ in erasures.values_list("id", flat=True)[:1]), default=0
    )
    columns = ("id", "customer_id", "attributes", "details", "propensity", "set_aside")
    visits, of_a_flag = [], json.loads(FLAG_DETAILS)
    for id_, customer, sent, details, propensity, set_aside in latest_visits(model).values_list(*columns)[
        :_VISITS
    ]:
        at = clock.instant_of(id_.hex)
        may_be_erased = customer is None and sent is None and at <= erased_at
        # A flag's decision keeps only the attributes that the model used at the time.
        may_be_trimmed = details == of_a_flag and at <= last_change
        if propensity is not None and not (set_aside or may_be_erased or may_be_trimmed):
            visits.append((customer or id_.hex, sent if isinstance(sent, dict) else {}))
    return visits
