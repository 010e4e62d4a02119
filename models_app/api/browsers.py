"""What a browser key may do. Anyone can copy it from the page, so it gets no more trust than a visitor."""

import math
from typing import Any

from django.conf import settings
from django.utils.crypto import salted_hmac

from models_app.accounts.addresses import is_named_proxy
from models_app.accounts.rate_limit import RateLimit
from models_app.api.auth import Caller
from models_app.errors import Conflict, Forbidden, KaireonError, NotFound, TooManyRequests
from models_app.models import Role

#: The only reply fields that a browser key sees. Scores, propensities and ε would reveal a model's counts.
_SHOWN = frozenset(
    {"recommendationId", "offerId", "label", "payload", "rank", "holdout", "decisions", "status", "reason"}
)
_REPORTED = frozenset({"recommendationId", "outcome", "rank"})
_NO_OFFER = "no_eligible_offer"
_calls = RateLimit()


def admit(caller: Caller, origin: str | None, address: str) -> Caller:
    """Checks a browser key's origin and rate limit, and returns a client-role caller for this request."""
    if origin not in caller.origins:
        sent = f"is from {origin[:255]}" if origin else "has no Origin header"
        raise Forbidden("forbidden", f"A browser key works only from its own origins. This request {sent}.")
    if wait := _calls.take(address, settings.BROWSER_CALLS_PER_MINUTE):
        raise TooManyRequests(math.ceil(wait))
    return Caller(caller.actor, Role.CLIENT, caller.scope, browser_address=_hashed(address))


def _hashed(address: str) -> int:
    """What a decision stores of its visitor's address. Without the secret key, nobody can work back."""
    if is_named_proxy(address):
        return 0
    # There are few enough IPv4 addresses that whoever has the secret key can work back to one.
    return int.from_bytes(salted_hmac("browser address", address, algorithm="sha256").digest()[:6]) or 1


def own_key(idempotency_key: str | None) -> str | None:
    """Namespaces a page's idempotency key, so a visitor cannot replay or pre-empt a server's decision."""
    return idempotency_key and f"\0{idempotency_key}"  # no key that is sent can hold a NUL


def check_report(data: Any) -> None:
    if isinstance(data, dict) and not {"recommendationId", "outcome"} <= data.keys() <= _REPORTED:
        raise Forbidden(
            "forbidden",
            "A browser key reports a recommendationId and an outcome, and no amount or other field. "
            "Send those from your server.",
        )


def shown(reply: dict[str, Any]) -> dict[str, Any]:
    return {
        name: list(map(shown, value)) if name == "decisions" else value
        for name, value in reply.items()
        if name in _SHOWN
    }


def refusal(error: KaireonError) -> KaireonError:
    """Keeps a browser key from probing for what exists, and from learning why a customer is barred."""
    if error.code == _NO_OFFER:
        return Conflict(_NO_OFFER, "There is no offer for this visit. A dry run from your server says why.")
    if isinstance(error, NotFound):
        return Forbidden("forbidden", f"A browser key cannot reach this. {error.message}")
    return error


def asks_for_quiet(query: bytes | str) -> bool:
    return query in ("quiet", b"quiet")


def is_quiet(error: KaireonError, query: bytes | str) -> bool:
    """Whether to answer 204. A capped visitor is no fault, and a browser logs every 409 as one."""
    return error.code == _NO_OFFER and asks_for_quiet(query)


def cors_headers(caller: Caller, origin: str | None) -> dict[str, str]:
    """The CORS headers that let a page read the reply, if its origin is one of the key's."""
    if origin is None or origin not in caller.origins:
        return {}
    return {"Access-Control-Allow-Origin": origin, "Vary": "Origin"}


def preflight_headers(origin: str | None) -> dict[str, str]:
    """Allows any origin, since a preflight carries no key. The origin is checked on the real request."""
    return {
        "Access-Control-Allow-Origin": origin or "*",
        "Access-Control-Allow-Methods": "POST",
        "Access-Control-Allow-Headers": "Authorization, Content-Type, Idempotency-Key, X-API-Key",
        "Access-Control-Max-Age": "86400",
        "Vary": "Origin",
    }


def beacon_headers(origin: str | None) -> dict[str, str]:
    """Lets any page post a beacon.

    sendBeacon always sends credentials, and browsers then refuse `*`. The route reads no cookie.
    """
    return {**preflight_headers(origin), "Access-Control-Allow-Credentials": "true"}
