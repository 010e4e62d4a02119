"""Turns arguments into the API's JSON, and its replies into results."""

import json
import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from .shapes import ApiError, Decision, Json, Outcome, RankedList, Receipt

_MAX_OUTCOME_BYTES = 128 * 1024  # the server's limit for respond
_NUMBER, _ID = (int, float, Decimal), (str, int)
#: The arguments of `track`, and their types.
_TRACKED: dict[str, tuple[type, ...]] = {
    "decision": (Decision, RankedList, str),
    "timestamp": (datetime, str),
    "rank": (int,),
    **dict.fromkeys(("outcome", "model_key", "direction"), (str,)),
    **dict.fromkeys(("reward", "conversion_value"), _NUMBER),
    **dict.fromkeys(("customer_id", "offer_id", "idempotency_key"), _ID),
    **dict.fromkeys(("channel_id", "placement_id", "creative_id"), _ID),
    **dict.fromkeys(("measures", "context", "outcome_details", "attributes"), (dict,)),
}


def tracked_body(outcome: Outcome) -> bytes | None:
    """An outcome's JSON with its time, or None for a fallback's. Raises for what no model could take.

    It is safe to send twice. The server knows a second copy by its decision and name, or else by its key.
    """
    for name, value in outcome.items():
        if name not in _TRACKED:
            raise TypeError(f"An outcome has no field {name!r}.")
        _check_type(name, value, _TRACKED[name])
    measures = outcome.get("measures") or {}
    for name, value in measures.items():
        _check_type(f"The measure {name}", value, _NUMBER)
    if not outcome.get("outcome") and outcome.get("reward") is None and set(measures.values()) <= {None}:
        raise ValueError("Give an outcome (such as click), a reward or measures.")
    outcome = {**outcome, "timestamp": _moment(outcome.get("timestamp"))}
    if "decision" not in outcome:
        has_subject = outcome.get("offer_id") is not None or outcome.get("model_key") is not None
        if outcome.get("customer_id") is None or not has_subject:
            raise ValueError("Give customer_id, with offer_id or model_key.")
        if outcome.get("idempotency_key") is None:
            outcome["idempotency_key"] = uuid.uuid4().hex
    if (body := outcome_body(outcome)) is None:
        return None
    data = _STRICT.encode(body).encode()
    if len(data) > _MAX_OUTCOME_BYTES:
        raise ValueError(f"An outcome is at most {_MAX_OUTCOME_BYTES // 1024} KB as JSON.")
    return data


def _check_type(name: str, value: object, types: tuple[type, ...]) -> None:
    if value is not None and not isinstance(value, types):
        wanted = " or ".join(each.__name__ for each in types)
        raise TypeError(f"{name} must be {wanted}, not {type(value).__name__}.")


def _moment(timestamp: datetime | str | None) -> datetime | str:
    if timestamp is None:
        return datetime.now(UTC)
    if (datetime.fromisoformat(timestamp) if isinstance(timestamp, str) else timestamp).utcoffset() is None:
        raise ValueError("timestamp needs a time zone.")
    return timestamp


def outcome_body(outcome: Outcome) -> Json | None:
    body = camel(outcome)
    if "decision" not in outcome:
        return body
    decision = body.pop("decision", None)
    named = decision.recommendation_id if isinstance(decision, Decision | RankedList) else decision
    # A fallback has no id. If sent, its outcome could be matched by customer to an unrelated decision.
    return {**body, "recommendationId": named} if named else None


def camel(fields: Mapping[str, Any]) -> Json:
    return {camel_name(name): value for name, value in fields.items() if value is not None}


def camel_name(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.capitalize, rest))


def read(kind: Any, reply: Json) -> Any:
    names = {name: camel_name(name) for name in kind.__dataclass_fields__}
    return kind(**{name: reply[camel] for name, camel in names.items() if camel in reply})


def read_receipts(reply: Json) -> list[Receipt | ApiError]:
    """What became of each item of a bulk respond."""
    errors = {failure["index"]: ApiError(**failure["error"]) for failure in reply["errors"]}
    return [errors.get(index) or read(Receipt, receipt) for index, receipt in enumerate(reply["results"])]


def as_json(body: Json) -> bytes:
    return json.dumps(body, default=_encode).encode()


def _encode(value: Any) -> str | float:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, Decimal):  # as a cost often is
        return float(value)
    raise TypeError(f"{type(value).__name__} cannot be sent as JSON")


_STRICT = json.JSONEncoder(default=_encode, allow_nan=False, ensure_ascii=False, separators=(",", ":"))
