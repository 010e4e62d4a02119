"""OpenFeature's remote evaluation protocol (OFREP), in which a flag is a model and an evaluation a score."""

from typing import Any, Literal

from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt
from pydantic import ConfigDict, Field
from typing_extensions import TypedDict

from models_app.api.auth import Caller
from models_app.api.bodies import SMALL_BODY, encode
from models_app.api.errors import retry_headers
from models_app.api.route import Reply, Route
from models_app.api.serving import commit_scores
from models_app.errors import KaireonError
from models_app.schemas.base import Schema
from models_app.schemas.traffic import ScoreRequest
from models_app.schemas.types import Label
from models_app.serving.answers import Scored
from models_app.serving.calls import ScoreCall
from models_app.serving.fair_shares import Flow

_ERROR_CODES = {
    "invalid_json": "PARSE_ERROR",
    "invalid_request": "INVALID_CONTEXT",
    "unknown_model": "FLAG_NOT_FOUND",
}
#: The error statuses that the protocol defines. Any other is reported as 400 or 500.
_STATUSES = (401, 403, 404, 429)


class EvaluationContext(Schema):
    """Of its other fields, those that are personalised by or named in an audience are its attributes."""

    model_config = ConfigDict(extra="allow")
    targeting_key: Label | None = Field(None, description="The customer.")


class EvaluationRequest(Schema):
    # The protocol allows other fields, and a later version may add some.
    model_config = ConfigDict(extra="ignore")
    context: EvaluationContext | None = None


class Evaluation(TypedDict):
    key: str
    value: Any
    variant: str
    reason: Literal["SPLIT"]
    metadata: dict[str, str | float | bool]


class EvaluationFailure(TypedDict):
    key: str
    errorCode: str
    errorDetails: str


class EvaluateRoute(Route):
    """Scores through OpenFeature. The value is the offer's payload, or its id if it has none.

    If any offer's number has a decimal point, all are sent with one, so that the flag keeps its type. The
    decision's `details` are `{"channel": "openfeature"}`, and a score for that customer does not replace it.

    A model that is a draft, is archived or has no eligible offer is a 400, and an outage is a 500.
    """

    name, root, path = "evaluate_flag", "ofrep/v1", "evaluate/flags/(?P<id>[^/]+)"
    body, replies, error_body = EvaluationRequest, {200: Evaluation}, EvaluationFailure
    commit = staticmethod(commit_scores)
    body_limit = SMALL_BODY

    def read(self, caller: Caller, model: str, data: Any, key: str | None) -> ScoreCall:
        caller.require("serve")
        context = EvaluationRequest.parse(data).context or EvaluationContext()
        request = ScoreRequest.parse({"customerId": context.targeting_key or None})
        request.attributes = context.model_extra  # `ScoreCall.cleaned` checks the ones that it keeps
        return ScoreCall(model, [request], is_flag=True, scope=caller.scope)

    def flow(self, work: ScoreCall) -> Flow:
        return work.flow(self.name)

    def reply(self, model: str, results: list[Scored]) -> tuple[Evaluation, int]:
        decision: dict[str, Any] = dict(results[0])
        described = ("recommendationId", "label", "propensity", "holdout")
        evaluation: Evaluation = {
            "key": model,
            "value": decision["offerId"] if decision["payload"] is None else decision["payload"],
            "variant": decision["offerId"],
            # Never STATIC, which would let a provider keep the answer, and its recommendationId, for others.
            "reason": "SPLIT",
            "metadata": {name: decision[name] for name in described if decision.get(name) is not None},
        }
        return evaluation, 200

    def refusal(self, model: str, error: KaireonError) -> Reply:
        failure: EvaluationFailure = {
            "key": model,
            "errorCode": _ERROR_CODES.get(error.code, "GENERAL"),
            "errorDetails": error.worded(_context_field),
        }
        status = error.status if error.status in _STATUSES else error.status // 100 * 100
        return Reply(failure, status, retry_headers(error))


def _context_field(name: str) -> str:
    return {"customerId": "context.targetingKey", "attributes": "context"}.get(name, name)


@csrf_exempt
def refuse_bulk(request: HttpRequest) -> HttpResponse:
    """Refuses OFREP's bulk evaluation, which would make a decision in every model, for unseen offers."""
    details = "Kaireon evaluates one flag at a time. Use a server provider, or /kaireon.js in a browser."
    return HttpResponse(encode({"errorCode": "GENERAL", "errorDetails": details}), "application/json", 400)
