"""Keeps a model's shipped offer and result in step with its status, as it is created or reopened."""

import json
from dataclasses import replace

from models_app.catalog.live import read_arms
from models_app.catalog.spellings import Spellings
from models_app.core.arm_rows import decisions_made
from models_app.core.finishing import after_reopening
from models_app.errors import Conflict, Invalid
from models_app.models import AlgorithmModel
from models_app.schemas.models import ModelBody

#: A finished model keeps its result when it is archived.
_WITH_A_RESULT = ("finished", "archived")


def start_finished(model: AlgorithmModel, body: ModelBody) -> None:
    """Copies the shipped offer and result from the export of a finished model into a new model."""
    if body.shipped_offer is not None and model.status in _WITH_A_RESULT:
        offers = body.model_state.arms if body.model_state else {}
        model.shipped_offer = Spellings(offers).of(body.shipped_offer)
        if model.shipped_offer not in offers:
            raise Invalid(
                f"{body.shipped_offer!r} is not an arm. Name one of the arms.", field="shippedOffer"
            )
        model.ships_by_segment = bool(body.shipped_by_segment)
        model.result = body.result and body.result.model_dump(mode="json", by_alias=True)
    _check_shipped(model)


def follow_status(model: AlgorithmModel, body: ModelBody, *, rule_was_sent: bool) -> list[str]:
    """Clears the shipped offer and result when a finished model is reopened. Returns audit phrases.

    The model is locked, and already has its new status and settings.
    """
    if not body.given("updated_at") and body.shipped_offer not in (None, model.shipped_offer):
        raise Invalid("to ship an offer, use the call finish.", field="shippedOffer")
    _check_shipped(model)
    if model.shipped_offer is None or model.status in _WITH_A_RESULT:
        return []
    if model.result and body.updated_at and body.updated_at < model.result["finishedAt"]:
        text = "the model has finished since this copy was read, and it would reopen it. Read it again."
        raise Conflict("conflict", text, field="updatedAt")
    notes = [f"stopped shipping {model.shipped_offer}"]
    model.shipped_offer, model.ships_by_segment, model.result = None, False, None
    old = model.settings.finish_when
    made = decisions_made(read_arms([model.pk])[model.pk])
    if not rule_was_sent and (new := after_reopening(old, made)) != old:
        model.config = replace(model.settings, finish_when=new).as_json()
        notes.append(f"changed finishWhen from {json.dumps(old)} to {json.dumps(new)}")
    return notes


def _check_shipped(model: AlgorithmModel) -> None:
    if model.status == "finished" and model.shipped_offer is None:
        raise Invalid(
            "a model becomes finished when an offer is shipped. Use finish for that.", field="status"
        )
