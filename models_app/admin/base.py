"""What every table's admin shares: roles, and the pages of its forms."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from django.contrib import admin, messages
from django.contrib.admin.helpers import AdminForm
from django.core.exceptions import BadRequest, PermissionDenied
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.utils.text import capfirst

from models_app.admin.display import changes_table, url
from models_app.forms.actions import ActionForm
from models_app.forms.model_choice import MOST_LISTED
from models_app.forms.requests import can, require
from models_app.models import AlgorithmModel
from models_app.templatetags.ui import Link


class ModelFilter(admin.RelatedFieldListFilter):
    """A filter by model. With many models it lists only the selected one, and the search box finds others."""

    def field_choices(self, field: Any, request: HttpRequest, model_admin: Any) -> list[tuple[Any, Any]]:
        models = AlgorithmModel.objects.order_by("key")
        if models[MOST_LISTED:].exists():
            models = models.filter(
                pk__in=[id_ for id_ in self.lookup_val or () if re.fullmatch("[0-9]{1,18}", id_)]
            )
        return [(model.pk, str(model)) for model in models]

    def has_output(self) -> bool:
        # Django applies only the filters that it shows.
        return bool(self.used_parameters) or super().has_output()


def opens(
    name: str, kind: type[ActionForm], title: str = "", address: Callable[[Any], str] | None = None
) -> Any:
    """An admin action that redirects to the one selected row's page `name`, or to `address(row)`.

    It is offered to the roles that may use `kind`, the form on that page.
    """

    def action(_: Any, request: HttpRequest, rows: QuerySet[Any]) -> HttpResponse | None:
        if len(chosen := list(rows[:2])) == 1:
            return redirect(address(chosen[0]) if address else url(chosen[0], name))
        messages.warning(request, f"Select one {rows.model._meta.verbose_name} for this action.")
        return None

    action.__name__ = name
    return admin.action(description=title or kind.title, permissions=[kind.needs])(action)


def _permission(name: str) -> Any:
    def allows(self: "KaireonAdmin", request: HttpRequest, obj: Any = None) -> bool:
        return can(request, self.needs.get(name, name))

    return allows


class KaireonAdmin(admin.ModelAdmin):
    """A read-only table, plus a page for each of its forms.

    Django's own add, change and delete views save whole rows, which would overwrite counts under traffic,
    and do it in one transaction, which scores wait for on SQLite. None of them is reachable for writing.
    """

    #: Maps Django's permission names to abilities. An unmapped name is looked up as an ability itself.
    needs: Mapping[str, str] = {"view": "read"}
    #: The forms about one row, and those about the whole table, by the names of their pages.
    row_forms: Mapping[str, type[ActionForm]] = {}
    table_forms: Mapping[str, type[ActionForm]] = {}
    change_form_template = "admin/kaireon/detail.html"
    change_list_template = "admin/kaireon/list.html"
    empty_value_display = "–"
    show_facets = admin.ShowFacets.NEVER
    show_full_result_count = False
    list_per_page = 50

    has_module_permission = has_view_permission = _permission("view")
    has_add_permission = _permission("add")
    has_change_permission = _permission("change")
    has_delete_permission = _permission("delete")
    has_edit_permission = _permission("edit")
    has_manage_permission = _permission("manage")

    def tools(self, request: HttpRequest, row: Any) -> list[Link]:
        """The links above a row's page."""
        return []

    def address_after(self, request: HttpRequest, form: ActionForm) -> str:
        """Where a form leads once its change is made."""
        return url(form.result) if isinstance(form.result, Model) else url(self.model, "changelist")

    def get_urls(self) -> list[URLPattern]:
        pages = [
            self.route(name, partial(self.form_page, kind), kind.needs, of_row=name in self.row_forms)
            for name, kind in {**self.table_forms, **self.row_forms}.items()
        ]
        return [*pages, *super().get_urls()]

    def route(
        self, name: str, view: Callable[..., HttpResponse], ability: str, *, of_row: bool
    ) -> URLPattern:
        """A URL pattern for `view` that requires `ability`. With `of_row`, the view is passed the row."""

        def checked(request: HttpRequest, **key: Any) -> HttpResponse:
            require(request, ability)
            rows = [get_object_or_404(self.get_queryset(request), **key)] if key else []
            return view(request, *rows)

        pattern = f"{'<int:pk>/' if of_row else ''}{name.replace('_', '-')}/"
        name = f"{self.opts.app_label}_{self.opts.model_name}_{name}"
        return path(pattern, self.admin_site.admin_view(checked), name=name)

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        # Django would filter on any column, password hashes included.
        filters = [each[0] if isinstance(each, tuple) else each for each in self.list_filter]
        offered = [getattr(each, "parameter_name", each) for each in filters]
        return lookup.split("__")[0] in offered and super().lookup_allowed(lookup, value, request)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if "%00" in request.GET.urlencode():
            raise BadRequest("Text cannot contain the NUL character.")
        return super().changelist_view(request, {"title": capfirst(self.opts.verbose_name_plural)})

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

    def form_page(self, kind: type[ActionForm], request: HttpRequest, row: Any = None) -> HttpResponse:
        form = kind.from_request(request, row)
        if form.carry_out(request):
            return redirect(self.address_after(request, form))
        preview, model = form.preview(), form.model
        table = changes_table(preview.arms, model) if preview and model else ""
        return self.page(request, "form", form, model=model, preview=preview, table=table)

    def page(self, request: HttpRequest, template: str, form: ActionForm, **context: Any) -> TemplateResponse:
        row = form.subject
        is_rows_own = row is not None and url(row) == request.path
        fieldsets: Any = [
            (title, {"fields": [field.name for field in fields]}) for title, fields in form.sections().items()
        ]
        context = {
            **self.admin_site.each_context(request),
            "opts": self.opts,
            "title": form.title,
            "original": row,
            "form": form,
            "adminform": AdminForm(form, fieldsets, {}),  # type: ignore[arg-type]
            "tools": self.tools(request, row) if is_rows_own else [],
            "back": url(row) if row and not is_rows_own else url(self.model, "changelist"),
            **context,
        }
        request.current_app = self.admin_site.name
        return TemplateResponse(request, f"admin/kaireon/{template}.html", context)
