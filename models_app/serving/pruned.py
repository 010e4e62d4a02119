"""Refuses the outcomes whose decisions retention has pruned. A model that has pruned none costs no query.

An outcome with no recommendation id and no timestamp can still be taken as new: after a year, after its
customer is erased, if they have a newer decision, or if the pruned decision was anonymous.

Fingerprints can collide. With 365 million in one model, about one new customer in 50,000 is taken for a
pruned one, and an outcome that would open a decision for them can be refused.
"""

from collections import defaultdict
from collections.abc import Iterable

from models_app.catalog.live import LiveModel
from models_app.core import clock
from models_app.core.accounting import IMPRESSION, REFUND
from models_app.errors import KaireonError, Message, NotFound
from models_app.ledger import fingerprints, queries
from models_app.schemas.traffic import InvalidOutcome, OutcomeRequest


class CustomerPruned(NotFound):
    """The decision that an outcome by customer would have joined has been pruned."""


def was_pruned(what: str, kind: type[NotFound] = NotFound) -> NotFound:
    """The error for an outcome of a pruned decision. `what` is the start of its message template."""
    text = Message(
        f"{what} was older than {{retentionSeconds}}, and has been pruned. This outcome is not counted."
    )
    return kind("unknown_recommendation", text)


def pruned_age(model: LiveModel, item: OutcomeRequest | InvalidOutcome, error: KaireonError) -> int | None:
    """If a longer retention could have let this rejected outcome count, the least age of its decision."""
    if not (isinstance(item, OutcomeRequest) and model.pruned_before and isinstance(error, NotFound)):
        return None
    happened_at = clock.to_micros(item.timestamp) if item.timestamp else clock.now()
    if clock.was_made_before(id_ := item.recommendation_id or "", model.pruned_before):
        made_by = clock.instant_of(id_)
    elif isinstance(error, CustomerPruned):
        made_by = min(model.pruned_before, happened_at)
    else:
        return None
    is_in_time = item.outcome == REFUND or happened_at - made_by <= model.rules.attribution
    return clock.now() - made_by if is_in_time else None


class PrunedRows:
    """The fingerprints of pruned rows that one batch of outcomes could refer to, read in advance."""

    def __init__(self, requests: Iterable[tuple[LiveModel, OutcomeRequest]], *, are_listed: bool) -> None:
        subjects: dict[int, set[int]] = defaultdict(set)
        for model, request in requests:
            # An uploaded list's outcomes carry recommendation ids, but those were looked up by customer.
            if model.pruned_before and (are_listed or request.recommendation_id is None):
                if request.idempotency_key is not None:
                    subjects[model.id].add(
                        fingerprints.of_key(queries.hash_key(request.idempotency_key)).subject
                    )
                subjects[model.id].add(fingerprints.customer_subject(model.uid, request.customer_id or ""))
        self._tags = {id_: fingerprints.read_tags(id_, wanted) for id_, wanted in subjects.items()}

    def check_key(self, model: LiveModel, key_hash: str) -> None:
        """Raises if a pruned outcome had this idempotency key. Call it when no stored outcome has the key."""
        if key_hash and model.id in self._tags:
            subject, tag = fingerprints.of_key(key_hash)
            if tag in self._tags[model.id].get(subject, ()):
                raise was_pruned("That {idempotencyKey} was stored before, with a decision that")

    def check_customer(self, model: LiveModel, request: OutcomeRequest, arm_id: int | None) -> None:
        """Raises if the outcome may belong to a pruned decision. Call it when no stored one fits its time."""
        if not model.pruned_before:
            return
        tags = self._tags[model.id][fingerprints.customer_subject(model.uid, request.customer_id or "")]
        if fingerprints.had_decision(tags, arm_id, unimpressed=request.outcome == IMPRESSION):
            raise was_pruned("That customer's decision", CustomerPruned)
        if request.timestamp is not None and clock.last_instant(request.timestamp) < _horizon(model):
            raise was_pruned("Any decision made by that {timestamp}", CustomerPruned)


def _horizon(model: LiveModel) -> int:
    """The time before which a model's decisions have been pruned, or are due to be."""
    now, retention = clock.now(), model.config.retention
    # Ignore a `pruned_before` in the future, which means that the clock was set back.
    pruned_before = model.pruned_before if model.pruned_before and model.pruned_before <= now else 0
    return max(pruned_before, 0 if retention is None else now - retention)
