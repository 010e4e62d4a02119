"""Keeps a model's shipped offer and result in step with its status, as it is created or reopened."""

import json
from dataclasses import replace
from datetime import datetime

from pydantic import TypeAdapter

from models_app.catalog.decision_counts import read_decisions_made
from models_app.catalog.spellings import Spellings
from models_app.core.finishing import after_reopening
from models_app.errors import Conflict, Invalid
from models_app.models import AlgorithmModel
from models_app.schemas.models import ModelBody
from models_app.schemas.types import Moment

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
        model.report = body.report and body.report.model_dump(mode="json", by_alias=True)
    _check_shipped(model)


def follow_status(model: AlgorithmModel, body: ModelBody, *, rule_was_sent: bool) -> list[str]:
    """Clears the shipped offer and result when a finished model is reopened. Returns audit phrases.

    The model is locked, and already has its new status and settings.
    """
    if not body.given("updated_at") and body.shipped_offer not in (None, model.shipped_offer):
        raise Invalid("to ship an offer, use the call finish.", field="shippedOffer")
    _check_shipped(model)
    reopens = model.shipped_offer is not None and model.status not in _WITH_A_RESULT
    # Once a model has been reopened, an older copy would bring back the rule that finished it.
    brings_a_rule = model.shipped_offer is None and rule_was_sent and model.settings.finish_when is not None
    if body.given("updated_at") and (reopens or brings_a_rule) and _is_from_before_a_finish(model, body):
        change = "reopen it" if reopens else "change its finishWhen"
        text = f"the model has finished since this copy was read, and it would {change}. Read it again."
        raise Conflict("conflict", text, field="updatedAt")
    if not reopens:
        return []
    notes = [f"stopped shipping {model.shipped_offer}"]
    model.shipped_offer, model.ships_by_segment, model.result, model.report = None, False, None, None
    old = model.settings.finish_when
    if not rule_was_sent and (new := after_reopening(old, read_decisions_made(model))) != old:
        model.config = replace(model.settings, finish_when=new).as_json()
        notes.append(f"changed finishWhen from {json.dumps(old)} to {json.dumps(new)}")
    return notes


def _last_finish(model: AlgorithmModel) -> datetime | None:
    if model.result:
        return datetime.fromisoformat(model.result["finishedAt"])
    return model.audit_entries.filter(action="finish").order_by("id").values_list("at", flat=True).last()


def _is_from_before_a_finish(model: AlgorithmModel, body: ModelBody) -> bool:
    """Compares times to the millisecond, which is all that JavaScript keeps of them."""
    if (finished := _last_finish(model)) is None:
        return False
    try:
        read = TypeAdapter(Moment).validate_python(body.updated_at)
    except ValueError:
        text = "send it back as it was read, an ISO 8601 time with an offset, or leave it out."
        raise Invalid(text, field="updatedAt") from None
    # The latest copy is never stale, even if the clock has been set back since the finish.
    finished = min(finished, model.updated_at)
    return read < finished.replace(microsecond=finished.microsecond // 1000 * 1000)


def _check_shipped(model: AlgorithmModel) -> None:
    if model.status == "finished" and model.shipped_offer is None:
        raise Invalid(
            "a model becomes finished when an offer is shipped. Use finish for that.", field="status"
        )
