"""The admin site: who gets in, and how its tables are grouped."""

from functools import wraps
from typing import Any

from django.contrib import admin
from django.contrib.auth.views import redirect_to_login
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from models_app.forms.requests import can, require, to_login
from models_app.models import AuditEntry

GROUPS = {
    "Bandits": ("AlgorithmModel", "Arm"),
    "Ledger": ("Decision", "Outcome"),
    "History": ("Snapshot", "Retraction", "AuditEntry"),
    "Access": ("ApiKey", "User"),
}


def audit_trail(request: HttpRequest) -> QuerySet[AuditEntry]:
    """Newest first. Only those who manage keys and users see the entries about them."""
    entries = AuditEntry.objects.order_by("-at", "-id")
    return entries if can(request, "manage") else entries.exclude(model_key="")


class KaireonSite(admin.AdminSite):
    site_title = site_header = "Kaireon"
    index_title = "Administration"
    enable_nav_sidebar = False  # the tables are wide, so the navigation is a row above them

    def has_permission(self, request: HttpRequest) -> bool:
        return can(request, "read")

    def admin_view(self, view: Any, cacheable: bool = False) -> Any:
        checked = super().admin_view(view, cacheable)

        @wraps(checked)
        def after_login(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
            return checked(request, *args, **kwargs) if request.user.is_authenticated else to_login(request)

        return after_login

    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        """There is one login page, with one lock-out, for the whole product."""
        if not request.user.is_authenticated:
            return redirect_to_login(request.GET.get("next", reverse("admin:index")))
        require(request, "read")
        return redirect("admin:index")

    def index(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return super().index(request, {"latest_changes": audit_trail(request)[:8]})

    def app_index(self, request: HttpRequest, app_label: str, extra_context: Any = None) -> Any:
        return redirect("admin:index")

    def password_change(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return redirect("password_change")

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        tables = {
            table["object_name"]: table for app in super().get_app_list(request) for table in app["models"]
        }
        return [
            {"name": group, "app_label": group.lower(), "app_url": allowed[0]["admin_url"], "models": allowed}
            for group, names in GROUPS.items()
            if (allowed := [tables[name] for name in names if name in tables])
        ]


site = KaireonSite()
