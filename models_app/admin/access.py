"""API keys and users."""

from collections.abc import Iterator

from axes.models import AccessAttempt
from django.conf import settings
from django.contrib import admin, messages
from django.contrib.auth import update_session_auth_hash
from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern
from django.utils import timezone

from models_app.accounts.keys import revoke_key
from models_app.accounts.users import delete_user, unlock_user
from models_app.admin.base import KaireonAdmin, Link, chosen_one, confirmed
from models_app.admin.display import badge, code, column, url
from models_app.admin.sites import site
from models_app.forms.access import NewKeyForm, NewUserForm, SetPasswordForm, UserForm
from models_app.forms.requests import actor, can, posted
from models_app.models import ApiKey, AuditEntry, User
from models_app.templatetags import ui


@admin.register(ApiKey, site=site)
class ApiKeyAdmin(KaireonAdmin):
    needs = {"view": "manage", "add": "manage"}
    list_display = ("name", "begins", "grants", "state", "created", "expires")
    list_filter = ("role",)
    fields = readonly_fields = (*list_display, "revoked")
    search_fields = ("name", "prefix")
    ordering = ("-id",)
    actions = ["revoke"]

    begins = column("prefix", "Starts with", code)
    grants = column("role", "Role", sorts=True)
    created = column("created_at", "Created (UTC)", ui.moment, sorts=True)
    expires = column("expires_at", "Expires (UTC)", ui.moment, sorts=True)
    revoked = column("revoked_at", "Revoked (UTC)", ui.moment)

    def routes(self) -> Iterator[URLPattern]:
        yield self.route("add/", "add", self.add_page, "manage")
        yield self.route("<int:pk>/revoke/", "revoke", self.revoke_page, "manage")

    def tools(self, request: HttpRequest, row: ApiKey) -> list[Link]:
        return [] if row.revoked_at else [("Revoke this key", url(row, "revoke"))]

    @admin.display(description="State")
    def state(self, key: ApiKey) -> str:
        expired = key.expires_at is not None and key.expires_at <= timezone.now()
        return badge("revoked" if key.revoked_at else "expired" if expired else "active")

    @admin.action(description="Revoke this key", permissions=["manage"])
    def revoke(self, request: HttpRequest, keys: QuerySet[ApiKey]) -> HttpResponse | None:
        key = chosen_one(request, keys)
        return redirect(url(key, "revoke")) if key else None

    def add_page(self, request: HttpRequest) -> HttpResponse:
        form = NewKeyForm(posted(request))
        if form.submit(actor(request)):
            # No redirect: carrying the secret to another request would store it in a cookie or a session.
            key, secret = form.result
            return self.page(request, "secret", "Copy the key now", key, secret=secret)
        return self.page(request, "form", "Add an API key", None, form, button="Create")

    def revoke_page(self, request: HttpRequest, key: ApiKey) -> HttpResponse:
        if confirmed(request):
            self.attempt(request, lambda: revoke_key(key=key, actor=actor(request)), f"Revoked {key}.")
            return redirect(url(ApiKey, "changelist"))
        effects = [
            f"Within 5 seconds, every call with this {key.role} key gets a 401.",
            "This cannot be undone.",
        ]
        return self.page(request, "confirm", "Revoke the key", key, effects=effects)


@admin.register(User, site=site)
class UserAdmin(KaireonAdmin):
    needs = {"view": "manage", "add": "manage", "change": "manage"}
    list_display = ("username", "grants", "state", "seen")
    list_filter = ("role", "is_active")
    fields = readonly_fields = list_display
    search_fields = ("username",)
    actions = ["unlock"]

    grants = column("role", "Role", sorts=True)
    seen = column("last_login", "Last login", ui.ago, sorts=True)

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        lockouts = AccessAttempt.objects.filter(
            username=OuterRef("username"),
            failures_since_start__gte=settings.LOGIN_FAILURES,
            attempt_time__gte=timezone.now() - settings.AXES_COOLOFF_TIME,
        )
        return User.objects.annotate(locked=Exists(lockouts)).order_by("username")

    def routes(self) -> Iterator[URLPattern]:
        yield self.route("add/", "add", self.add_page, "manage")
        for name in ("change", "password", "delete"):
            yield self.route(f"<int:pk>/{name}/", name, getattr(self, f"{name}_page"), "manage")

    def tools(self, request: HttpRequest, row: User) -> list[Link]:
        return [
            ("Audit trail", url(AuditEntry, "changelist", q=row.username)),
            ("Set a password", url(row, "password")),
            ("Delete", url(row, "delete")),
        ]

    @admin.display(description="State")
    def state(self, user: User) -> str:
        return badge("inactive" if not user.is_active else "locked_out" if user.locked else "active")  # type: ignore[attr-defined]

    @admin.action(description="Clear failed logins", permissions=["manage"])
    def unlock(self, request: HttpRequest, users: QuerySet[User]) -> None:
        for user in users:
            unlock_user(user=user, actor=actor(request))
        messages.success(request, "Cleared the failed logins of each selected user.")

    def add_page(self, request: HttpRequest) -> HttpResponse:
        form = NewUserForm(posted(request))
        if form.submit(actor(request)):
            return _listed(request, f"Added {form.result}.")
        return self.page(request, "form", "Add a user", None, form, button="Create")

    def change_page(self, request: HttpRequest, user: User) -> HttpResponse:
        form = UserForm(user, posted(request))
        if form.submit(actor(request)):
            return _listed(request, f"Saved {user}.")
        context = {"button": "Save", "tools": self.tools(request, user), "back": url(User, "changelist")}
        return self.page(request, "form", str(user), user, form, **context)

    def password_page(self, request: HttpRequest, user: User) -> HttpResponse:
        form = SetPasswordForm(user, posted(request))
        if form.submit(actor(request)):
            if user == request.user:
                update_session_auth_hash(request, user)
            return _listed(request, f"Changed the password of {user}.")
        return self.page(request, "form", "Set a password", user, form, button="Set the password")

    def delete_page(self, request: HttpRequest, user: User) -> HttpResponse:
        if confirmed(request):
            self.attempt(request, lambda: delete_user(user=user, actor=actor(request)), f"Deleted {user}.")
            return redirect(url(User, "changelist"))
        effects = [
            f"{user} is logged out and cannot log in again. Keys that they issued go on working.",
            "Their entries in the audit trail stay.",
        ]
        return self.page(request, "confirm", "Delete the user", user, effects=effects)


def _listed(request: HttpRequest, message: str) -> HttpResponse:
    messages.success(request, message)
    request.user.refresh_from_db()  # type: ignore[union-attr]
    return redirect(url(User, "changelist") if can(request, "manage") else "admin:index")
