"""What the pages and the admin ask of a request: who sent it, what they may do, and what they posted."""

import hashlib
from urllib.parse import urlsplit

from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, QueryDict
from django.middleware.csrf import CSRF_TOKEN_LENGTH
from django.utils.crypto import salted_hmac
from django.utils.http import url_has_allowed_host_and_scheme
from django_htmx.http import HttpResponseClientRefresh

from models_app.models import ABILITIES, User


def abilities(request: HttpRequest) -> frozenset[str]:
    return request.user.abilities if isinstance(request.user, User) else frozenset()


def can(request: HttpRequest, ability: str) -> bool:
    return ability in abilities(request)


def require(request: HttpRequest, ability: str) -> None:
    if not can(request, ability):
        role = next(role for role, granted in ABILITIES.items() if ability in granted)
        by_groups = isinstance(request.user, User) and request.user.issuer
        remedy = (
            "Your groups at the provider set your role." if by_groups else "An admin can change your role."
        )
        raise PermissionDenied(f"This needs the {role} role. {remedy}")


def actor(request: HttpRequest) -> str:
    return request.user.get_username()


def role_of(request: HttpRequest) -> str:
    assert isinstance(request.user, User)
    return request.user.role


def to_login(request: HttpRequest) -> HttpResponse:
    """Sends a visitor to log in, and then back. A post cannot be replayed, so it leads back to its form."""
    if "HX-Request" in request.headers:
        return HttpResponseClientRefresh()
    if request.method != "POST":
        return redirect_to_login(request.get_full_path())
    messages.warning(request, "Your login had ended, so nothing was changed. Log in, and try again.")
    came_from = request.headers.get("Referer", "")
    is_ours = url_has_allowed_host_and_scheme(came_from, request.get_host())
    return redirect_to_login(urlsplit(came_from)._replace(scheme="", netloc="").geturl() if is_ours else "/")


def posted(request: HttpRequest) -> QueryDict | None:
    return request.POST if request.method == "POST" else None


def post_digest(request: HttpRequest, purpose: str, *, by_user: bool = True) -> str | None:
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
    sender = request.user.pk if by_user else None
    post = [sender, request.get_full_path(), sorted(request.POST.lists()), files.hexdigest()]
    return salted_hmac(purpose, ascii(post), algorithm="sha256").hexdigest()
