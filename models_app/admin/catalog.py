"""Models and their arms."""

from django.contrib import admin, messages
from django.db.models import Count, F, Max, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, reverse
from django.utils.html import format_html

from models_app.admin.base import KaireonAdmin, ModelFilter, opens
from models_app.admin.display import badge, code, column, link, prior, row_column, url
from models_app.admin.inline import ModelWithArms
from models_app.admin.sites import site
from models_app.catalog.arm_queries import total_pulls_column
from models_app.catalog.features import features_in_words
from models_app.errors import KaireonError
from models_app.forms.arms import OfferForm, ReleaseForm, RetireArmsForm
from models_app.forms.base import refusal_text
from models_app.forms.control import AdoptChallengerForm
from models_app.forms.layouts import LayoutForm
from models_app.forms.models import NewModelForm
from models_app.forms.repairs import ResetLearningForm, ResetOfferForm, RestoreForm, RetractForm
from models_app.forms.requests import actor, can, posted, require, role_of
from models_app.forms.status import DeleteModelForm, FinishForm
from models_app.forms.weights import WeightsForm
from models_app.models import AlgorithmModel, Arm, AuditEntry, Decision, Snapshot
from models_app.repairs.snapshots import take_manual_snapshot
from models_app.templatetags import ui
from models_app.templatetags.ui import Link


@admin.register(AlgorithmModel, site=site)
class AlgorithmModelAdmin(KaireonAdmin):
    needs = {"view": "read", "add": "edit", "change": "edit"}
    list_display = ("key", "name", "policy", "state", "arm_count", "pulls", "learned", "health")
    list_filter = ("status", "model_type")
    search_fields = ("key", "name", "description", "uid")
    ordering = ("key",)
    table_forms = {"add": NewModelForm}
    row_forms = {
        "finish": FinishForm,
        "layout": LayoutForm,
        "weights": WeightsForm,
        "adopt_challenger": AdoptChallengerForm,
        "retire_arms": RetireArmsForm,
        "reset_offer": ResetOfferForm,
        "reset_learning": ResetLearningForm,
        "restore": RestoreForm,
        "retract": RetractForm,
        "delete": DeleteModelForm,
    }
    actions = ["take_snapshots", *(opens(name, kind) for name, kind in row_forms.items())]

    policy = column("model_type", "Policy", AlgorithmModel.TYPES.get, sorts=True)
    state = column("status", "Status", badge, sorts=True)
    arm_count = column("arm_count", "Arms", ui.count, sorts=True)
    pulls = column("pulls", "Pulls", ui.count, sorts=True)
    learned = column("learned", "Last learned", ui.ago, sorts=True)
    health = row_column("Health", lambda row: format_html('<a href="{}">Open</a>', row.get_absolute_url()))

    def get_queryset(self, request: HttpRequest) -> QuerySet[AlgorithmModel]:
        return AlgorithmModel.objects.annotate(
            arm_count=Count("arms"), pulls=total_pulls_column(), learned=Max("arms__last_learned_at")
        )

    def get_urls(self) -> list[URLPattern]:
        return [self.route("change", self.change_page, "read", of_row=True), *super().get_urls()]

    def tools(self, request: HttpRequest, row: AlgorithmModel) -> list[Link]:
        return [
            Link("Model Health", row.get_absolute_url()),
            Link("Decisions", url(Decision, "changelist", model=row.key)),
            Link("Check a customer", reverse("inquiry", args=[row.key])),
            Link("Snapshots", url(Snapshot, "changelist", model__id__exact=row.pk)),
            Link("Audit trail", url(AuditEntry, "changelist", model__id__exact=row.pk)),
        ]

    def change_page(self, request: HttpRequest, model: AlgorithmModel) -> HttpResponse:
        editor = ModelWithArms(model, request.GET, posted(request), role_of(request))
        if request.method == "POST":
            require(request, "edit")
            if editor.submit(actor(request)):
                changed = any(form.has_changed() for form in editor.forms)
                messages.success(request, "Saved." if changed else "Nothing had changed.")
                return redirect(request.get_full_path())
        elif not can(request, "edit"):
            editor.lock_fields()
        repairs = [
            Link(kind.title, url(model, name))
            for name, kind in self.row_forms.items()
            if can(request, kind.needs) and kind.suits(model)
        ]
        return self.page(request, "model", editor.settings, title=str(model), editor=editor, repairs=repairs)

    @admin.action(description="Take a snapshot now", permissions=["change"])
    def take_snapshots(self, request: HttpRequest, models: QuerySet[AlgorithmModel]) -> None:
        try:
            for model in models:
                take_manual_snapshot(model=model, actor=actor(request))
            messages.success(request, "Took a snapshot of each selected model.")
        except KaireonError as error:
            messages.error(request, refusal_text(error))


def _reset_url(arm: Arm) -> str:
    return url(arm.model, "reset_offer", offer_id=arm.offer_id)


@admin.register(Arm, site=site)
class ArmAdmin(KaireonAdmin):
    """Finds an offer across models. Arms are changed on their model's page."""

    list_display = ("offer", "label", "described", "owner", "state", "pulled", "reward", "average", "start")
    list_filter = ("status", ("model", ModelFilter))
    list_select_related = ("model",)
    search_fields = ("offer_id", "label", "model__key")
    ordering = ("model__key", "id")
    row_forms = {"edit": OfferForm, "release": ReleaseForm}
    actions = [
        opens("release", ReleaseForm, "Release a withheld arm"),
        opens("reset_offer", ResetOfferForm, address=_reset_url),
    ]

    offer = column("offer_id", "Offer", code, sorts=True)
    described = row_column("Features", lambda arm: features_in_words(arm.feature_values) or None)
    owner = column("model", "Model", link)
    state = column("state", "Status", badge)
    pulled = column("pulls", "Pulls", ui.count)
    pulled.admin_order_field = F("stored_pulls") + F("overdue_pulls")
    reward = column("total_reward", "Total reward", ui.number, sorts=True)
    average = row_column("Mean", lambda arm: ui.rate(arm.mean, arm.model))
    start = column("prior", "Prior", prior)

    def get_urls(self) -> list[URLPattern]:
        return [self.route("change", self.change_page, "read", of_row=True), *super().get_urls()]

    def change_page(self, request: HttpRequest, arm: Arm) -> HttpResponse:
        return redirect(url(arm.model, arm=arm.offer_id))
