"""A model that starts to count silence: when it does so by itself, and its decisions that were waiting."""

from collections.abc import Iterator
from uuid import UUID

from django.db import transaction
from django.db.models import Count, Max, Q, QuerySet, Sum

from models_app.catalog.audit import audit
from models_app.catalog.consequences import count_waiting_decisions
from models_app.catalog.locks import lock, lock_models
from models_app.catalog.repair_events import announce_if_noted, note_repaired
from models_app.catalog.turns import NEXT_RUN
from models_app.core import clock
from models_app.core.accounting import PRUNED
from models_app.core.settings import Settings
from models_app.ledger import queries
from models_app.ledger.writer import LedgerWriter
from models_app.models import AlgorithmModel, Decision, SilenceBacklog, SilenceWatch
from models_app.models.counting import not_excluded

ENOUGH_SUCCESSES = 30
_MOSTLY = 0.75
_WAIT = Settings().reward_wait_seconds or 0
#: A score that read the old settings may be stored this long after they changed.
_IN_FLIGHT = 5 * clock.SECOND
_LOOK_AHEAD = 5000


def _could_be_silent(settings: Settings) -> Q:
    """The decisions whose wait would have started, had there been one."""
    return Q(impressed=True) | (Q() if settings.require_impression else Q(propensity__isnull=False))


def watch_for_silence(model: AlgorithmModel, check_at: int) -> int | None:
    """Starts counting silence in a model that was not told either way, if only successes are reported.

    Gives when to look again even if nothing happens.
    """
    now = clock.now()
    if now < check_at:
        return check_at
    ever = model.tallies.aggregate(successes=Sum("rewarded", default=0), outcomes=Sum("recorded", default=0))
    if ever["successes"] < ENOUGH_SUCCESSES:
        return None
    # Decisions before the first answered one were made while nothing was being reported at all.
    first = model.decisions.filter(answered=True).order_by("id").values_list("id", flat=True).first()
    old_enough = _could_be_silent(model.settings) & Q(decided_at__lte=now - round(_WAIT * clock.SECOND))
    found = model.decisions.filter(not_excluded(), id__gte=first or queries.LAST_ID).aggregate(
        successes=Count("id", filter=Q(reward__gt=0)),
        made=Count("id", filter=old_enough),
        silent=Count("id", filter=old_enough & Q(settled=False)),
        newest=Max("decided_at"),
    )
    is_enough = found["successes"] >= ENOUGH_SUCCESSES
    if model.pruned_before and 0 < found["successes"] < ENOUGH_SUCCESSES <= found["silent"]:
        # A quiet model with a retention may never hold that many successes at once. Its totals stay.
        is_enough = ever["successes"] >= _MOSTLY * ever["outcomes"]
    if first and is_enough and 2 * found["silent"] > found["made"]:
        why = (
            f"{found['silent']:,} of the {found['made']:,} decisions since the first outcome had no answer "
            f"after {_WAIT:g} s, while {found['successes']:,} succeeded"
        )
        _start_counting(model, first, why)
        return NEXT_RUN
    # Each look reads the ledger, so a long or idle one gets fewer: a million decisions wait 200 s.
    idle = now - clock.to_micros(found["newest"]) if found["newest"] else 0
    pause = max(2 * clock.SECOND, 200 * found["made"], min(idle // 10, 60 * clock.SECOND))
    SilenceWatch.objects.filter(model=model).update(check_at=now + pause)
    return now + pause if idle <= _WAIT * clock.SECOND else None  # some decisions were too young to tell


@transaction.atomic
def _start_counting(model: AlgorithmModel, first: UUID, why: str) -> None:
    model = lock(model)
    if SilenceWatch.objects.filter(model=model).delete()[0]:  # else somebody has just chosen
        model.config = model.settings.changed({"reward_wait_seconds": _WAIT}).as_json()
        model.save(update_fields=["config", "updated_at"])
        count_waiting_decisions(model, from_id=first.hex)
        summary = f"Started counting silence as failure, with rewardWaitSeconds {_WAIT:g}: {why}."
        audit(model, "worker", "count-silence", summary)


def backlog_batches(backlog: SilenceBacklog, size: int) -> Iterator[int]:
    """Starts the waits of a model's earlier decisions. Gives how many each batch made pulls at once."""
    started_at = clock.to_micros(backlog.started_at)
    row = SilenceBacklog.objects.filter(pk=backlog.pk, started_at=started_at)
    # Until no score can be in flight, each sweep looks at the last seconds again.
    is_last_pass = clock.now() > started_at + _IN_FLIGHT
    recent = max(backlog.from_id, UUID(clock.lowest_id(started_at - _IN_FLIGHT)))
    # Retracted and reset decisions are included, so that they count if that is undone.
    waiting = _could_be_silent(backlog.model.settings) & not_excluded("retracted")
    waiting &= Q(settled=False, due_at=None) & ~Q(epoch=PRUNED)
    following: UUID | None = backlog.from_id
    while following:
        ids, following = _find(backlog.pk, following, waiting, size)
        with transaction.atomic():
            models = lock_models(ids=[backlog.pk])
            if not row.exists():  # the settings changed again, or another sweep has finished
                return
            wait = models[backlog.pk].rules.wait
            if wait is None:
                _end_backlog(backlog.pk)
                return
            counted = _start_waits(LedgerWriter(models), Decision.objects.filter(waiting, id__in=ids), wait)
            if not is_last_pass:
                row.update(from_id=min(following or recent, recent))
            elif following:
                row.update(from_id=following)
            else:
                _end_backlog(backlog.pk)
        yield counted


def _end_backlog(model_id: int) -> None:
    SilenceBacklog.objects.filter(pk=model_id).delete()
    announce_if_noted(model_id, "count-silence")


def _find(model_id: int, from_id: UUID, waiting: Q, size: int) -> tuple[list[UUID], UUID | None]:
    """A batch from a bounded stretch of the ledger, and where the next starts, if any does."""
    ids = (
        Decision.objects.filter(model_id=model_id, id__gte=from_id)
        .order_by("id")
        .values_list("id", flat=True)
    )
    edge = next(iter(ids[_LOOK_AHEAD : _LOOK_AHEAD + 1]), None)
    found = list((ids.filter(id__lt=edge) if edge else ids).filter(waiting)[: size + 1])
    return found[:size], found[size] if len(found) > size else edge


def _start_waits(writer: LedgerWriter, waiting: QuerySet[Decision], wait: int) -> int:
    now = clock.now()
    decisions = queries.read_decisions([id_.hex for id_ in waiting.values_list("id", flat=True)])
    for decision in decisions:
        writer.open(decision)
        decision.due_at = decision.decided_at + wait
        if decision.due_at <= now:
            decision.settle()
    writer.save()
    note_repaired("count-silence", None, decisions)
    return sum(decision.settled for decision in decisions)
