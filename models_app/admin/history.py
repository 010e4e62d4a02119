"""Snapshots, retractions and the audit trail."""

from typing import Any

from django.contrib import admin
from django.db.models import Prefetch, QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html

from models_app.accounts.users import entries_of
from models_app.admin.base import KaireonAdmin, ModelFilter, opens
from models_app.admin.display import badge, changes_table, column, link, row_column, url
from models_app.admin.sites import audit_trail, site
from models_app.catalog.roles import may_undo
from models_app.forms.repairs import RestoreForm, UndoRetractionForm
from models_app.forms.requests import actor, can, role_of
from models_app.models import AuditEntry, BalanceRepair, Retraction, Snapshot, User
from models_app.repairs.previews import ArmCounts, ArmPreview, preview_retraction
from models_app.repairs.retractions import describe
from models_app.templatetags import ui
from models_app.templatetags.ui import Link


class ReasonFilter(admin.SimpleListFilter):
    title = parameter_name = "reason"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(Snapshot.SCHEDULED, "Scheduled"), ("other", "Manual, or before a change")]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Snapshot]) -> QuerySet[Snapshot]:
        if self.value() == "other":
            return queryset.exclude(reason=Snapshot.SCHEDULED)
        return queryset.filter(reason=self.value()) if self.value() else queryset


def _restore_url(snapshot: Snapshot) -> str:
    return url(snapshot.model, "restore", snapshot_id=snapshot.pk)


@admin.register(Snapshot, site=site)
class SnapshotAdmin(KaireonAdmin):
    list_display = ("taken", "owner", "why", "pulls", "exploration")
    list_filter = (ReasonFilter, ("model", ModelFilter))
    search_fields = ("model__key",)
    fields = readonly_fields = (*list_display, "counts")
    ordering = ("-id",)
    actions = [opens("restore", RestoreForm, "Restore this snapshot", _restore_url)]

    taken = column("taken_at", "Taken", ui.moment)
    owner = column("model", "Model", link)
    why = column("reason", "Reason")
    pulls = column("total_pulls", "Total pulls", ui.count)
    exploration = column("epsilon", "Epsilon", ui.number)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Snapshot]:
        return Snapshot.objects.defer("stored").prefetch_related("model")

    def tools(self, request: HttpRequest, row: Snapshot) -> list[Link]:
        return [Link("Restore this snapshot", _restore_url(row))] if can(request, "manage") else []

    @admin.display(description="Arms")
    def counts(self, snapshot: Snapshot) -> str:
        arms = {offer_id: ArmCounts.stored(saved) for offer_id, saved in snapshot.arms.items()}
        return changes_table(
            [ArmPreview(offer_id, counts, counts) for offer_id, counts in arms.items()], snapshot.model
        )


@admin.register(Retraction, site=site)
class RetractionAdmin(KaireonAdmin):
    list_display = ("created", "owner", "covers", "size", "taken", "progress", "created_by")
    list_filter = ("state", ("model", ModelFilter))
    search_fields = ("model__key",)
    fields = readonly_fields = (
        *list_display,
        "undone",
        "customers",
        "addresses",
        "recommendations",
        "effect",
    )
    ordering = ("-id",)
    actions = [opens("undo", UndoRetractionForm, "Undo this retraction")]
    row_forms = {"undo": UndoRetractionForm}

    created = column("created_at", "Made", ui.moment)
    undone = column("undone_at", "Undone", ui.moment)
    owner = column("model", "Model", link)
    size = column("decisions", "Decisions", ui.count, sorts=True)
    taken = column("pulls", "Pulls taken out", ui.count)
    progress = column("state", "State", badge)
    covers = row_column("Covers", lambda row: ui.sentence(describe(row)))
    effect = row_column(
        "Effect when it was made", lambda row: changes_table(preview_retraction(row).arms, row.model)
    )
    customers = column("customer_ids", "Customers", ", ".join)
    addresses = column("browser_addresses", "Browser addresses", ", ".join)
    recommendations = column("recommendation_ids", "Recommendation ids", ", ".join)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Retraction]:
        return Retraction.objects.defer("arms").prefetch_related("model")

    def tools(self, request: HttpRequest, row: Retraction) -> list[Link]:
        undoable = can(request, "manage") and row.state != Retraction.State.UNDONE and not row.is_all_pruned
        return [Link("Undo this retraction", url(row, "undo"))] if undoable else []


def _undo_link(request: HttpRequest, entry: AuditEntry) -> str:
    repair = getattr(entry, "repair", None)
    if repair is None or entry.model is None:
        return ui.UNKNOWN
    if repair.state == BalanceRepair.State.UNDONE:
        return badge(repair.state)
    if not may_undo(repair, actor(request), role_of(request)):
        return ui.UNKNOWN
    return format_html('<a href="{}">Undo</a>', reverse("undo_repair", args=[entry.model.key, repair.pk]))


class UserFilter(admin.SimpleListFilter):
    title = parameter_name = "user"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        names = User.objects.order_by("username").values_list("username", "username")
        return list(names) if can(request, "manage") else []

    def queryset(self, request: HttpRequest, queryset: QuerySet[AuditEntry]) -> QuerySet[AuditEntry]:
        if not self.value():
            return queryset
        user = User.objects.filter(username=self.value()).first()
        return queryset.filter(entries_of(user)) if user else queryset.none()


@admin.register(AuditEntry, site=site)
class AuditEntryAdmin(KaireonAdmin):
    list_display = ("when", "actor", "action", "subject", "what", "before")
    list_display_links = None
    list_filter = ("action", ("model", ModelFilter), UserFilter)
    fields = readonly_fields = list_display
    search_fields = ("actor", "model_key", "summary")
    actions = None

    when = column("at", "When", ui.moment, sorts=True)
    subject = row_column("Model", lambda row: link(row.model, row.model_key) if row.model else row.model_key)
    what = column("summary", "Summary", ui.sentence)
    before = column("snapshot_id", "Counts before", lambda pk: link(Snapshot(pk=pk)))

    def get_list_display(self, request: HttpRequest) -> Any:
        return (*self.list_display, admin.display(description="Undo")(lambda row: _undo_link(request, row)))

    def get_queryset(self, request: HttpRequest) -> QuerySet[AuditEntry]:
        repairs = BalanceRepair.objects.only("entry", "state")
        return audit_trail(request).prefetch_related("model", Prefetch("repair", repairs))
