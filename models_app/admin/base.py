"""What every table's admin shares: roles, form pages and confirmation pages."""

from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from typing import Any

from django.contrib import admin, messages
from django.contrib.admin.helpers import AdminForm
from django.core.exceptions import BadRequest, PermissionDenied
from django.db.models import Model, QuerySet
from django.forms import Form
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path

from models_app.admin.display import url
from models_app.errors import KaireonError
from models_app.forms.requests import can, require

View = Callable[..., HttpResponse]
Link = tuple[str, str]


def confirmed(request: HttpRequest) -> bool:
    return "_confirm" in request.POST


def chosen_one(request: HttpRequest, rows: QuerySet[Any]) -> Any:
    """The row for an action whose confirmation page is about one row, or None."""
    first, *others = list(rows[:2]) or [None]
    if first is None or others:
        messages.warning(request, f"Select one {rows.model._meta.verbose_name} for this action.")
        return None
    return first


class KaireonAdmin(admin.ModelAdmin):
    """A read-only table, plus the pages that `routes` adds.

    Django's own add, change and delete views save whole rows, which would overwrite counts under traffic,
    and do it in one transaction, which scores wait for on SQLite. None of them is reachable for writing.
    """

    #: The ability that each of Django's permissions needs.
    needs: Mapping[str, str] = {"view": "read"}
    change_form_template = "admin/kaireon/detail.html"
    change_list_template = "admin/kaireon/list.html"
    empty_value_display = "–"
    show_facets = admin.ShowFacets.NEVER
    show_full_result_count = False
    list_per_page = 50

    def routes(self) -> Iterable[URLPattern]:
        return ()

    def tools(self, request: HttpRequest, row: Any) -> list[Link]:
        """The links above a row's page."""
        return []

    def get_urls(self) -> list[URLPattern]:
        return [*self.routes(), *super().get_urls()]

    def route(self, pattern: str, name: str, view: View, ability: str) -> URLPattern:
        """A page for logins with this ability. If the pattern has a `pk`, the view gets that row."""

        @wraps(view)
        def checked(request: HttpRequest, **key: Any) -> HttpResponse:
            require(request, ability)
            rows = [get_object_or_404(self.get_queryset(request), **key)] if key else []
            return view(request, *rows)

        name = f"{self.opts.app_label}_{self.opts.model_name}_{name}"
        return path(pattern, self.admin_site.admin_view(checked), name=name)

    def allows(self, request: HttpRequest, permission: str) -> bool:
        return can(request, self.needs.get(permission, "nobody"))

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.allows(request, "view")

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.allows(request, "view")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self.allows(request, "add")

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.allows(request, "change")

    def has_manage_permission(self, request: HttpRequest) -> bool:
        return can(request, "manage")

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        # Django would filter on any column, password hashes included.
        offered = [getattr(each, "parameter_name", each) for each in self.list_filter]
        return lookup.split("__")[0] in offered and super().lookup_allowed(lookup, value, request)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if "%00" in request.GET.urlencode():
            raise BadRequest("Text cannot contain the NUL character.")
        title = str(self.opts.verbose_name_plural)
        return super().changelist_view(
            request, {"title": title[0].upper() + title[1:], **(extra_context or {})}
        )

    def changeform_view(self, request: HttpRequest, object_id: Any = None, *args: Any) -> HttpResponse:
        if object_id is None or request.method == "POST":
            raise PermissionDenied
        return super().changeform_view(request, object_id, *args)

    def render_change_form(
        self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any
    ) -> HttpResponse:
        context.update(title=self.opts.verbose_name.capitalize(), subtitle=None)  # type: ignore[union-attr]
        context["tools"] = self.tools(request, context["original"])
        return super().render_change_form(request, context, *args, **kwargs)

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        raise PermissionDenied

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        return redirect("admin:models_app_auditentry_changelist")

    def page(
        self,
        request: HttpRequest,
        template: str,
        title: str,
        row: Model | None = None,
        form: Form | None = None,
        **context: Any,
    ) -> TemplateResponse:
        if form is not None:
            sections = getattr(form, "SECTIONS", {None: form.fields})
            fieldsets: Any = [
                (section, {"fields": [name for name in names if name in form.fields]})
                for section, names in sections.items()
            ]
            context |= {"form": form, "adminform": AdminForm(form, fieldsets, {})}  # type: ignore[arg-type]
        back = url(row) if row else url(self.model, "changelist")
        context = {"opts": self.opts, "title": title, "original": row, "back": back, **context}
        request.current_app = self.admin_site.name
        return TemplateResponse(
            request, f"admin/kaireon/{template}.html", {**self.admin_site.each_context(request), **context}
        )

    def attempt(self, request: HttpRequest, call: Callable[[], Any], done: str) -> bool:
        """Calls a service, and tells the person how it went."""
        try:
            call()
        except KaireonError as error:
            messages.error(request, error.message)
            return False
        messages.success(request, done)
        return True
