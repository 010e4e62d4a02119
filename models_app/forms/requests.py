"""What the pages and the admin ask of a request: who sent it, what they may do, and what they posted."""

import hashlib

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, QueryDict
from django.middleware.csrf import CSRF_TOKEN_LENGTH
from django.utils.crypto import salted_hmac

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


def role_of(request: HttpRequest) -> str:
    assert isinstance(request.user, User)
    return request.user.role


def posted(request: HttpRequest) -> QueryDict | None:
    return request.POST if request.method == "POST" else None


def post_digest(request: HttpRequest, purpose: str) -> str | None:
    """An HMAC that identifies this exact form submission. None without a rendered form's CSRF token."""
    if len(request.POST.get("csrfmiddlewaretoken", "")) != CSRF_TOKEN_LENGTH:
        return None
    files = hashlib.sha256()
    for _, uploads in request.FILES.lists():
        for upload in uploads:
            files.update(ascii([upload.name, upload.size]).encode())
            for piece in upload.chunks():
                files.update(piece)
            upload.seek(0)
    post = [request.user.pk, request.get_full_path(), sorted(request.POST.lists()), files.hexdigest()]
    return salted_hmac(purpose, ascii(post), algorithm="sha256").hexdigest()
