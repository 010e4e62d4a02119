"""What the pages and the admin ask of a request: who sent it, what they may do, and what they posted."""

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, QueryDict

from models_app.models import ABILITIES, User


def abilities(request: HttpRequest) -> frozenset[str]:
    return request.user.abilities if isinstance(request.user, User) else frozenset()


def can(request: HttpRequest, ability: str) -> bool:
    return ability in abilities(request)


def require(request: HttpRequest, ability: str) -> None:
    if not can(request, ability):
        role = next(role for role, granted in ABILITIES.items() if ability in granted)
        raise PermissionDenied(f"This needs the {role} role. An admin can change your role.")


def actor(request: HttpRequest) -> str:
    return request.user.get_username()


def posted(request: HttpRequest) -> QueryDict | None:
    return request.POST if request.method == "POST" else None
