"""What a change of limits means for their meters: a new one starts from the stored ledger.

That lacks sticky repeats and pruned decisions. A model that is imported as a new one starts with none used.
An outcome counts once it is recorded, even if it teaches nothing. Replaying an assigned file gives no view.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from uuid import UUID

from django.db.models import Count, Max, QuerySet

from models_app.catalog.locks import lock_models
from models_app.catalog.outcome_usage import StoredOutcome, metered, read_outcomes
from models_app.catalog.usage import Uses, mark_exhausted
from models_app.core import clock
from models_app.core.limits import EVERYONE, Meter, customer_key
from models_app.core.settings import Settings
from models_app.core.wording import named
from models_app.db.batches import in_batches
from models_app.errors import Invalid, Message
from models_app.models import AlgorithmModel, Decision

_PAGE = 5000


class _Arm(NamedTuple):
    id: int
    limits: str
    offer_id: str


@contextmanager
def following_limits(model: AlgorithmModel) -> Iterator[None]:
    """Around any change of a locked model's settings or arms. It refuses a limit that cannot be kept."""
    old, old_arms = model.settings, _limited_arms(model)
    newest = model.arms.aggregate(id=Max("id", default=0))["id"]
    yield
    new, new_arms = model.settings, _limited_arms(model)
    if not (old_arms or new_arms or new.limits or model.limits_outcomes):
        return
    for arm in {arm.limits: arm for arm in new_arms.values()}.values():
        _check(new, arm)
    added: dict[Meter, set[int]] = defaultdict(set)
    dropped: dict[int, list[int]] = defaultdict(list)
    changed = []
    for arm_id in old_arms.keys() | new_arms.keys():
        before = old.binding_limits(old_arms[arm_id].limits) if arm_id in old_arms else ()
        after = new.binding_limits(new_arms[arm_id].limits) if arm_id in new_arms else ()
        if before != after:
            changed.append(new_arms.get(arm_id) or _Arm(arm_id, "", ""))
            is_control = arm_id in old_arms and old_arms[arm_id].offer_id == new.control_offer
            if is_control and old.caps_of(old_arms[arm_id].limits) and not new.caps_of(changed[-1].limits):
                model.control_changed_at = clock.utcnow()  # what was summed under a cap is no fair comparison
            had, has = ({limit.meter.id: limit.meter for limit in each} for each in (before, after))
            for meter_id in has.keys() - had.keys() if arm_id <= newest else ():  # a new arm has no past
                added[has[meter_id]].add(arm_id)
            for meter_id in had.keys() - has.keys():
                dropped[meter_id].append(arm_id)
    for meter_id, arm_ids in dropped.items():
        for batch in in_batches(arm_ids):
            model.usage.filter(meter=meter_id, arm__in=batch).delete()
    _start(model, added)
    mark_exhausted(model.pk, new, changed, afresh=True)
    texts = {"", *(arm.limits for arm in new_arms.values())}
    model.limits_outcomes = any(
        not each.meter.counts_views for text in texts for each in new.binding_limits(text)
    )
    model.save(update_fields=["limits_outcomes", "meter_starts", "control_changed_at"])


def _limited_arms(model: AlgorithmModel) -> dict[int, _Arm]:
    """Retired arms too, since they may be brought back."""
    arms = model.arms.all() if model.settings.limits else model.arms.exclude(limits="")
    return {row[0]: _Arm(*row) for row in arms.values_list(*_Arm._fields)}


def _check(config: Settings, arm: _Arm) -> None:
    try:
        config.check_limits(arm.limits)
    except ValueError as error:
        text = Message(
            "{offer} has a limit that cannot be kept: {why}", offer=named(arm.offer_id), why=str(error)
        )
        raise Invalid(text, field="limits") from None


def _start(model: AlgorithmModel, arms_of: dict[Meter, set[int]]) -> None:
    """Counts what the stored ledger has for these new meters. That is the only time that it is read."""
    if of_outcomes := {meter: ids for meter, ids in arms_of.items() if not meter.counts_views}:
        _start_outcomes(model, of_outcomes)
    if of_views := {meter: ids for meter, ids in arms_of.items() if meter.counts_views}:
        # Plain scores take no lock. They are held off only while the newest decisions are counted, and those
        # that were in flight then find `meter_starts` changed, and start again.
        recent = clock.lowest_id(clock.now() - clock.IN_FLIGHT)
        for meter, arm_ids in of_views.items():
            _start_views(model, meter, arm_ids, model.decisions.filter(id__lt=recent))
        lock_models(ids=[model.pk], stop_scores=True)
        for meter, arm_ids in of_views.items():
            _start_views(model, meter, arm_ids, model.decisions.filter(id__gte=recent))
        model.meter_starts += 1


def _start_views(
    model: AlgorithmModel, meter: Meter, arm_ids: set[int], decisions: QuerySet[Decision]
) -> None:
    # A decision without a propensity was created by an outcome, and Kaireon never gave it.
    views, uses = decisions.exclude(propensity=None), Uses()
    if meter.window is None and not meter.per_customer:
        for arm_id, count in views.order_by().values_list("arm_id").annotate(Count("id")):
            uses.add(model.pk, arm_id, meter, EVERYONE, count * (arm_id in arm_ids), 0)
        uses.save()
        return
    if meter.window:
        views = views.filter(id__gte=clock.lowest_id(max(clock.now() - meter.window, 0)))
    for page in _pages(views.exclude(customer_id=None) if meter.per_customer else views):
        for id_, arm_id, customer_id in page:
            if arm_id in arm_ids:
                customer = customer_key(model.uid, str(customer_id)) if meter.per_customer else EVERYONE
                uses.add(model.pk, arm_id, meter, customer, 1, clock.instant_of(id_.hex))
        uses.save()


def _start_outcomes(model: AlgorithmModel, arms_of: dict[Meter, set[int]]) -> None:
    def meters_of(outcome: StoredOutcome) -> list[Meter]:
        return [meter for meter, arm_ids in arms_of.items() if outcome.arm_id in arm_ids]

    for page in _pages(model.decisions.filter(answered=True)):
        outcomes, uses = read_outcomes([id_.hex for id_, *_ in page]), Uses()
        for outcome, meter, customer, amount in metered(
            model.uid, outcomes, meters_of, {each.id for each in outcomes}
        ):
            uses.add(model.pk, outcome.arm_id, meter, customer, amount, outcome.received_at)
        uses.save()


def _pages(decisions: QuerySet[Decision]) -> Iterator[list[tuple[UUID, int, str | None]]]:
    rows, last = decisions.order_by("id").values_list("id", "arm_id", "customer_id"), UUID(int=0)
    while page := list(rows.filter(id__gt=last)[:_PAGE]):
        yield page
        last = page[-1][0]
