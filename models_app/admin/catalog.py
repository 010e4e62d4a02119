"""Models and their arms."""

from collections.abc import Iterator
from typing import Any

from django.contrib import admin, messages
from django.db.models import Count, Max, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern
from django.utils.html import format_html

from models_app.admin.base import KaireonAdmin, Link, chosen_one
from models_app.admin.display import badge, code, column, link, prior, url
from models_app.admin.inline import ModelWithArms
from models_app.admin.repairs import Repairs
from models_app.admin.sites import site
from models_app.catalog.arm_queries import TOTAL_PULLS
from models_app.forms import NewModelForm
from models_app.forms.requests import actor, can, posted, require
from models_app.models import AlgorithmModel, Arm, AuditEntry, Decision, Snapshot
from models_app.repairs.snapshots import take_manual_snapshot
from models_app.templatetags import ui

REPAIRS = {
    "reset_offer": "Reset an offer",
    "reset_learning": "Reset learning",
    "restore": "Restore a snapshot",
    "retract": "Retract decisions",
    "delete": "Delete the model",
}


def _opens(page: str) -> Any:
    """An action that opens the selected model's page for a repair."""

    def action(_: Any, request: HttpRequest, models: QuerySet[AlgorithmModel]) -> HttpResponse | None:
        model = chosen_one(request, models)
        return redirect(url(model, page)) if model else None

    action.__name__ = page
    return admin.action(description=REPAIRS[page], permissions=["manage"])(action)


@admin.register(AlgorithmModel, site=site)
class AlgorithmModelAdmin(Repairs):
    needs = {"view": "read", "add": "edit", "change": "edit"}
    list_display = ("key", "name", "policy", "state", "arm_count", "pulls", "learned", "health")
    list_filter = ("status", "model_type")
    search_fields = ("key", "name", "description", "uid")
    ordering = ("key",)
    actions = ["take_snapshots", *map(_opens, REPAIRS)]

    policy = column("model_type", "Policy", AlgorithmModel.TYPES.get, sorts=True)
    state = column("status", "Status", badge, sorts=True)
    arm_count = column("arm_count", "Arms", ui.count, sorts=True)
    pulls = column("pulls", "Pulls", ui.count, sorts=True)
    learned = column("learned", "Last learned", ui.ago, sorts=True)

    @admin.display(description="Health")
    def health(self, model: AlgorithmModel) -> str:
        return format_html('<a href="{}">Open</a>', model.get_absolute_url())

    def get_queryset(self, request: HttpRequest) -> QuerySet[AlgorithmModel]:
        return AlgorithmModel.objects.annotate(
            arm_count=Count("arms"),
            pulls=TOTAL_PULLS,
            learned=Max("arms__last_learned_at"),
        )

    def routes(self) -> Iterator[URLPattern]:
        yield self.route("add/", "add", self.add_page, "edit")
        yield self.route("<int:pk>/change/", "change", self.change_page, "read")
        yield from self.repair_routes()

    def tools(self, request: HttpRequest, row: AlgorithmModel) -> list[Link]:
        return [
            ("Model Health", row.get_absolute_url()),
            ("Decisions", url(Decision, "changelist", model=row.pk)),
            ("Snapshots", url(Snapshot, "changelist", model__id__exact=row.pk)),
            ("Audit trail", url(AuditEntry, "changelist", model__id__exact=row.pk)),
        ]

    def add_page(self, request: HttpRequest) -> HttpResponse:
        form = NewModelForm(posted(request))
        if form.submit(actor(request)):
            messages.success(request, f"Created {form.result.key}.")
            return redirect(url(form.result))
        return self.page(request, "form", "Add a model", None, form, button="Create")

    def change_page(self, request: HttpRequest, model: AlgorithmModel) -> HttpResponse:
        editor = ModelWithArms(model, request.GET, posted(request))
        if request.method == "POST":
            require(request, "edit")
            if editor.submit(actor(request)):
                changed = any(form.has_changed() for form in editor.forms)
                messages.success(request, "Saved." if changed else "Nothing had changed.")
                return redirect(request.get_full_path())
        elif not can(request, "edit"):
            editor.lock_fields()
        repairs = [(title, url(model, page)) for page, title in REPAIRS.items() if can(request, "manage")]
        context = {"editor": editor, "tools": self.tools(request, model), "repairs": repairs}
        return self.page(request, "model", str(model), model, editor.settings, **context)

    @admin.action(description="Take a snapshot now", permissions=["change"])
    def take_snapshots(self, request: HttpRequest, models: QuerySet[AlgorithmModel]) -> None:
        def take() -> None:
            for model in models:
                take_manual_snapshot(model=model, actor=actor(request))

        self.attempt(request, take, "Took a snapshot of each selected model.")


@admin.register(Arm, site=site)
class ArmAdmin(KaireonAdmin):
    """Finds an offer across models. Arms are changed on their model's page."""

    list_display = ("offer", "label", "owner", "state", "pulled", "reward", "average", "start")
    list_filter = ("status", "model")
    list_select_related = ("model",)
    search_fields = ("offer_id", "label", "model__key")
    ordering = ("model__key", "id")
    actions = ["reset_offer"]

    offer = column("offer_id", "Offer", code, sorts=True)
    owner = column("model", "Model", link)
    state = column("status", "Status", badge, sorts=True)
    pulled = column("pulls", "Pulls", ui.count, sorts=True)
    reward = column("total_reward", "Total reward", ui.number, sorts=True)
    average = column("mean", "Mean", ui.mean)
    start = column("prior", "Prior", prior)

    def routes(self) -> Iterator[URLPattern]:
        yield self.route("<int:pk>/change/", "change", self.change_page, "read")

    def change_page(self, request: HttpRequest, arm: Arm) -> HttpResponse:
        return redirect(url(arm.model, arm=arm.offer_id))

    @admin.action(description=REPAIRS["reset_offer"], permissions=["manage"])
    def reset_offer(self, request: HttpRequest, arms: QuerySet[Arm]) -> HttpResponse | None:
        arm = chosen_one(request, arms)
        return redirect(url(arm.model, "reset_offer", offer_id=arm.offer_id)) if arm else None
