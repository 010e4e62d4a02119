"""Score and respond through Django: for a login, and under a WSGI server. The front answers the rest."""

from typing import Any

from drf_spectacular.utils import OpenApiParameter
from rest_framework.request import Request
from rest_framework.response import Response

from models_app.api import traffic
from models_app.api.auth import caller_of
from models_app.api.endpoint import ApiView, documented
from models_app.api.wire import decode, read_body
from models_app.schemas.traffic import (
    Beacon,
    BulkOutcomeRequest,
    BulkScoreRequest,
    OutcomeRequest,
    ScoreRequest,
)
from models_app.serving.respond import Receipt
from models_app.serving.score import Scored

TAG = "Score and respond"
_KEY = [OpenApiParameter("Idempotency-Key", str, "header", description="Another place for idempotencyKey.")]


def _answer(route: traffic.Route, request: Request, model: str = "") -> Response:
    caller = traffic.BROWSER if route.keyless else caller_of(request)
    traffic.check_no_query(request.META.get("QUERY_STRING", ""))
    incoming = traffic.Incoming(
        caller, model, decode(read_body(request)), request.headers.get("Idempotency-Key")
    )
    (result,) = route.commit([route.read(incoming)])
    return Response(*route.reply(traffic.sure(result)))


class Score(ApiView):
    @documented("score", tag=TAG, body=ScoreRequest, replies={200: Scored}, parameters=_KEY)
    def post(self, request: Request, id: str) -> Response:
        """Chooses an offer. The decision is on disk before the reply is sent."""
        return _answer(traffic.SCORE, request, id)


class ScoreBulk(ApiView):
    @documented("scoreBulk", tag=TAG, body=BulkScoreRequest, replies={200: traffic.BulkDecisions})
    def post(self, request: Request, id: str) -> Response:
        """Makes up to 1,000 decisions, in order, all or nothing."""
        return _answer(traffic.SCORE_BULK, request, id)


class Respond(ApiView):
    @documented("respond", tag=TAG, body=OutcomeRequest, replies={200: Receipt}, parameters=_KEY)
    def post(self, request: Request) -> Response:
        """Reports an outcome, and gives its receipt. It is safe to send again."""
        return _answer(traffic.RESPOND, request)


class RespondBulk(ApiView):
    @documented(
        "respondBulk",
        tag=TAG,
        body=BulkOutcomeRequest,
        replies=dict.fromkeys((200, 422), traffic.BulkReceipts),
    )
    def post(self, request: Request) -> Response:
        """Reports up to 1,000 outcomes, exactly as if they had been sent one by one."""
        return _answer(traffic.RESPOND_BULK, request)


class BeaconView(ApiView):
    authentication_classes = ()

    @documented("beacon", tag=TAG, body=Beacon, replies={204: None}, keyless=True)
    def post(self, request: Request) -> Response:
        """Reports one of the model's beaconOutcomes from a browser, with no key."""
        return _answer(traffic.BEACON, request)

    def options(self, request: Any, *args: Any, **kwargs: Any) -> Response:
        return Response(status=204)

    def finalize_response(self, request: Request, response: Any, *args: Any, **kwargs: Any) -> Response:
        self.headers.update(traffic.cors_headers(request.headers.get("Origin")))
        return super().finalize_response(request, response, *args, **kwargs)
