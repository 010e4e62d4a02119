"""Models and their arms."""

from typing import Any, Literal

from pydantic import Field
from typing_extensions import TypedDict

from models_app.api.auth import Caller
from models_app.api.endpoint import ApiView, PageQuery, endpoint, page
from models_app.api.openapi import PageOf
from models_app.api.views.listing import ListedModel, ModelSummary, in_full, summaries
from models_app.catalog.arms import add_arm, change_arm
from models_app.catalog.model_queries import (
    ArmDocument,
    ModelDocument,
    arm_documents,
    model_document,
    models_within,
    search_models,
)
from models_app.catalog.models import create_model, delete_model, update_model
from models_app.catalog.retiring import plan_retirement, retire_arms
from models_app.core.scope import Scope
from models_app.finishing.shipping import catch_up_for_result, finish_model
from models_app.models import AlgorithmModel, Arm
from models_app.schemas.models import ArmChange, Finish, ModelBody, ModelStatus, NewArm, RetireArms
from models_app.schemas.types import Label, ModelType

TAG = "Models"


class ModelQuery(PageQuery):
    search: Label | None = Field(
        None, description="Words that the key or name must all hold, or a model's id."
    )
    status: ModelStatus | None = None
    model_type: ModelType | None = None
    view: Literal["full", "summary"] = Field(
        "full", description="summary leaves out the settings, the arms and their payloads, and gives totals."
    )


class NamedArm(ArmDocument):
    offerId: str


class RetiredArms(TypedDict):
    offerIds: list[str]
    stillActive: int
    dryRun: bool


def _named(model: AlgorithmModel, arm: Arm) -> NamedArm:
    return {"offerId": arm.offer_id, **arm_documents(model, [arm])[arm.offer_id]}


class ModelsView(ApiView):
    @endpoint(
        "listModels", tag=TAG, needs="read", query=ModelQuery, returns=PageOf(ListedModel | ModelSummary)
    )
    def get(self, caller: Caller, scope: Scope, query: ModelQuery) -> dict[str, Any]:
        """Lists models, newest first, each with the verdict and the first finding of its health."""
        filters = query.model_dump(include={"status", "model_type"}, exclude_none=True)
        models = search_models(models_within(scope), query.search or "").filter(**filters)
        found = page(models, query, lambda model: model)
        return found | {"data": (summaries if query.view == "summary" else in_full)(found["data"])}

    @endpoint("createModel", tag=TAG, needs="edit", body=ModelBody, returns=ModelDocument, status=201)
    def post(self, caller: Caller, scope: Scope, body: ModelBody) -> ModelDocument:
        """Creates a model. Every field is optional."""
        scope.check_name(body.key)
        return model_document(create_model(body=body, actor=caller.actor))


class ModelView(ApiView):
    @endpoint("getModel", tag=TAG, needs="read", returns=ModelDocument)
    def get(self, caller: Caller, model: AlgorithmModel) -> ModelDocument:
        """Reads a model, by its id or its key."""
        return model_document(model)

    @endpoint("updateModel", tag=TAG, needs="edit", body=ModelBody, returns=ModelDocument)
    def patch(self, caller: Caller, model: AlgorithmModel, body: ModelBody) -> ModelDocument:
        """Changes the fields that are sent. It adds arms, and never removes one."""
        return model_document(update_model(model=model, body=body, actor=caller.actor, role=caller.role))

    @endpoint("putModel", tag=TAG, needs="edit", body=ModelBody, returns=ModelDocument)
    def put(self, caller: Caller, model: AlgorithmModel, body: ModelBody) -> ModelDocument:
        """The same as PATCH."""
        return model_document(update_model(model=model, body=body, actor=caller.actor, role=caller.role))

    @endpoint("deleteModel", tag=TAG, needs="manage", status=204)
    def delete(self, caller: Caller, model: AlgorithmModel) -> None:
        """Deletes a model that is archived or has no decisions, with its ledger."""
        delete_model(model=model, actor=caller.actor)


class FinishView(ApiView):
    @endpoint("finishModel", tag=TAG, needs="edit", body=Finish, returns=ModelDocument)
    def post(self, caller: Caller, model: AlgorithmModel, body: Finish) -> ModelDocument:
        """Ships an offer, or the best. Score goes on answering with it. The status active reopens it."""
        catch_up_for_result(model)
        return model_document(finish_model(model=model, offer_id=body.offer_id, actor=caller.actor))


class ArmsView(ApiView):
    @endpoint("addArm", tag=TAG, needs="edit", body=NewArm, returns=NamedArm, status=201)
    def post(self, caller: Caller, model: AlgorithmModel, body: NewArm) -> NamedArm:
        """Adds an arm, and leaves the others as they are."""
        return _named(model, add_arm(model=model, body=body, actor=caller.actor))


class ArmView(ApiView):
    @endpoint("changeArm", tag=TAG, needs="edit", body=ArmChange, returns=NamedArm)
    def patch(self, caller: Caller, model: AlgorithmModel, offerId: str, body: ArmChange) -> NamedArm:
        """Retires an arm, brings it back, or changes its label, payload, features or dates."""
        # A closing slash is optional, unless it is part of the offer's id.
        if offerId.endswith("/") and ("\x00" in offerId or not model.arms.filter(offer_id=offerId)):
            offerId = offerId[:-1]
        return _named(model, change_arm(model=model, offer_id=offerId, body=body, actor=caller.actor))


class RetireArmsView(ApiView):
    @endpoint("retireArms", tag=TAG, needs="edit", body=RetireArms, returns=RetiredArms)
    def post(self, caller: Caller, model: AlgorithmModel, body: RetireArms) -> RetiredArms:
        """Retires many arms at once. They keep their counts, and can be brought back."""
        if body.dry_run:
            plan = plan_retirement(model, body)
        else:
            plan = retire_arms(model=model, body=body, actor=caller.actor)
        return {"offerIds": plan.offer_ids, "stillActive": plan.still_active, "dryRun": body.dry_run}
