"""The steps of a call that serves traffic, which the fast path and the DRF views both run."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from msgspec import Struct

from models_app.api import browsers
from models_app.api.auth import Caller, browser_refused
from models_app.api.bodies import decode
from models_app.api.errors import Error, error_reply, explain
from models_app.errors import Invalid, KaireonError
from models_app.schemas.base import AnySchema

#: Who a request is from if its route reads no key, and until its key is known.
VISITOR = Caller("browser", "client")


class Envelope(Struct):
    """What a request says outside its body."""

    model: str  # as its path names it
    query: bytes | str
    idempotency_key: str | None
    origin: str | None
    address: Callable[[], str]


class Reply(NamedTuple):
    body: Any
    status: int
    headers: Mapping[str, str] = {}


class Route:
    """A request is read into work, any number of those are committed at once, and each gets its reply.

    A subclass's docstring is its description in the OpenAPI schema. Its `read` must put the caller's
    `scope` into the work, because one commit serves many callers.
    """

    name: str
    root = "api/v1"
    path: str
    body: type[AnySchema]
    replies: dict[int, Any]
    error_body: Any = Error
    read: Callable[..., Any]
    commit: Callable[..., list[Any]]
    keyless = False
    for_browsers = False  # whether a browser key may call it

    def work(self, caller: Caller, envelope: Envelope, body: bytes) -> Any:
        """What a request asks to have committed."""
        if caller.scope.published:
            if not self.for_browsers:
                raise browser_refused()
            caller = browsers.admit(caller, envelope.origin, envelope.address())
        if envelope.query:  # ignoring ?dryRun=true would store a decision
            raise Invalid("This call takes no query string. Send its fields in the JSON body.")
        return self.read(caller, envelope.model, decode(body), envelope.idempotency_key)

    def kind(self, work: Any) -> object:
        """What works have in common if their items take about as long. Those may share a long commit."""
        return None

    def answer(self, caller: Caller, envelope: Envelope, result: Any) -> Reply:
        """The reply to a commit's result, or to the exception that the request met at any step."""
        published = caller.scope.published
        try:
            body, status = self.reply_about(envelope.model, result_or_raise(result))
            reply = Reply(browsers.shown(body) if published else body, status)
        except Exception as exception:
            error = explain(exception)
            reply = self.refusal(envelope.model, browsers.refusal(error) if published else error)
        if self.keyless:
            return reply._replace(headers={**reply.headers, **browsers.beacon_headers(envelope.origin)})
        if published:
            return reply._replace(headers={**reply.headers, **browsers.cors_headers(caller, envelope.origin)})
        return reply

    def preflight(self, origin: str | None) -> Reply | None:
        """The reply to OPTIONS, if pages may call this route."""
        if self.keyless:
            return Reply(None, 204, browsers.beacon_headers(origin))
        return Reply(None, 204, browsers.preflight_headers(origin)) if self.for_browsers else None

    def reply(self, results: list[Any]) -> tuple[Any, int]:
        return result_or_raise(results[0]), 200

    def reply_about(self, model: str, results: list[Any]) -> tuple[Any, int]:
        """`reply`, for a route that repeats the model's name in it."""
        return self.reply(results)

    def refusal(self, model: str, error: KaireonError) -> Reply:
        return Reply(*error_reply(error))


def result_or_raise(result: Any) -> Any:
    """A commit gives each failure as a value, so that the other calls in it can succeed."""
    if isinstance(result, Exception):
        raise result
    return result
