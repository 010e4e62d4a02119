"""Logins and their roles. There is always an active admin."""

from collections.abc import Iterator
from contextlib import contextmanager

from axes.utils import reset as forget_failed_logins
from django.contrib.auth import SESSION_KEY
from django.contrib.auth.password_validation import validate_password
from django.contrib.sessions.models import Session
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.db.models import Q
from pydantic.alias_generators import to_camel

from models_app.errors import Conflict, Invalid, NotFound
from models_app.models import AuditEntry, Role, User

_ADMINS = Q(role=Role.ADMIN, is_active=True)


def create_user(*, username: str, role: str, password: str, actor: str) -> User:
    user = User(username=User.normalize_username(username), role=role)
    _check(user)
    _hash(user, password)
    taken = Conflict("username_in_use", f"the name {user} is taken. Choose another.", field="username")
    with transaction.atomic():
        if User.objects.filter(username__iexact=user.username).exists():
            raise taken
        try:
            user.save()
        except IntegrityError:
            raise taken from None
        forget_failed_logins(username=user.username)  # failures under this name predate the user
        _audit(user, actor, "create-user", f"Added {user} as {role}.")
    return user


def change_user(*, user: User, actor: str, role: str | None = None, is_active: bool | None = None) -> User:
    """Sets the user's role or active flag. An argument that is None is left unchanged."""
    with _keeping_an_admin(user) as user:
        said = []
        if role not in (None, user.role):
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
    with _keeping_an_admin(user) as user:
        _audit(user, actor, "delete-user", f"Deleted {user}.")
        user.delete()


def set_password(*, user: User, password: str, actor: str) -> None:
    """Sets the password, which also ends the user's sessions and clears any lock-out."""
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
    """Yields the user, locked and reloaded, and rolls back a change that leaves no active admin.

    All admins are locked too, so that two cannot demote each other at once.
    """
    with transaction.atomic():
        locked = User.objects.select_for_update().filter(_ADMINS | Q(pk=user.pk)).order_by("pk")
        fresh = next((each for each in locked if each.pk == user.pk), None)
        if fresh is None:
            raise NotFound("unknown_user", f"{user} has been deleted.")
        yield fresh
        if not User.objects.filter(_ADMINS).exists():
            raise Conflict(
                "last_admin", f"{user} is the only active admin. Make someone else an admin first."
            )


def _check(user: User) -> None:
    try:
        user.clean_fields(exclude=["password"])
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
