"""Resets, snapshots, retractions and erasure."""

from typing import Annotated, Any

from pydantic import AliasPath, BeforeValidator, Field
from typing_extensions import TypedDict

from models_app.api.auth import Caller
from models_app.api.bodies import Document, IsoTime
from models_app.api.endpoint import ApiView, PageQuery, endpoint, page
from models_app.api.openapi import PageOf
from models_app.catalog.model_queries import ModelDocument, model_document
from models_app.core.balances import CorrectionsDocument
from models_app.core.scope import Scope
from models_app.models import AlgorithmModel
from models_app.models.snapshots import still_kept
from models_app.repairs.erasure import Erased, erase_customers
from models_app.repairs.previews import ArmCounts
from models_app.repairs.resets import reset_learning, reset_offer, restore
from models_app.repairs.retractions import retract, undo_retraction
from models_app.repairs.snapshots import take_manual_snapshot
from models_app.repairs.undo import get_repair_to_undo, preview_undo_repair, undo_repair
from models_app.schemas.repairs import Erase, ResetOffer, Restore, Retract, Undo

TAG = "Repairs"


class CountsDocument(TypedDict):
    pulls: int
    totalReward: float


class BeforeAndAfter(TypedDict):
    before: CountsDocument
    after: CountsDocument


class SavedCounts(CountsDocument, CorrectionsDocument):
    pass


class SnapshotDocument(Document):
    id: Annotated[str, BeforeValidator(str)]
    taken_at: IsoTime
    reason: str
    epsilon: float
    total_pulls: int
    arms: dict[str, SavedCounts]


class RetractionDocument(Document):
    id: Annotated[str, BeforeValidator(str)] | None
    status: str = Field(validation_alias="state")
    start: IsoTime | None = Field(serialization_alias="from")
    end: IsoTime | None = Field(serialization_alias="to")
    customer_ids: list[str] | None
    browser_addresses: list[str] | None
    offer_ids: list[str] | None
    recommendation_ids: list[str] | None
    decisions: int = Field(description="How many decisions match the filters.")
    pulls: int = Field(description="How many of them the retraction took out of the counts.")
    awaiting: int = Field(description="How many of them it stopped from becoming pulls.")
    returned: int | None = Field(description="The pulls that its undo brought back.")
    pruned_before: IsoTime | None = Field(description="Set if it asked for older decisions, which were gone.")
    pruned: int = Field(description="Its decisions that were pruned since, which no undo brings back.")
    out_of_reach: str | None = Field(description="`prunedBefore` and `pruned` in words, if either applies.")
    arms: dict[str, BeforeAndAfter]
    created_at: IsoTime
    created_by: str
    undone_at: IsoTime | None


class BalanceRepairDocument(Document):
    id: Annotated[str, BeforeValidator(str)]
    status: str = Field(validation_alias="state")
    action: str = Field(validation_alias=AliasPath("entry", "action"))
    summary: str = Field(validation_alias=AliasPath("entry", "summary"))
    snapshot_id: Annotated[str, BeforeValidator(str)] = Field(
        validation_alias=AliasPath("entry", "snapshot_id")
    )
    created_at: IsoTime = Field(validation_alias=AliasPath("entry", "at"))
    created_by: str = Field(validation_alias=AliasPath("entry", "actor"))
    undone_at: IsoTime | None


class Undone(TypedDict):
    repair: BalanceRepairDocument
    arms: dict[str, BeforeAndAfter]
    retired: list[str]
    dryRun: bool


def _counts(counts: ArmCounts) -> CountsDocument:
    return {"pulls": counts.pulls, "totalReward": counts.reward}


class ResetOfferView(ApiView):
    @endpoint("resetOffer", tag=TAG, needs="manage", body=ResetOffer, returns=ModelDocument)
    def post(self, caller: Caller, model: AlgorithmModel, body: ResetOffer) -> ModelDocument:
        """Zeroes one arm, and can warm-start it from a prior or from another model."""
        return model_document(reset_offer(model=model, body=body, actor=caller.actor))


class ResetLearningView(ApiView):
    @endpoint("resetLearning", tag=TAG, needs="manage", returns=ModelDocument)
    def post(self, caller: Caller, model: AlgorithmModel) -> ModelDocument:
        """Zeroes every arm and its prior. The status and the config stay."""
        return model_document(reset_learning(model=model, actor=caller.actor))


class RestoreView(ApiView):
    @endpoint("restore", tag=TAG, needs="manage", body=Restore, returns=ModelDocument)
    def post(self, caller: Caller, model: AlgorithmModel, body: Restore) -> ModelDocument:
        """Resets every arm to a snapshot's counts and priors."""
        return model_document(restore(model=model, snapshot_id=body.snapshot_id, actor=caller.actor))


class RepairsView(ApiView):
    @endpoint("listRepairs", tag=TAG, needs="read", query=PageQuery, returns=PageOf(BalanceRepairDocument))
    def get(self, caller: Caller, model: AlgorithmModel, query: PageQuery) -> dict[str, Any]:
        """Lists resets, restores and imports, newest first, undone ones included."""
        repairs = model.repairs.select_related("entry").defer("arms", "returned")
        return page(repairs, query, BalanceRepairDocument.model_validate)


class UndoRepairView(ApiView):
    @endpoint("undoRepair", tag=TAG, needs="edit", body=Undo, returns=Undone)
    def post(self, caller: Caller, model: AlgorithmModel, repairId: str, body: Undo) -> Undone:
        """Undoes a reset, restore or import. That needs the role admin, unless it is your own import.

        Priors and features that were changed since stay. It is refused if `rewardType` has changed, or if a
        PATCH has set those arms' counts.
        """
        if body.dry_run:
            repair = get_repair_to_undo(model, repairId, caller.actor, caller.role)
            change = preview_undo_repair(repair)
        else:
            repair, change = undo_repair(
                model=model, repair_id=repairId, actor=caller.actor, role=caller.role
            )
        return {
            "repair": BalanceRepairDocument.model_validate(repair),
            "arms": {
                arm.offer_id: {"before": _counts(arm.before), "after": _counts(arm.after)}
                for arm in change.arms
            },
            "retired": list(change.retired),
            "dryRun": body.dry_run,
        }


class SnapshotsView(ApiView):
    @endpoint("listSnapshots", tag=TAG, needs="read", query=PageQuery, returns=PageOf(SnapshotDocument))
    def get(self, caller: Caller, model: AlgorithmModel, query: PageQuery) -> dict[str, Any]:
        """Lists snapshots, newest first."""
        listed = page(model.snapshots.all(), query, lambda snapshot: snapshot)
        return listed | {"data": list(map(SnapshotDocument.model_validate, still_kept(listed["data"])))}

    @endpoint("takeSnapshot", tag=TAG, needs="edit", returns=SnapshotDocument, status=201)
    def post(self, caller: Caller, model: AlgorithmModel) -> SnapshotDocument:
        """Takes a snapshot that is never thinned."""
        return SnapshotDocument.model_validate(take_manual_snapshot(model=model, actor=caller.actor))


class RetractionsView(ApiView):
    @endpoint("listRetractions", tag=TAG, needs="read", query=PageQuery, returns=PageOf(RetractionDocument))
    def get(self, caller: Caller, model: AlgorithmModel, query: PageQuery) -> dict[str, Any]:
        """Lists retractions, newest first, undone ones included."""
        return page(model.retractions.all(), query, RetractionDocument.model_validate)

    @endpoint("retract", tag=TAG, needs="manage", body=Retract, returns=RetractionDocument)
    def post(self, caller: Caller, model: AlgorithmModel, body: Retract) -> RetractionDocument:
        """Takes the decisions made so far that match every filter out of the counts."""
        document = RetractionDocument.model_validate(retract(model=model, body=body, actor=caller.actor))
        return document if document.id else document.model_copy(update={"status": "preview"})


class RetractionView(ApiView):
    @endpoint("undoRetraction", tag=TAG, needs="manage", returns=RetractionDocument)
    def delete(self, caller: Caller, model: AlgorithmModel, retractionId: str) -> RetractionDocument:
        """Undoes a retraction, counting the outcomes that came meanwhile."""
        undone = undo_retraction(model=model, retraction_id=retractionId, actor=caller.actor)
        return RetractionDocument.model_validate(undone)


class EraseView(ApiView):
    @endpoint("eraseCustomers", tag=TAG, needs="manage", body=Erase, returns=Erased)
    def post(self, caller: Caller, scope: Scope, body: Erase) -> Erased:
        """Removes customers' ids, and what was stored with them, from every model in reach. Counts stay.

        A later call that names a customer stores the id again. If the reply has `filesInUse`, erase again
        when their job has ended.
        """
        return erase_customers(body=body, actor=caller.actor, scope=scope)
