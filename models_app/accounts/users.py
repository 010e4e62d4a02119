"""Logins and their roles, local or from single sign-on. There is always an active local admin."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from axes.utils import reset as forget_failed_logins
from django.contrib.auth import SESSION_KEY
from django.contrib.auth.password_validation import validate_password
from django.contrib.sessions.models import Session
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.db.models import Q
from pydantic.alias_generators import to_camel

from models_app.accounts.provider import Claims, Provider
from models_app.errors import Conflict, Forbidden, Invalid, NotFound
from models_app.models import AuditEntry, Role, User
from models_app.models.access import NO_ROLE

logger = logging.getLogger(__name__)

#: A provider's admins do not count, since the provider can be down or take their role away.
_ADMINS = Q(role=Role.ADMIN, is_active=True, issuer="")
_PROVIDER = "single sign-on"  # the actor of what a provider changes; no username has a space


def create_user(*, username: str, role: str, password: str, actor: str) -> User:
    user = User(username=User.normalize_username(username), role=role)
    _require_manager(actor, user)
    _check(user)
    _hash(user, password)
    return _add(user, actor)


def admit(provider: Provider, claims: Claims) -> User:
    """The user that a provider vouches for, with the role that their groups give now. Or raises Forbidden.

    Only the issuer and the subject find a user, so no name or e-mail address can take over another's.
    """
    role = provider.role_for(claims) or NO_ROLE
    with transaction.atomic():
        known = User.objects.select_for_update().filter(issuer=provider.issuer, subject=claims["sub"])
        user = known.first()
        if user is None and role:
            user = _add_from_provider(provider, claims, role) or known.get()  # two first sign-ins can meet
        if user and user.role != role:
            said = f"Changed the role of {user} from {user.role or 'none'} to {role or 'none'}."
            _audit(user, _PROVIDER, "change-user", said)
            user.role = role
            user.save()
            if not role:
                _end_sessions(user)
        if user and user.abilities:
            _audit(user, user.username, "sign-in", f"{user} signed in as {role}, through {provider.issuer}.")
            return user
    # The refusal comes after the commit, so that a lost role stays lost.
    if user and not user.is_active:
        why = "your login to Kaireon is deactivated. An admin can reactivate it."
    elif provider.groups_in(claims) is None:
        logger.warning("The provider sent no claim named %s for a user.", provider.groups_claim)
        why = f"it sent no groups for you in “{provider.groups_claim}”. Ask an admin for access to Kaireon."
    else:
        logger.warning("No role is mapped to a user's groups: %.1000a", provider.groups_in(claims))
        why = "none of your groups has a role in Kaireon. Ask an admin to add you to one that has."
    raise Forbidden("no_access", f"The provider signed you in as {user or _names(claims)[0]}, but {why}")


def _verified_address(claims: Claims) -> object:
    return claims.get("email") if claims.get("email_verified") in (True, "true") else None


def _names(claims: Claims) -> list[str]:
    """What a provider's user could be called, best first."""
    names = (_verified_address(claims), claims.get("preferred_username"), claims["sub"])
    return [User.normalize_username(name)[:140] for name in names if name and isinstance(name, str)]


def _add_from_provider(provider: Provider, claims: Claims, role: str) -> User | None:
    """Adds the user under their first valid name, or returns None if they exist.

    A name gets a suffix if it is taken, or if it looks like an address and is not their verified one.
    """
    suffix = hashlib.sha256(ascii([provider.issuer, claims["sub"]]).encode()).hexdigest()[:8]
    for name in [*(each + end for each in _names(claims) for end in ("", f"-{suffix}")), f"user-{suffix}"]:
        if "@" in name and name != _verified_address(claims) and not name.endswith(suffix):
            continue
        user = User(username=name, role=role, issuer=provider.issuer, subject=claims["sub"])
        user.set_unusable_password()
        with suppress(Invalid, Conflict):
            _check(user)
            return _add(user, _PROVIDER)
    return None


def _add(user: User, actor: str) -> User:
    taken = Conflict("username_in_use", f"the name {user} is taken. Choose another.", field="username")
    with transaction.atomic():
        if User.objects.filter(username__iexact=user.username).exists():
            raise taken
        try:
            user.save()
        except IntegrityError:
            raise taken from None
        forget_failed_logins(username=user.username)  # failures under this name predate the user
        _audit(user, actor, "create-user", f"Added {user} as {user.role}.")
    return user


def change_user(*, user: User, actor: str, role: str | None = None, is_active: bool | None = None) -> User:
    """Sets the user's role or active flag. An argument that is None is left unchanged."""
    _require_manager(actor, user)
    with _keeping_an_admin(user) as user:
        said = []
        if role not in (None, user.role):
            if user.issuer:
                raise Conflict(
                    "role_from_groups", f"The role of {user} follows their groups at the provider."
                )
            said.append(f"Changed the role of {user} from {user.role} to {role}.")
            user.role = str(role)
        if is_active not in (None, user.is_active):
            said.append(f"{'Reactivated' if is_active else 'Deactivated'} {user}.")
            user.is_active = bool(is_active)
            _end_sessions(user)
        if said:
            _check(user)
            user.save()
            _audit(user, actor, "change-user", " ".join(said))
    return user


def delete_user(*, user: User, actor: str) -> None:
    _require_manager(actor, user)
    with _keeping_an_admin(user) as user:
        _audit(user, actor, "delete-user", f"Deleted {user}.")
        user.delete()


def set_password(*, user: User, password: str, actor: str) -> None:
    """Sets the password, which also ends the user's sessions and clears any lock-out."""
    _require_manager(actor, user)
    _hash(user, password)
    with transaction.atomic():
        User.objects.filter(pk=user.pk).update(password=user.password)
        forget_failed_logins(username=user.username)
        _audit(user, actor, "set-password", f"Changed the password of {user}.")


@transaction.atomic
def unlock_user(*, user: User, actor: str) -> bool:
    """Clears the user's failed logins, and returns whether there were any."""
    if cleared := forget_failed_logins(username=user.username):
        _audit(user, actor, "unlock-user", f"Cleared the failed logins of {user}.")
    return bool(cleared)


def entries_of(user: User) -> Q:
    """The audit entries by and about a user, and not those of an earlier user of the same name."""
    return Q(at__gte=user.date_joined) & (Q(actor=user.username) | Q(about_user=user.username))


def _require_manager(actor: str, user: User) -> None:
    """Whoever controls the provider can be an admin here, and must not take over or leave a local login."""
    if not user.issuer and User.objects.filter(username=actor).exclude(issuer="").exists():
        raise Forbidden(
            "local_user", "Only an admin who logs in with a password can add or change a login that has one."
        )


def _audit(user: User, actor: str, action: str, summary: str) -> None:
    AuditEntry.objects.create(actor=actor, about_user=user.username, action=action, summary=summary)


def _end_sessions(user: User) -> None:
    """Deletes the user's sessions. Django only ignores them, so reactivating the user would revive them."""
    theirs = [
        each.pk for each in Session.objects.all() if each.get_decoded().get(SESSION_KEY) == str(user.pk)
    ]
    Session.objects.filter(pk__in=theirs).delete()


@contextmanager
def _keeping_an_admin(user: User) -> Iterator[User]:
    """Yields the user, locked and reloaded, and rolls back a change that leaves no active local admin.

    All admins are locked too, so that two cannot demote each other at once.
    """
    with transaction.atomic():
        locked = User.objects.select_for_update().filter(_ADMINS | Q(pk=user.pk)).order_by("pk")
        fresh = next((each for each in locked if each.pk == user.pk), None)
        if fresh is None:
            raise NotFound("unknown_user", f"{user} has been deleted.")
        yield fresh
        if not fresh.issuer and not User.objects.filter(_ADMINS).exists():
            raise Conflict(
                "last_admin", f"{user} is the only active admin with a password. Add another first."
            )


def _check(user: User) -> None:
    try:
        user.clean_fields(exclude=["password", "role"] if user.issuer else ["password"])
    except ValidationError as error:
        name, messages = next(iter(error.message_dict.items()))
        raise Invalid(messages[0], field=to_camel(name)) from None


def _hash(user: User, password: str) -> None:
    # Hashing is slow by design, so it comes before the transaction, which scores wait for on SQLite.
    try:
        validate_password(password, user)
    except ValidationError as error:
        raise Invalid(" ".join(error.messages), field="password") from None
    user.set_password(password)
