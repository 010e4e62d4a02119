"""Who is calling, and what their role allows."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.utils import timezone
from rest_framework.authentication import BaseAuthentication
from rest_framework.permissions import BasePermission
from rest_framework.request import Request

from models_app.accounts.keys import digest
from models_app.core.scope import EVERY_MODEL, Scope
from models_app.errors import Forbidden, Unauthenticated
from models_app.models import ABILITIES, ApiKey

#: Special values for `requires`: the method needs no key or login at all, or accepts any role.
PUBLIC, ANY_ROLE = "public", "any role"
# How long a key is cached, and so the longest that a revocation takes to have effect.
_TRUST_SECONDS = 4
_HOW = "Send a key as `Authorization: Bearer krn_…` or `X-API-Key: krn_…`. `kaireon create_key` issues one."


@dataclass(slots=True)
class Caller:
    actor: str
    role: str
    scope: Scope = EVERY_MODEL
    origins: frozenset[str] = frozenset()
    trusted_until: float = 0
    refresh_at: float = 0
    browser_address: int | None = None  # for one request with a browser key: see `browsers.admit`
    is_authenticated = True

    def require(self, ability: str) -> None:
        if self.role == ApiKey.BROWSER:
            raise browser_refused()
        if ability not in ABILITIES[self.role]:
            roles = " or ".join(role for role, abilities in ABILITIES.items() if ability in abilities)
            hint = " A viewer may score with dryRun." if ability == "serve" else ""
            raise Forbidden("forbidden", f"This needs the role {roles}, and yours is {self.role}.{hint}")


def no_key() -> Unauthenticated:
    return Unauthenticated("unauthenticated", _HOW)


def browser_refused() -> Forbidden:
    return Forbidden(
        "forbidden",
        "A browser key may only score, recommend and report, one at a time. Make this call from your server.",
    )


_trusted: dict[str, Caller] = {}


def presented_key(authorization: str | None, api_key: str | None) -> str | None:
    scheme, _, token = (authorization or "").partition(" ")
    return (token.strip() if scheme.lower() == "bearer" else None) or api_key or None


def trusted_caller(secret: str) -> Caller | None:
    """The key's cached caller, or None if the key must be looked up in the database."""
    caller, now = _trusted.get(secret), time.monotonic()
    if caller is None or now >= caller.trusted_until:
        return None
    if now >= caller.refresh_at:
        # Let one request refresh the cache early, while the others keep using the entry.
        caller.refresh_at = caller.trusted_until
        return None
    return caller


def look_up(secret: str) -> Caller:
    asked, now = time.monotonic(), timezone.now()
    key = ApiKey.objects.filter(digest=digest(secret), revoked_at=None).exclude(expires_at__lte=now).first()
    if key is None:
        _trusted.pop(secret, None)
        raise Unauthenticated("invalid_key", f"This key is unknown, expired or revoked. {_HOW}")
    seconds_left = (key.expires_at - now).total_seconds() if key.expires_at else math.inf
    trusted_until, refresh_at = asked + min(seconds_left, _TRUST_SECONDS), asked + _TRUST_SECONDS / 2
    caller = Caller(f"key {key.name}", key.role, key.scope, frozenset(key.origins), trusted_until, refresh_at)
    _trusted[secret] = caller
    return caller


class KeyAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[Any, None] | None:
        secret = presented_key(request.headers.get("Authorization"), request.headers.get("X-API-Key"))
        return (trusted_caller(secret) or look_up(secret), None) if secret else None


def caller_of(request: Request) -> Caller:
    """The request's caller, from its API key or its login. Raises if it has neither."""
    user: Any = request.user
    if isinstance(user, Caller):
        return user
    if not user.is_authenticated:
        raise no_key()
    return Caller(user.get_username(), user.role)


def requires(ability: str) -> Callable[[Any], Any]:
    """Declares what a view method needs of its caller."""

    def declare(method: Any) -> Any:
        method.needs = ability
        return method

    return declare


class HasDeclaredAbility(BasePermission):
    """The permission class of every view: enforces `requires`, and refuses any method that lacks it."""

    def has_permission(self, request: Request, view: Any) -> bool:
        name = str(request.method).lower()
        if name.upper() not in view.allowed_methods:
            return True  # no method will run, and DRF answers 405
        needs = getattr(getattr(view, name), "needs", None)
        if needs != PUBLIC:
            caller = caller_of(request)
            if needs is None:
                raise Forbidden("forbidden", "This call does not say who may make it, so nobody may.")
            if needs != ANY_ROLE:
                caller.require(needs)
        return True
