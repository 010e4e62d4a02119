"""`Route`, the base class of score, respond and the like. The fast path and the DRF views both run it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from msgspec import Struct

from models_app.api import browsers
from models_app.api.auth import Caller, browser_refused
from models_app.api.bodies import ANY_BODY, BROWSER_BODY, BodyLimit, decode
from models_app.api.errors import Error, error_reply, explain
from models_app.errors import Invalid, KaireonError
from models_app.schemas.base import AnySchema
from models_app.serving.fair_shares import Flow

#: The caller on a route that needs no key, and on any other until its key has been checked.
VISITOR = Caller("browser", "client")


class Envelope(Struct):
    """The parts of a request other than its body."""

    model: str  # the model's id or key, from the path
    query: bytes | str
    idempotency_key: str | None
    origin: str | None
    address: Callable[[], str]


class Reply(NamedTuple):
    body: Any
    status: int
    headers: Mapping[str, str] = {}


class Route:
    """A traffic endpoint, whose steps are `admit`, `work`, `commit` and `answer`.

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
    is_bulk = False
    body_limit = ANY_BODY

    def admit(self, caller: Caller, envelope: Envelope) -> tuple[Caller, BodyLimit]:
        """Refuses what it can without reading the body. Returns the caller to use, and their body's limit."""
        limit = self.body_limit
        if caller.scope.published:
            if not self.for_browsers:
                raise browser_refused()
            caller, limit = browsers.admit(caller, envelope.origin, envelope.address()), BROWSER_BODY
        # Ignoring ?dryRun=true would store a decision.
        if envelope.query and not (caller.scope.published and browsers.asks_for_quiet(envelope.query)):
            raise Invalid("This call takes no query string. Send its fields in the JSON body.")
        return caller, limit

    def work(self, admitted: Caller, envelope: Envelope, body: bytes) -> Any:
        """Parses a request into an item for `commit`, which stores a batch of them."""
        return self.read(admitted, envelope.model, decode(body), envelope.idempotency_key)

    def flow(self, work: Any) -> Flow | None:
        """The calls that this one shares its time with, or None if such a call is always cheap."""
        return None

    def kind(self, work: Any) -> object:
        """A label for work whose items cost about the same, so that it may share a long commit, or None."""
        return None

    def answer(self, caller: Caller, envelope: Envelope, result: Any) -> Reply:
        """Builds the HTTP reply from a commit's result, or from the exception that any step raised."""
        published = caller.scope.published
        try:
            body, status = self.reply(envelope.model, result_or_raise(result))
            reply = Reply(browsers.shown(body) if published else body, status)
        except Exception as exception:
            error = explain(exception).detached()
            reply = self.refusal(envelope.model, browsers.refusal(error) if published else error)
            if browsers.is_quiet(error, envelope.query):
                reply = Reply(None, 204)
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

    def reply(self, model: str, results: list[Any]) -> tuple[Any, int]:
        return result_or_raise(results[0]), 200

    def refusal(self, model: str, error: KaireonError) -> Reply:
        return Reply(*error_reply(error))


def result_or_raise(result: Any) -> Any:
    """Raises `result` if it is an exception. A commit returns failures, so the rest of its batch succeeds."""
    if isinstance(result, Exception):
        raise result
    return result
