"""Issuing, checking and revoking API keys, and the first login."""

import hashlib
import secrets
from datetime import datetime

from django.db import transaction
from django.utils import timezone

from models_app.catalog.audit import audit
from models_app.errors import Invalid
from models_app.models import ApiKey, Role, User


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


@transaction.atomic
def create_key(
    *, name: str, role: str, actor: str, expires_at: datetime | None = None, seed: str | None = None
) -> tuple[ApiKey, str]:
    """The stored key, and its secret, which cannot be read again.

    A `seed` is unguessable hex to make the secret from. The same seed finds the same key again.
    """
    secret = f"krn_{(seed or secrets.token_hex(24))[:48]}"
    if seed and (issued := ApiKey.objects.filter(digest=digest(secret)).first()):
        return issued, secret
    if not name.strip() or len(name) > 255 or not name.isprintable():
        raise Invalid("give the key a name of 1 to 255 printable characters.", field="name")
    if role not in Role.values:
        raise Invalid(f"choose one of {', '.join(Role.values)}.", field="role")
    if expires_at is not None and expires_at <= timezone.now():
        raise Invalid("the expiry is in the past. Choose a later one, or none.", field="expiresAt")
    key = ApiKey.objects.create(
        name=name, role=role, digest=digest(secret), prefix=secret[:10], expires_at=expires_at
    )
    audit(None, actor, "create-key", f"Issued the {role} key {key}.")
    return key, secret


@transaction.atomic
def revoke_key(*, key: ApiKey, actor: str) -> None:
    if ApiKey.objects.filter(pk=key.pk, revoked_at=None).update(revoked_at=timezone.now()):
        audit(None, actor, "revoke-key", f"Revoked the key {key}.")


def create_first_admin(password: str | None) -> str | None:
    """Creates `admin` if there is no user yet, and then returns its password."""
    if User.objects.exists():
        return None
    password = password or secrets.token_urlsafe(12)
    User.objects.create_superuser("admin", password=password)
    return password
