"""Finding a model, and its JSON form, which the API returns and an export holds."""

import json
import re
from typing import Any, NotRequired

from django.db.models import Q, QuerySet
from django.db.models.functions import Left
from django.db.models.lookups import Exact
from typing_extensions import TypedDict

from models_app.catalog.arm_queries import beta_posteriors, total_pulls
from models_app.catalog.corrections import read_corrections
from models_app.catalog.layouts import Layout
from models_app.catalog.payloads import read_payloads
from models_app.core.balances import Corrections, CorrectionsDocument
from models_app.core.clock import iso, optional_iso
from models_app.core.finishing import Result
from models_app.core.limits import LimitSetting
from models_app.core.scope import EVERY_MODEL, Scope
from models_app.errors import NotFound
from models_app.models import AlgorithmModel, Arm
from models_app.schemas.features import Value
from models_app.schemas.types import KEY_PATTERN


class ArmDocument(CorrectionsDocument):
    pulls: int
    totalReward: float
    totalSquaredReward: NotRequired[float]
    status: str
    label: str
    payload: Any
    features: dict[str, Value] | None
    audience: dict[str, Any] | None
    limits: list[LimitSetting]
    startsAt: str | None
    endsAt: str | None
    weight: float
    withheldBy: NotRequired[str]
    retiredByFactors: NotRequired[bool]
    prior: dict[str, float] | None
    alpha: NotRequired[float]
    beta: NotRequired[float]


class StateDocument(TypedDict):
    arms: dict[str, ArmDocument]
    epsilon: float
    decayRate: float
    totalPulls: int
    openingIsUneven: NotRequired[bool]


class ModelDocument(TypedDict):
    id: str
    key: str
    name: str
    description: str
    modelType: str
    status: str
    shippedOffer: str | None
    shippedBySegment: bool
    result: Result | None
    report: NotRequired[dict[str, Any]]
    config: dict[str, Any]
    factors: NotRequired[dict[str, list[Any]]]
    modelState: StateDocument
    lastLearnedAt: str | None
    lastTrainedAt: None
    createdAt: str
    updatedAt: str


def unknown_model(reference: str) -> NotFound:
    return NotFound("unknown_model", f"No model has the id or key {reference[:255]!r}.")


def find_model(reference: str) -> AlgorithmModel | None:
    """The model with this id or key."""
    if not KEY_PATTERN.fullmatch(reference):
        return None
    return AlgorithmModel.objects.filter(Q(key=reference) | Q(uid=reference)).first()


def get_model(reference: str, scope: Scope = EVERY_MODEL) -> AlgorithmModel:
    """A model outside the scope looks just like one that does not exist."""
    model = find_model(reference)
    if model is None or not scope.covers(model.key):
        raise unknown_model(reference)
    return model


def models_within(scope: Scope) -> QuerySet[AlgorithmModel]:
    reach = Q()
    for pattern in scope.patterns:
        prefix = pattern.removesuffix("*")
        # Not `startswith`, which ignores letter case on SQLite.
        reach |= Q(key=pattern) if prefix == pattern else Q(Exact(Left("key", len(prefix)), prefix))
    return AlgorithmModel.objects.filter(reach)


def search_models(models: QuerySet[AlgorithmModel], text: str) -> QuerySet[AlgorithmModel]:
    """Filters to models with every word of `text` in their key or name, in any case, or with that id."""
    has_words = Q()
    for word in dict.fromkeys(text.split()):
        if word.isascii():
            has_words &= Q(key__icontains=word) | Q(name__icontains=word)
        else:  # SQLite knows the case of ASCII letters only, and so does PostgreSQL in the C locale
            has_words &= Q(name__regex="".join(map(_in_any_case, word)))
    return models.filter(has_words | Q(uid=text.strip())) if has_words else models


def _in_any_case(letter: str) -> str:
    return f"(?:{'|'.join(map(re.escape, sorted({letter, letter.lower(), letter.upper()})))})"


def arm_documents(
    model: AlgorithmModel,
    arms: list[Arm],
    payloads: dict[int, Any] | None = None,
    corrections: dict[int, Corrections] | None = None,
) -> dict[str, ArmDocument]:
    documents: dict[str, ArmDocument] = {}
    payloads = read_payloads(arms) if payloads is None else payloads
    corrections = read_corrections(arms) if corrections is None else corrections
    for arm, posterior in zip(arms, beta_posteriors(arms), strict=True):
        document: ArmDocument = {
            "pulls": arm.pulls,
            "totalReward": arm.total_reward,
            "status": arm.status,
            "label": arm.label,
            "payload": payloads.get(arm.pk),
            "features": arm.feature_values or None,
            "audience": json.loads(arm.audience or "null"),
            "limits": json.loads(arm.limits or "[]"),
            "startsAt": optional_iso(arm.starts_at),
            "endsAt": optional_iso(arm.ends_at),
            "weight": arm.weight,
            "prior": arm.prior,
            **corrections[arm.pk].as_json(),
        }
        if arm.withheld_by:
            document["withheldBy"] = arm.withheld_by
        if arm.retired_by_factors:
            document["retiredByFactors"] = True
        if model.continuous:
            if arm.known_squares is not None:
                document["totalSquaredReward"] = arm.known_squares
        elif model.model_type == "thompson_bandit":
            document["alpha"], document["beta"] = posterior["alpha"], posterior["beta"]
        documents[arm.offer_id] = document
    return documents


def model_document(
    model: AlgorithmModel,
    payloads: dict[int, Any] | None = None,
    corrections: dict[int, Corrections] | None = None,
) -> ModelDocument:
    """A model's JSON form. For many, pass `payloads` and `corrections`, by arm id, to save queries."""
    arms, config = list(model.arms.all()), model.settings
    document: ModelDocument = {
        "id": model.uid,
        "key": model.key,
        "name": model.name,
        "description": model.description,
        "modelType": model.model_type,
        "status": model.status,
        "shippedOffer": model.shipped_offer,
        "shippedBySegment": model.ships_by_segment,
        "result": model.result,
        "config": config.as_json(),
        "modelState": {
            "arms": arm_documents(model, arms, payloads, corrections),
            "epsilon": config.epsilon,
            "decayRate": config.decay_rate,
            "totalPulls": total_pulls(arms, model.excess_pulls),
        },
        "lastLearnedAt": optional_iso(max(filter(None, (arm.last_learned_at for arm in arms)), default=None)),
        "lastTrainedAt": None,
        "createdAt": iso(model.created_at),
        "updatedAt": iso(model.updated_at),
    }
    if layout := Layout.of(model):
        document["factors"] = layout.factors
    if model.opening_is_uneven:
        document["modelState"]["openingIsUneven"] = True
    if model.report is not None:
        document["report"] = model.report
    return document
