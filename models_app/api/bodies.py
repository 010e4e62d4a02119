"""The JSON bodies of requests and replies."""

from collections.abc import Iterable
from typing import Annotated, Any, NamedTuple

from msgspec import Raw, json
from pydantic import AliasGenerator, BaseModel, BeforeValidator, ConfigDict
from pydantic.alias_generators import to_camel
from pydantic_core import from_json, to_json
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.renderers import BaseRenderer, JSONRenderer
from rest_framework.request import Request

from models_app.core.clock import iso
from models_app.errors import Invalid, TooLarge
from models_app.schemas.types import MAX_BODY_BYTES, MAX_NESTING

IsoTime = Annotated[str, BeforeValidator(iso)]


class Document(BaseModel):
    """Base class for replies. `model_validate` fills one from an object, and it is sent in camelCase."""

    model_config = ConfigDict(
        from_attributes=True, alias_generator=AliasGenerator(serialization_alias=to_camel), defer_build=True
    )


class BodyLimit(NamedTuple):
    most_bytes: int
    refusal: str

    def check(self, size: int) -> None:
        if size > self.most_bytes:
            raise TooLarge("too_large", self.refusal)


ANY_BODY = BodyLimit(MAX_BODY_BYTES, "The body is over 2 MB. Send less at once.")
#: For calls without a list of offers. It has room for every field at its limit, even with \u escapes.
SMALL_BODY = BodyLimit(128 * 1024, "The body is over 128 KB, the limit for this call. Send less.")
BROWSER_BODY = BodyLimit(16 * 1024, "The body is over 16 KB, the limit for a browser key. Send less.")
BEACON_BODY = BodyLimit(2 * 1024, "A beacon is at most 2 KB. Send only recommendationId, outcome and rank.")


def decode(body: bytes) -> Any:
    """Reads a body as JSON whatever its Content-Type, as sendBeacon and a bare curl need. No body is `{}`."""
    try:
        return from_json(body or b"{}")
    except ValueError as error:
        if "recursion" in str(error):
            raise Invalid(f"The body is nested too deeply. Nest at most {MAX_NESTING} levels.") from None
        raise Invalid(f"The body is not valid JSON: {error}.", "invalid_json") from None


def read_body(request: Request, limit: BodyLimit = ANY_BODY) -> bytes:
    body: bytes = request.stream.read(limit.most_bytes + 1) if request.stream else b""
    limit.check(len(body))
    return body


def _through_pydantic(value: Any) -> Raw:
    return Raw(to_json(value, by_alias=True, inf_nan_mode="null"))


# msgspec is several times as fast as pydantic on the plain dictionaries of score and respond.
_encoder = json.Encoder(enc_hook=_through_pydantic)


def encode(data: Any) -> bytes:
    return b"" if data is None else _encoder.encode(data)


class JsonRenderer(JSONRenderer):
    def render(self, data: Any, *_: Any, **__: Any) -> bytes:
        return encode(data)


class AlwaysJson(DefaultContentNegotiation):
    def select_renderer(self, request: Request, renderers: Iterable[BaseRenderer], *_: Any) -> Any:
        renderer = next(iter(renderers))
        return renderer, renderer.media_type
