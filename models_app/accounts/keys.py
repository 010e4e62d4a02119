"""Issuing, checking and revoking API keys, and the first login."""

import hashlib
import re
import secrets
from collections.abc import Sequence
from datetime import datetime

from django.db import transaction
from django.utils import timezone

from models_app.catalog.audit import audit
from models_app.errors import Invalid
from models_app.models import ApiKey
from models_app.schemas.types import KEY_PATTERN

MAX_LIMITS = 100  # models, and origins, on one key
_ORIGIN = re.compile(r"(https?)://([a-z0-9_.-]{1,253}|\[[0-9a-f:]{2,39}\])(?::([0-9]{1,5}))?/?")
_USUAL_PORTS = {"http": 80, "https": 443}


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def secret_from(seed: str) -> str:
    return f"krn_{seed[:48]}"


@transaction.atomic
def create_key(
    *,
    name: str,
    role: str,
    actor: str,
    models: Sequence[str] = (),
    origins: Sequence[str] = (),
    expires_at: datetime | None = None,
    seed: str | None = None,
) -> tuple[ApiKey, str]:
    """Issues a key, and returns it with its secret. Only a browser key's secret can be read again later.

    A `seed` is unguessable hex to make the secret from. The same seed finds the same key again.
    """
    secret = secret_from(seed or secrets.token_hex(24))
    if seed and (issued := ApiKey.objects.filter(digest=digest(secret)).first()):
        return issued, secret
    if not name.strip() or len(name) > 255 or not name.isprintable():
        raise Invalid("give the key a name of 1 to 255 printable characters.", field="name")
    if role not in ApiKey.ROLES:
        raise Invalid(f"choose one of {', '.join(ApiKey.ROLES)}.", field="role")
    if expires_at is not None and expires_at <= timezone.now():
        raise Invalid("the expiry is in the past. Choose a later one, or none.", field="expiresAt")
    _check_limits(role, models, origins)
    key = ApiKey.objects.create(
        name=name,
        role=role,
        model_keys=list(dict.fromkeys(models)),
        origins=list(dict.fromkeys(map(_as_browsers_send, origins))),
        digest=digest(secret),
        prefix=secret[:10],
        published_secret=secret if role == ApiKey.BROWSER else "",
        expires_at=expires_at,
    )
    reach = f", for {', '.join(key.model_keys)}" if models else ""
    source = f", from {', '.join(key.origins)}" if origins else ""
    audit(None, actor, "create-key", f"Issued the {role} key {key}{reach}{source}.")
    return key, secret


def _check_limits(role: str, models: Sequence[str], origins: Sequence[str]) -> None:
    for field, values in (("models", models), ("origins", origins)):
        if role == ApiKey.BROWSER and not values:
            raise Invalid("give at least one, because anyone can read a browser key.", field=field)
        if len(values) > MAX_LIMITS:
            raise Invalid(f"give at most {MAX_LIMITS}.", field=field)
    if origins and role != ApiKey.BROWSER:
        raise Invalid("only a browser key has origins. Any other is a secret for servers.", field="origins")
    for pattern in models:
        if not KEY_PATTERN.fullmatch(pattern.removesuffix("*")):
            text = f"{pattern[:80]!r} is neither a model's key nor the start of one and a *, as in shop-*."
            raise Invalid(text, field="models")


def _as_browsers_send(origin: str) -> str:
    """An origin as it arrives in the Origin header, which is compared letter for letter."""
    found = _ORIGIN.fullmatch(origin.strip().lower())
    if found is None or int(found[3] or 0) > 65535:
        raise Invalid(
            f"{origin[:80]!r} is not an origin. Give a site's address in ASCII, with no path and no *, "
            "as in https://shop.example.com.",
            field="origins",
        )
    scheme, host, port = found.groups()
    is_usual = port is None or int(port) == _USUAL_PORTS[scheme]
    return f"{scheme}://{host}" if is_usual else f"{scheme}://{host}:{int(port)}"


@transaction.atomic
def revoke_key(*, key: ApiKey, actor: str) -> None:
    if ApiKey.objects.filter(pk=key.pk, revoked_at=None).update(revoked_at=timezone.now()):
        audit(None, actor, "revoke-key", f"Revoked the key {key}.")


def browser_keys_for(model_key: str) -> list[ApiKey]:
    """The browser keys that work for this model, newest first."""
    live = ApiKey.objects.filter(role=ApiKey.BROWSER, revoked_at=None).exclude(expires_at__lte=timezone.now())
    return [key for key in live.order_by("-id") if key.scope.covers(model_key)]
