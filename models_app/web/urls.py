from django.contrib.auth.views import LogoutView
from django.urls import include, path
from django.views.generic import RedirectView

from models_app.forms import repairs
from models_app.forms.access import RevokeKeyForm
from models_app.forms.arms import ArmStatusForm, NewOfferForm, OfferForm, ReleaseForm, RetireArmsForm
from models_app.forms.control import AdoptChallengerForm
from models_app.forms.layouts import LayoutForm
from models_app.forms.status import FinishForm, ModelStatusForm
from models_app.forms.weights import WeightsForm
from models_app.web import (
    accounts,
    alerts,
    editing,
    health,
    history,
    inquiry,
    integration,
    jobs,
    keys,
    overview,
    script,
    shop,
    sign_on,
)
from models_app.web.actions import (
    action_page,
    named_arm,
    named_key,
    named_repair,
    named_retraction,
    selection,
)

_UNDER_A_MODEL = [
    path("", health.model_page, name="health"),
    path("metrics.csv", health.metrics_file, name="metrics_file"),
    path("result.csv", health.result_file, name="result_file"),
    path("history/", history.history, name="history"),
    path("receipts/", history.receipts, name="receipts"),
    path("customer/", inquiry.inquiry, name="inquiry"),
    path("integration/", integration.integration, name="integration"),
    path("snapshot/", history.take_snapshot, name="snapshot"),
    path("settings/", editing.settings, name="settings"),
    path("settings/retention/", editing.retention, name="retention"),
    path("pause/", action_page(ModelStatusForm, status="paused"), name="pause"),
    path("activate/", action_page(ModelStatusForm, status="active"), name="activate"),
    path("finish/", action_page(FinishForm), name="finish"),
    path("archive/", action_page(ModelStatusForm, status="archived"), name="archive"),
    path("add-arm/", action_page(NewOfferForm), name="add_arm"),
    path("offer/", action_page(OfferForm, named_arm), name="edit_offer"),
    path("retire/", action_page(ArmStatusForm, named_arm, status="retired"), name="retire"),
    path("retire-arms/", action_page(RetireArmsForm), name="retire_arms"),
    path("bring-back/", action_page(ArmStatusForm, named_arm, status="active"), name="bring_back"),
    path("release/", action_page(ReleaseForm, named_arm), name="release"),
    path("layout/", action_page(LayoutForm), name="layout"),
    path("weights/", action_page(WeightsForm), name="weights"),
    path("adopt-challenger/", action_page(AdoptChallengerForm), name="adopt_challenger"),
    path("reset-offer/", action_page(repairs.ResetOfferForm), name="reset_offer"),
    path("reset-learning/", action_page(repairs.ResetLearningForm), name="reset_learning"),
    path("restore/", action_page(repairs.RestoreForm), name="restore"),
    path("repairs/<repair_id>/undo/", action_page(repairs.UndoRepairForm, named_repair), name="undo_repair"),
    path("retract/", action_page(repairs.RetractForm), name="retract"),
    path("retract/selection/", selection, name="selection"),
    path(
        "retractions/<retraction_id>/undo/",
        action_page(repairs.UndoRetractionForm, named_retraction),
        name="undo",
    ),
]

urlpatterns = [
    path("", overview.models, name="overview"),
    # Any word under models/ could be a model's key, so nothing else lives there.
    path("new/", editing.new_model, name="new_model"),
    path("epsilon-curve/", editing.curve, name="curve"),
    path("models/", RedirectView.as_view(pattern_name="overview")),
    path("models/<key>/", include(_UNDER_A_MODEL)),
    path("alerts/", alerts.alerts, name="alerts"),
    path("alerts/<int:first>-<int:last>/send/", alerts.send_again, name="send_alerts"),
    path("alerts/<int:first>-<int:last>/discard/", alerts.discard, name="discard_alerts"),
    path("keys/", keys.keys, name="keys"),
    path("keys/<int:key_id>/revoke/", action_page(RevokeKeyForm, named_key), name="revoke_key"),
    path("accounts/login/", sign_on.LoginView.as_view(), name="login"),
    path("accounts/sign-on/", sign_on.begin, name="sign_on"),
    path("accounts/sign-on/callback/", sign_on.finish, name="signed_on"),
    path("accounts/logout/", LogoutView.as_view(), name="logout"),
    path("accounts/password/", accounts.change_password, name="password_change"),
    path("kaireon.js", script.script, {"name": "kaireon.js"}),
    path("kaireon.d.ts", script.script, {"name": "kaireon.d.ts"}),
    path("shop/", shop.shop),
    path("jobs/<uuid:job_id>/", jobs.progress, name="job"),
    path("lab/", include("models_app.web.lab.urls")),
    path("files/", include("models_app.web.files.urls")),
]
