"""The pages that repair or delete a model. Each says what will change before it changes anything."""

from collections.abc import Callable, Iterator
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern

from models_app.admin.base import KaireonAdmin, confirmed
from models_app.admin.display import changes_table, url
from models_app.catalog.models import check_deletable, delete_model
from models_app.core.wording import counted
from models_app.errors import Conflict
from models_app.forms import ResetLearningForm, ResetOfferForm, RestoreForm, RetractForm, retracted_arms
from models_app.forms.requests import actor, posted
from models_app.models import AlgorithmModel

_EARLIER = "Outcomes that still arrive for earlier decisions are stored, and not learned from."
_UNDO = "A snapshot is taken first. Restore it to get today's counts back."


class Repairs(KaireonAdmin):
    def repair_routes(self) -> Iterator[URLPattern]:
        for name in ("reset_offer", "reset_learning", "restore", "retract", "delete"):
            view = getattr(self, f"{name}_page")
            yield self.route(f"<int:pk>/{name.replace('_', '-')}/", name, view, "manage")

    def reset_offer_page(self, request: HttpRequest, model: AlgorithmModel) -> HttpResponse:
        form = ResetOfferForm(model, posted(request), initial={"offer_id": request.GET.get("offer_id")})
        if confirmed(request) and form.submit(actor(request)):
            return _done(request, model, f"Reset {form.cleaned_data['offer_id']}.")
        effects = ["This arm starts again from zero pulls. The other arms stay as they are.", _EARLIER, _UNDO]
        return self._steps(request, form, "Reset an offer", lambda arms: (effects, arms))

    def reset_learning_page(self, request: HttpRequest, model: AlgorithmModel) -> HttpResponse:
        form = ResetLearningForm(model, request.POST)
        if confirmed(request) and form.submit(actor(request)):
            return _done(request, model, "Reset every arm.")
        effects = ["Every arm loses its counts and its prior. The status and settings stay.", _EARLIER, _UNDO]
        return self._steps(request, form, "Reset learning", lambda arms: (effects, arms))

    def restore_page(self, request: HttpRequest, model: AlgorithmModel) -> HttpResponse:
        form = RestoreForm(model, posted(request), initial={"snapshot_id": request.GET.get("snapshot_id")})
        if confirmed(request) and form.submit(actor(request)):
            return _done(request, model, f"Restored snapshot {form.snapshot()}.")
        effects = ["Counts and priors become the snapshot's. Arms added since go to zero.", _EARLIER, _UNDO]
        return self._steps(request, form, "Restore a snapshot", lambda arms: (effects, arms))

    def retract_page(self, request: HttpRequest, model: AlgorithmModel) -> HttpResponse:
        form = RetractForm(model, posted(request))
        if confirmed(request) and form.submit(actor(request)):
            return _done(request, form.result, f"Retracted {counted(form.result.decisions, 'decision')}.")

        def explain(preview: Any) -> tuple[list[str], Any]:
            effects = [
                f"{counted(preview.decisions, 'decision')} will be taken out of the counts, "
                "as will any that match and are made before you confirm.",
                "They stay in the ledger. Undoing the retraction counts them again.",
            ]
            return effects, retracted_arms(preview)

        return self._steps(request, form, "Retract decisions", explain)

    def delete_page(self, request: HttpRequest, model: AlgorithmModel) -> HttpResponse:
        try:
            check_deletable(model)
        except Conflict as error:
            messages.error(request, error.message)
            return redirect(url(model))
        if confirmed(request):
            if request.POST.get("typed", "").strip() != model.key:
                messages.error(request, f"Type {model.key} to delete this model.")
            elif self.attempt(
                request, lambda: delete_model(model=model, actor=actor(request)), f"Deleted {model.key}."
            ):
                return redirect(url(AlgorithmModel, "changelist"))
        effects = [
            f"The model goes, with its {counted(model.arms.count(), 'arm')}, its "
            f"{counted(model.snapshots.count(), 'snapshot')}, and all of its decisions and outcomes.",
            "Calls that name it get a 404. Its entries in the audit trail stay.",
            "This cannot be undone.",
        ]
        return self.page(request, "confirm", "Delete the model", model, effects=effects, must_type=model.key)

    def _steps(
        self, request: HttpRequest, form: Any, title: str, explain: Callable[[Any], tuple[list[str], Any]]
    ) -> HttpResponse:
        """The form until it is valid, and then what it will change."""
        preview = None if "_back" in request.POST else form.preview()
        if preview is None or form.errors:
            return self.page(request, "form", title, form.model, form, button="Preview")
        effects, arms = explain(preview)
        return self.page(
            request, "confirm", title, form.model, form, effects=effects, table=changes_table(arms)
        )


def _done(request: HttpRequest, row: Any, message: str) -> HttpResponse:
    messages.success(request, message)
    return redirect(url(row))
