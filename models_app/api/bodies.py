"""The JSON bodies of requests and replies."""

from collections.abc import Iterable
from typing import Annotated, Any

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


def check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise TooLarge("too_large", "The body is over 2 MB. Send less at once.")


def decode(body: bytes) -> Any:
    """Reads a body as JSON whatever its Content-Type, as sendBeacon and a bare curl need. No body is `{}`."""
    check_size(len(body))
    try:
        return from_json(body or b"{}")
    except ValueError as error:
        if "recursion" in str(error):
            raise Invalid(f"The body is nested too deeply. Nest at most {MAX_NESTING} levels.") from None
        raise Invalid(f"The body is not valid JSON: {error}.", "invalid_json") from None


def read_body(request: Request) -> bytes:
    return request.stream.read(MAX_BODY_BYTES + 1) if request.stream else b""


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
