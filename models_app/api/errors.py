"""The API's one error shape."""

import logging
from typing import Any

from django.core.exceptions import SuspiciousOperation
from django.http import HttpRequest, HttpResponse
from django.views import defaults
from django.views.decorators.csrf import csrf_exempt
from rest_framework.exceptions import APIException
from typing_extensions import TypedDict

from models_app.api.bodies import encode
from models_app.db import OUTAGES, disk
from models_app.errors import Invalid, KaireonError, NotFound, TooManyRequests, Unavailable

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}, 503: {"Retry-After": "1"}}
logger = logging.getLogger(__name__)


class Problem(TypedDict):
    code: str
    message: str
    status: int


class Error(TypedDict):
    error: Problem


def problem(error: KaireonError) -> Problem:
    return {"code": error.code, "message": error.message, "status": error.status}


def explain(exception: Exception) -> KaireonError:
    """Converts any exception to the error that the caller sees. Outages and unexpected ones are logged."""
    if isinstance(exception, KaireonError):
        return exception
    if isinstance(exception, OUTAGES):
        disk.note_outage(exception)
        logger.warning("The database is unavailable: %s", str(exception).partition("\n")[0])
        return Unavailable(
            "database_unavailable", "The database is down or busy. Send the same request again."
        )
    if isinstance(exception, SuspiciousOperation):
        return Invalid(str(exception))
    if isinstance(exception, APIException):
        error = KaireonError(exception.default_code, str(exception.detail))
        error.status = exception.status_code
        return error
    logger.error("A request failed.", exc_info=exception)
    error = KaireonError("internal_error", "Kaireon failed. The server's log has the cause.")
    error.status = 500
    return error


def error_reply(exception: Exception) -> tuple[Error, int, dict[str, str]]:
    error = explain(exception)
    return {"error": problem(error)}, error.status, retry_headers(error)


def retry_headers(error: KaireonError) -> dict[str, str]:
    """The header that goes with an error, such as Retry-After, if any."""
    if isinstance(error, TooManyRequests):
        return {"Retry-After": str(error.seconds)}
    return _HEADERS.get(error.status, {})


def error_response(exception: Exception, context: Any = None) -> HttpResponse:
    """An exception as a JSON response. `context` is unused, but DRF passes one to its exception handler."""
    body, status, headers = error_reply(exception)
    return HttpResponse(encode(body), "application/json", status, headers=headers)


@csrf_exempt
def not_found(request: HttpRequest) -> HttpResponse:
    return error_response(
        NotFound("not_found", "There is nothing at this path. /api/docs/ lists what there is.")
    )


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if request.path.startswith("/api/"):
        return error_response(Invalid("The Host header is not that of KAIREON_PUBLIC_URL, or is malformed."))
    return defaults.bad_request(request, exception)
