"""Undoing a reset, restore or import, as if it had never happened.

An arm gets its opening balance and prior back at once. A reset took its decisions out of the counts by
raising its epoch. That is not lowered again, because scores in flight have copied it. Instead the earlier
decisions are moved to the new epoch, in batches.
"""

from functools import cached_property
from uuid import UUID

from django.db import transaction
from django.db.models import Count, F, QuerySet, Sum
from django.utils import timezone

from models_app.catalog.arms import replace_opening, save_counts, set_prior
from models_app.catalog.audit import audit
from models_app.catalog.locks import lock
from models_app.catalog.model_queries import unknown_model
from models_app.catalog.repair_events import announce, repaired_arm
from models_app.catalog.roles import check_undo
from models_app.core import clock
from models_app.core.accounting import DecisionState, Rules
from models_app.core.balances import Balance
from models_app.errors import Conflict, NotFound
from models_app.models import AlgorithmModel, Arm, BalanceRepair, Decision, Diagnosis, Import, Level
from models_app.models.counting import having_result, not_excluded
from models_app.repairs.previews import ArmCounts, ArmPreview, ChangePreview
from models_app.repairs.pruned import count_pruned_again, move_pruned
from models_app.repairs.recording import ArmStart, State
from models_app.repairs.runner import Gains, LongRepair, add_gains
from models_app.repairs.snapshots import take_snapshot
from models_app.schemas.models import Prior


def get_repair_to_undo(model: AlgorithmModel, repair_id: str, actor: str, role: str) -> BalanceRepair:
    valid = repair_id.isdecimal() and len(repair_id) < 19
    repair = model.repairs.select_related("entry").filter(pk=repair_id).first() if valid else None
    check_undo(repair, actor, role)
    if repair is None:
        raise NotFound("unknown_repair", f"Model {model.key} has no repair {repair_id[:40]!r}.")
    return repair


def preview_undo_repair(repair: BalanceRepair) -> ChangePreview:
    """What an undo would change, or what is left of one that is under way."""
    arms = _arms(repair)
    _check_undoable(repair, arms)
    before = {arm.pk: ArmCounts.of(arm) for arm in arms}
    retired = _put_back(repair, arms) if repair.state == State.APPLIED else []
    after = {arm.pk: ArmCounts.of(arm) for arm in arms}
    epochs = _earlier_epochs(repair)
    counted = _left_behind(repair).filter(not_excluded(), having_result()).values_list("arm_id", "epoch")
    for arm_id, epoch, pulls, reward in counted.annotate(Count("id"), Sum("reward")).order_by():
        if epoch >= epochs[arm_id]:
            counts = after[arm_id]
            after[arm_id] = ArmCounts(counts.pulls + pulls, counts.reward + reward, counts.prior)
    return ChangePreview(
        [ArmPreview(arm.offer_id, before[arm.pk], after[arm.pk]) for arm in arms], retired=retired
    )


def undo_repair(
    *, model: AlgorithmModel, repair_id: str, actor: str, role: str
) -> tuple[BalanceRepair, ChangePreview]:
    """Gives the repair and what changed. If it is cut short, the worker or a second call finishes it."""
    with transaction.atomic():
        model = lock(model)
        repair = get_repair_to_undo(model, repair_id, actor, role)
        arms = _arms(repair)
        _check_undoable(repair, arms)
        priors = {arm.pk: arm.prior for arm in arms}
        retired = _start(model, repair, arms, actor) if repair.state == State.APPLIED else []
        if repair.entry.action == "import":  # The answers about its file may be what was wrong.
            model.file_answers.filter(used_at__gte=repair.entry.at).delete()
        undo = UndoRepair.start(model, repair.pk)
    undo.finish()
    repair = undo.read()
    changes = []
    for arm in _arms(repair):
        pulls, reward = repair.returned.get(arm.offer_id, (0, 0.0))
        before = ArmCounts(arm.pulls - pulls, arm.total_reward - reward, priors[arm.pk])
        changes.append(ArmPreview(arm.offer_id, before, ArmCounts.of(arm)))
    return repair, ChangePreview(changes, retired=retired)


def _arms(repair: BalanceRepair) -> list[Arm]:
    return [arm for arm in Arm.objects.filter(model_id=repair.model_id) if str(arm.pk) in repair.arms]


def _starts(repair: BalanceRepair, arm_id: int | str) -> tuple[ArmStart, ArmStart]:
    saved = repair.arms[str(arm_id)]
    return ArmStart.stored(saved["before"]), ArmStart.stored(saved["after"])


def _earlier_epochs(repair: BalanceRepair) -> dict[int, int]:
    """The epoch that each arm had before the repair raised it. An import raises none."""
    starts = {int(arm_id): _starts(repair, arm_id) for arm_id in repair.arms}
    return {id_: before.epoch for id_, (before, after) in starts.items() if before.epoch != after.epoch}


def _reset_times(repair: BalanceRepair) -> list[int]:
    return [_starts(repair, arm_id)[1].reset_at or 0 for arm_id in _earlier_epochs(repair)]


def _check_undoable(repair: BalanceRepair, arms: list[Arm]) -> None:
    if repair.state == State.UNDONE:
        when = f"{repair.undone_at:%Y-%m-%d %H:%M:%S} UTC"
        raise Conflict("already_undone", f"Repair {repair.pk} has been undone already, at {when}.")
    if repair.state == State.UNDOING:
        return
    if repair.obstacle:
        raise Conflict("cannot_undo", f"Repair {repair.pk} cannot be undone: {repair.obstacle}.")
    # A sealed period from after a reset was summed for that reset, and cannot be summed again without it.
    pruned_before = AlgorithmModel.objects.values_list("pruned_before", flat=True).get(pk=repair.model_id)
    resets = _reset_times(repair)
    if pruned_before and resets and min(resets) < clock.to_micros(pruned_before):
        raise Conflict(
            "cannot_undo",
            f"Repair {repair.pk} cannot be undone: it is older than the retention, and what came after it "
            f"has been pruned. Restoring snapshot {repair.entry.snapshot_id} brings back the counts from "
            "before it.",
        )
    standing = BalanceRepair.objects.filter(model_id=repair.model_id, id__gt=repair.pk).exclude(
        state=State.UNDONE
    )
    for later in standing.select_related("entry").order_by("-id"):
        # An import that replaces sets every arm's opening balance, even where that looks like no change.
        if shared := [arm.offer_id for arm in arms if str(arm.pk) in later.arms or later.imports["replaced"]]:
            raise Conflict(
                "later_repair",
                f"Repair {later.pk} has changed {shared[0]} since: “{later.entry.summary}” "
                "Undo that one first.",
            )
    for arm in arms:
        now, after = ArmStart.of(arm), _starts(repair, arm.pk)[1]
        if (now.pulls, now.reward, now.reset_at) != (after.pulls, after.reward, after.reset_at):
            raise Conflict(
                "cannot_undo",
                f"Repair {repair.pk} cannot be undone: {arm.offer_id} has been given other counts since. "
                f"Restoring snapshot {repair.entry.snapshot_id} brings back the counts from before it.",
            )


def _put_back(repair: BalanceRepair, arms: list[Arm]) -> list[str]:
    """Restores the arms' opening balances, priors, features and pruned pulls, in memory.

    It retires the arms that the repair added, and returns their offer ids.
    """
    retired = []
    for arm in arms:
        before, after = _starts(repair, arm.pk)
        replace_opening(arm, Balance(before.pulls, before.reward, before.squares))
        arm.reset_at = None if before.reset_at is None else clock.to_datetime(before.reset_at)
        if arm.prior == after.prior:  # keep a prior that somebody has set since the repair
            set_prior(arm, Prior.model_construct(None, **before.prior) if before.prior else None)
        old, new = repair.arms[str(arm.pk)].get("features", ("", None))
        if arm.features == new:
            arm.features = old
        if repair.arms[str(arm.pk)]["before"] is None and arm.status != "retired":
            arm.status = "retired"
            retired.append(arm.offer_id)
    count_pruned_again(arms, _earlier_epochs(repair))
    return retired


def _start(model: AlgorithmModel, repair: BalanceRepair, arms: list[Arm], actor: str) -> list[str]:
    snapshot = take_snapshot(model, "undo-repair")
    before = [ArmCounts.of(arm) for arm in arms]
    retired = _put_back(repair, arms)
    for arm, was in zip(arms, before, strict=True):
        repair.returned[arm.offer_id] = [arm.pulls - was.pulls, arm.total_reward - was.reward]
    model.excess_pulls = max(model.excess_pulls - repair.excess_pulls, 0)
    model.opening_is_uneven = _is_uneven_without(model, repair)
    save_counts(model, arms)
    move_pruned(model, arms, _earlier_epochs(repair))
    _put_imports_back(model, repair)
    if resets := _reset_times(repair):
        # The periods since were summed for that reset. Ending the lease stops a refresh that is under way.
        model.periods.filter(level=Level.DECISIONS, end__gt=min(resets)).update(stale_since=clock.now())
        Diagnosis.objects.filter(model=model).update(lease=None)
    repair.state, repair.undone_at = State.UNDOING, clock.utcnow()
    repair.save()
    audit(model, actor, "undo-repair", f"Undid repair {repair.pk}: “{repair.entry.summary}”", snapshot)
    return retired


def _is_uneven_without(model: AlgorithmModel, repair: BalanceRepair) -> bool:
    """Whether the opening balance is uneven after the undo: as it was, or by a later import of other arms."""
    if repair.entry.snapshot and repair.entry.snapshot.opening_is_uneven:
        return True
    later = model.repairs.filter(id__gt=repair.pk, state=State.APPLIED, entry__action="import")
    return model.opening_is_uneven and later.exists()


def _put_imports_back(model: AlgorithmModel, repair: BalanceRepair) -> None:
    """Restores the `Import` rows, which stop a file from being added to the opening balance twice.

    A row applies only while its `epochs` equals the sum of the arms' epochs. An undo lowers no epoch, so the
    rows are raised to match.
    """
    earlier, made = repair.imports["before"], repair.imports["made"]
    if made is None:
        last = max((row["id"] for row in earlier), default=0)
        model.imports.filter(id__lte=last).update(epochs=F("epochs") + len(_earlier_epochs(repair)))
    elif own := model.imports.filter(id=made["id"]).first():
        raised = own.epochs - made["epochs"]
        own.delete()
        if repair.imports["replaced"]:
            rows = (row | {"epochs": row["epochs"] + raised} for row in earlier)
            Import.objects.bulk_create(Import(model=model, **row) for row in rows)


def _left_behind(repair: BalanceRepair) -> QuerySet[Decision]:
    """The decisions that the repair took out. It may include some that an earlier reset took out."""
    epochs = _earlier_epochs(repair)
    return Decision.objects.filter(
        model_id=repair.model_id,
        arm_id__in=epochs,
        epoch__gte=min(epochs.values(), default=0),
        epoch__lt=F("arm__epoch"),
    )


class UndoRepair(LongRepair):
    action = "undo-repair"

    def read(self) -> BalanceRepair:
        repair = BalanceRepair.objects.select_related("entry").filter(pk=self.run.subject_id or 0).first()
        if repair is None:
            raise unknown_model(self.run.model.key)
        return repair

    @cached_property
    def _epochs(self) -> dict[int, int]:
        return _earlier_epochs(self.read())

    def next_ids(self, after: UUID, limit: int) -> list[UUID]:
        left = _left_behind(self.read()).filter(id__gt=after).order_by("id")
        return list(left.values_list("id", flat=True)[:limit])

    def change(self, decisions: list[DecisionState], rules: Rules) -> None:
        for decision in decisions:
            if decision.epoch >= self._epochs[decision.arm_id]:
                decision.epoch = decision.arm_epoch

    def record(self, decisions: list[DecisionState], gains: Gains) -> None:
        repair = BalanceRepair.objects.only("returned").get(pk=self.run.subject_id or 0)
        add_gains(repair.returned, gains)
        repair.save(update_fields=["returned"])

    def close(self) -> bool:
        repair = self.read()
        repair.state = State.UNDONE
        repair.save(update_fields=["state"])
        arms = (repaired_arm(arm, self._epochs.get(arm.pk)) for arm in _arms(repair))
        announce(repair.model_id, self.action, repair.pk, arms)
        AlgorithmModel.objects.filter(pk=repair.model_id).update(updated_at=timezone.now())
        return True
