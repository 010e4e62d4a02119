"""Resets, snapshots, retractions and erasure."""

from typing import Any

from typing_extensions import TypedDict

from models_app.api.endpoint import ApiView, PageQuery, endpoint, page
from models_app.api.openapi import PageOf
from models_app.catalog.model_queries import ModelDocument, model_document
from models_app.core.clock import iso, optional_iso
from models_app.models import AlgorithmModel, Retraction, Snapshot
from models_app.repairs.erasure import Erased, erase_customers
from models_app.repairs.resets import reset_learning, reset_offer, restore
from models_app.repairs.retractions import retract, undo_retraction
from models_app.repairs.snapshots import take_manual_snapshot
from models_app.schemas.repairs import Erase, ResetOffer, Restore, Retract

TAG = "Repairs"


class CountsDocument(TypedDict):
    pulls: int
    totalReward: float


class BeforeAndAfter(TypedDict):
    before: CountsDocument
    after: CountsDocument


class SnapshotDocument(TypedDict):
    id: str
    takenAt: str
    reason: str
    epsilon: float
    totalPulls: int
    arms: dict[str, CountsDocument]


RetractionDocument = TypedDict(
    "RetractionDocument",
    {
        "id": str | None,
        "status": str,
        "from": str | None,
        "to": str | None,
        "customerIds": list[str] | None,
        "offerIds": list[str] | None,
        "decisions": int,
        "arms": dict[str, BeforeAndAfter],
        "createdAt": str,
        "createdBy": str,
        "undoneAt": str | None,
    },
)


def snapshot_document(snapshot: Snapshot) -> SnapshotDocument:
    return {
        "id": str(snapshot.pk),
        "takenAt": iso(snapshot.taken_at),
        "reason": snapshot.reason,
        "epsilon": snapshot.epsilon,
        "totalPulls": snapshot.total_pulls,
        "arms": {
            offer_id: {"pulls": arm["pulls"], "totalReward": arm["totalReward"]}
            for offer_id, arm in snapshot.arms.items()
        },
    }


def retraction_document(retraction: Retraction) -> RetractionDocument:
    return {
        "id": str(retraction.pk) if retraction.pk else None,
        "status": retraction.state if retraction.pk else "preview",
        "from": optional_iso(retraction.start),
        "to": optional_iso(retraction.end),
        "customerIds": retraction.customer_ids,
        "offerIds": retraction.offer_ids,
        "decisions": retraction.decisions,
        "arms": retraction.arms,
        "createdAt": iso(retraction.created_at),
        "createdBy": retraction.created_by,
        "undoneAt": optional_iso(retraction.undone_at),
    }


class ResetOfferView(ApiView):
    @endpoint("resetOffer", tag=TAG, needs="manage", body=ResetOffer, returns=ModelDocument)
    def post(self, model: AlgorithmModel, body: ResetOffer, actor: str) -> ModelDocument:
        """Zeroes one arm, and can warm-start it from a prior or from another model."""
        return model_document(reset_offer(model=model, body=body, actor=actor))


class ResetLearning(ApiView):
    @endpoint("resetLearning", tag=TAG, needs="manage", returns=ModelDocument)
    def post(self, model: AlgorithmModel, actor: str) -> ModelDocument:
        """Zeroes every arm and its prior. The status and the config stay."""
        return model_document(reset_learning(model=model, actor=actor))


class RestoreView(ApiView):
    @endpoint("restore", tag=TAG, needs="manage", body=Restore, returns=ModelDocument)
    def post(self, model: AlgorithmModel, body: Restore, actor: str) -> ModelDocument:
        """Resets every arm to a snapshot's counts and priors."""
        return model_document(restore(model=model, snapshot_id=body.snapshot_id, actor=actor))


class Snapshots(ApiView):
    @endpoint("listSnapshots", tag=TAG, needs="read", query=PageQuery, returns=PageOf(SnapshotDocument))
    def get(self, model: AlgorithmModel, query: PageQuery) -> dict[str, Any]:
        """Lists snapshots, newest first."""
        return page(model.snapshots.all(), query, snapshot_document)

    @endpoint("takeSnapshot", tag=TAG, needs="edit", returns=SnapshotDocument, status=201)
    def post(self, model: AlgorithmModel, actor: str) -> SnapshotDocument:
        """Takes a snapshot that is never thinned."""
        return snapshot_document(take_manual_snapshot(model=model, actor=actor))


class Retractions(ApiView):
    @endpoint("listRetractions", tag=TAG, needs="read", query=PageQuery, returns=PageOf(RetractionDocument))
    def get(self, model: AlgorithmModel, query: PageQuery) -> dict[str, Any]:
        """Lists retractions, newest first, undone ones included."""
        return page(model.retractions.all(), query, retraction_document)

    @endpoint("retract", tag=TAG, needs="manage", body=Retract, returns=RetractionDocument)
    def post(self, model: AlgorithmModel, body: Retract, actor: str) -> RetractionDocument:
        """Takes the decisions made so far that match every filter out of the counts."""
        return retraction_document(retract(model=model, body=body, actor=actor))


class OneRetraction(ApiView):
    @endpoint("undoRetraction", tag=TAG, needs="manage", returns=RetractionDocument)
    def delete(self, model: AlgorithmModel, retractionId: str, actor: str) -> RetractionDocument:
        """Undoes a retraction, counting the outcomes that came meanwhile."""
        return retraction_document(undo_retraction(model=model, retraction_id=retractionId, actor=actor))


class EraseView(ApiView):
    @endpoint("eraseCustomers", tag=TAG, needs="manage", body=Erase, returns=Erased)
    def post(self, body: Erase, actor: str) -> Erased:
        """Removes customers' ids, and what was stored with them, from every model. Counts stay."""
        return erase_customers(body=body, actor=actor)
