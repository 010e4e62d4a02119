"""API keys and users."""

from typing import Any

from axes.models import AccessAttempt
from django.conf import settings
from django.contrib import admin, messages
from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern
from django.utils import timezone

from models_app.accounts.users import unlock_user
from models_app.admin.base import KaireonAdmin, opens
from models_app.admin.display import badge, code, column, url
from models_app.admin.sites import site
from models_app.core.wording import counted
from models_app.forms.access import (
    DeleteUserForm,
    NewKeyForm,
    NewUserForm,
    RevokeKeyForm,
    SetPasswordForm,
    UnlockUserForm,
    UserForm,
)
from models_app.forms.actions import ActionForm
from models_app.forms.requests import actor
from models_app.models import ApiKey, AuditEntry, User
from models_app.templatetags import ui
from models_app.templatetags.ui import Link


@admin.register(ApiKey, site=site)
class ApiKeyAdmin(KaireonAdmin):
    needs = {"view": "manage", "add": "manage"}
    list_display = ("name", "begins", "grants", "reach", "state", "created", "expires")
    list_filter = ("role",)
    fields = readonly_fields = (*list_display, "sites", "revoked")
    search_fields = ("name", "prefix")
    ordering = ("-id",)
    actions = [opens("revoke", RevokeKeyForm, "Revoke this key")]
    row_forms = {"revoke": RevokeKeyForm}

    begins = column("prefix", "Starts with", code)
    grants = column("role", "Role", sorts=True)
    created = column("created_at", "Created", ui.moment, sorts=True)
    expires = column("expires_at", "Expires", ui.moment, sorts=True)
    revoked = column("revoked_at", "Revoked", ui.moment)

    def get_urls(self) -> list[URLPattern]:
        return [self.route("add", self.add_page, NewKeyForm.needs, of_row=False), *super().get_urls()]

    def tools(self, request: HttpRequest, row: ApiKey) -> list[Link]:
        return [] if row.revoked_at else [Link("Revoke this key", url(row, "revoke"))]

    @admin.display(description="Models")
    def reach(self, key: ApiKey) -> str:
        return ", ".join(key.model_keys) or "all"

    @admin.display(description="Origins")
    def sites(self, key: ApiKey) -> str:
        return ", ".join(key.origins) or "-"

    @admin.display(description="State")
    def state(self, key: ApiKey) -> str:
        expired = key.expires_at is not None and key.expires_at <= timezone.now()
        return badge("revoked" if key.revoked_at else "expired" if expired else "active")

    def add_page(self, request: HttpRequest) -> HttpResponse:
        form = NewKeyForm.from_request(request)
        if not form.submit(actor(request)):
            return self.page(request, "form", form)
        # No redirect: carrying the secret to another request would store it in a cookie or a session.
        key, secret = form.result
        return self.page(request, "secret", form, title="Copy the key now", original=key, secret=secret)


@admin.register(User, site=site)
class UserAdmin(KaireonAdmin):
    needs = {"view": "manage", "add": "manage", "change": "manage"}
    list_display = ("username", "grants", "method", "state", "seen")
    list_filter = ("role", "is_active")
    fields = readonly_fields = list_display
    search_fields = ("username",)
    actions = ["unlock"]
    table_forms = {"add": NewUserForm}
    row_forms = {
        "change": UserForm,
        "password": SetPasswordForm,
        "unlock": UnlockUserForm,
        "delete": DeleteUserForm,
    }

    grants = column("role", "Role", lambda role: role or "none", sorts=True)
    method = column("issuer", "Logs in with", lambda issuer: "single sign-on" if issuer else "password")
    seen = column("last_login", "Last login", ui.ago, sorts=True)

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        lockouts = AccessAttempt.objects.filter(
            username=OuterRef("username"),
            failures_since_start__gte=settings.LOGIN_FAILURES,
            attempt_time__gte=timezone.now() - settings.AXES_COOLOFF_TIME,
        )
        return User.objects.annotate(locked=Exists(lockouts)).order_by("username")

    def address_after(self, request: HttpRequest, form: ActionForm) -> str:
        me = User.objects.filter(username=actor(request)).first()  # the change may have been to oneself
        abilities = me.abilities if me else ()
        if "manage" in abilities:
            return url(User, "changelist")
        return "admin:index" if "read" in abilities else "/"

    def form_page(self, kind: type[ActionForm], request: HttpRequest, row: Any = None) -> HttpResponse:
        if kind is SetPasswordForm and row == request.user:
            return redirect("password_change")  # that page keeps one logged in
        return super().form_page(kind, request, row)

    def tools(self, request: HttpRequest, row: User) -> list[Link]:
        return [
            *([Link("Unlock", url(row, "unlock"))] if row.locked else []),  # type: ignore[attr-defined]
            Link("Audit trail", url(AuditEntry, "changelist", user=row.username)),
            *([] if row.issuer else [Link("Set a password", url(row, "password"))]),
            Link("Delete", url(row, "delete")),
        ]

    @admin.display(description="State")
    def state(self, user: User) -> str:
        return badge("inactive" if not user.is_active else "locked_out" if user.locked else "active")  # type: ignore[attr-defined]

    @admin.action(description="Clear failed logins", permissions=["manage"])
    def unlock(self, request: HttpRequest, users: QuerySet[User]) -> None:
        cleared = sum(unlock_user(user=user, actor=actor(request)) for user in users)
        messages.info(request, f"Cleared the failed logins of {counted(cleared, 'user')}.")
