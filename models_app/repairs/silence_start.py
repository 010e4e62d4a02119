"""Starts to count silence in a model that did not, and gives its earlier decisions their waits."""

import math
from uuid import UUID

from django.db import transaction
from django.db.models import Count, Q, Sum

from models_app.catalog.audit import audit
from models_app.catalog.consequences import count_earlier_silence
from models_app.catalog.locks import lock
from models_app.catalog.repair_events import COUNT_SILENCE, announce_if_noted, note_repaired
from models_app.core import clock
from models_app.core.accounting import DecisionState, Rules
from models_app.core.settings import Settings
from models_app.learning.period_queries import first_id_at
from models_app.ledger import queries
from models_app.models import AlgorithmModel
from models_app.models.counting import not_excluded
from models_app.models.history import RepairRun
from models_app.repairs.runner import Gains, LongRepair

ENOUGH_SUCCESSES = 30
_MOSTLY = 0.75
_WAIT = Settings().reward_wait_seconds or 0


def _could_be_silent(settings: Settings) -> Q:
    """Selects the decisions that would have a due time if the model had been counting silence."""
    return Q(impressed=True) | (Q() if settings.require_impression else Q(propensity__isnull=False))


def watch_for_silence(model: AlgorithmModel) -> int | None:
    """Turns on the default wait if nobody has chosen one and it seems that only successes are reported.

    Returns the time of the next check, or None if only new traffic could change the answer.
    """
    if model.silence_check_at is None:
        return None
    now, check_at = clock.now(), clock.to_micros(model.silence_check_at)
    if now < check_at:
        return check_at
    ever = model.tallies.aggregate(successes=Sum("rewarded", default=0), outcomes=Sum("recorded", default=0))
    if ever["successes"] < ENOUGH_SUCCESSES:
        return None
    # Decisions before the first answered one were made while nothing was being reported at all.
    first = model.decisions.filter(answered=True).order_by("id").values_list("id", flat=True).first()
    old_enough = _could_be_silent(model.settings) & Q(id__lt=first_id_at(now - round(_WAIT * clock.SECOND)))
    found = model.decisions.filter(not_excluded(), id__gte=first or queries.LAST_ID).aggregate(
        successes=Count("id", filter=Q(reward__gt=0)),
        made=Count("id", filter=old_enough),
        silent=Count("id", filter=old_enough & Q(settled=False)),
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
        return None
    # Each check reads the whole ledger, so large or idle models get fewer: 200 s apart at a million rows.
    newest = model.decisions.order_by("-id").values_list("id", flat=True).first()
    idle = now - clock.instant_of(newest.hex) if first and newest else 0
    pause = max(2 * clock.SECOND, 200 * found["made"], min(idle // 10, 60 * clock.SECOND))
    AlgorithmModel.objects.filter(pk=model.pk, silence_check_at__isnull=False).update(
        silence_check_at=now + pause
    )
    return now + pause if idle <= _WAIT * clock.SECOND else None  # some decisions were too young to tell


@transaction.atomic
def _start_counting(model: AlgorithmModel, first: UUID, why: str) -> None:
    model = lock(model)
    if model.silence_check_at is not None:  # else somebody has just chosen a wait
        model.silence_check_at = None
        model.config = model.settings.changed({"reward_wait_seconds": _WAIT}).as_json()
        model.save(update_fields=["config", "silence_check_at", "updated_at"])
        count_earlier_silence(model, after=UUID(int=first.int - 1))
        summary = f"Started counting silence as failure, with rewardWaitSeconds {_WAIT:g}: {why}."
        audit(model, "worker", COUNT_SILENCE, summary)


class CountEarlierSilence(LongRepair):
    """Gives a due time to each unanswered decision that was made while the model counted no silence."""

    action = COUNT_SILENCE

    def finish(self, deadline: float = math.inf) -> None:
        """Keeps the run open, to reread the last seconds, while a score with old settings may commit."""
        started_at = clock.to_micros(self.run.started_at)
        self._is_last_pass = clock.now() >= started_at + clock.IN_FLIGHT
        super().finish(deadline)
        if not self._is_last_pass:
            recent = first_id_at(started_at - clock.IN_FLIGHT)
            RepairRun.objects.filter(pk=self.run.pk, cursor__gt=recent).update(cursor=recent)

    def next_ids(self, after: UUID, limit: int) -> list[UUID]:
        model = AlgorithmModel.objects.filter(pk=self.run.model_id).first()
        if model is None or model.settings.reward_wait_seconds is None:
            return []
        # Retracted and reset decisions are included, so that they count if that is undone.
        unanswered = model.decisions.filter(
            not_excluded("retracted"), settled=False, due_at=None, id__gt=after
        )
        return list(
            unanswered.filter(_could_be_silent(model.settings))
            .order_by("id")
            .values_list("id", flat=True)[:limit]
        )

    def change(self, decisions: list[DecisionState], rules: Rules) -> None:
        for decision in decisions:
            if not (decision.settled or decision.due_at or decision.not_presented):
                decision.wait_until(rules.end_of_wait(decision.decided_at))

    def record(self, decisions: list[DecisionState], gains: Gains) -> None:
        note_repaired(self.action, None, decisions)

    def close(self) -> bool:
        if self._is_last_pass:
            announce_if_noted(self.run.model_id, self.action)
        return self._is_last_pass
