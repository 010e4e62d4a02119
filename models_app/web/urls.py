from django.contrib.auth.views import LoginView, LogoutView
from django.urls import include, path
from django.views.generic import RedirectView

from models_app.web import accounts, editing, health, history, jobs, keys, overview, repairs

_UNDER_A_MODEL = [
    path("", health.model_page, name="health"),
    path("history/", history.history, name="history"),
    path("receipts/", history.receipts, name="receipts"),
    path("snapshot/", history.take_snapshot, name="snapshot"),
    path("settings/", editing.settings, name="settings"),
    path("pause/", editing.set_status, {"status": "paused"}, name="pause"),
    path("activate/", editing.set_status, {"status": "active"}, name="activate"),
    path("archive/", editing.set_status, {"status": "archived"}, name="archive"),
    path("add-arm/", editing.add_arm, name="add_arm"),
    path("label/", editing.label_arm, name="label_arm"),
    path("retire/", editing.set_arm_status, {"status": "retired"}, name="retire"),
    path("bring-back/", editing.set_arm_status, {"status": "active"}, name="bring_back"),
    path("reset-offer/", repairs.reset_offer, name="reset_offer"),
    path("reset-learning/", repairs.reset_learning, name="reset_learning"),
    path("restore/", repairs.restore, name="restore"),
    path("retract/", repairs.retract, name="retract"),
    path("retract/selection/", repairs.selection, name="selection"),
    path("retractions/<retraction_id>/undo/", repairs.undo, name="undo"),
]

urlpatterns = [
    path("", overview.models, name="overview"),
    # Any word under models/ could be a model's key, so nothing else lives there.
    path("new/", editing.new_model, name="new_model"),
    path("epsilon-curve/", editing.curve, name="curve"),
    path("models/", RedirectView.as_view(pattern_name="overview")),
    path("models/<key>/", include(_UNDER_A_MODEL)),
    path("keys/", keys.keys, name="keys"),
    path("keys/<int:key_id>/revoke/", keys.revoke, name="revoke_key"),
    path("accounts/login/", LoginView.as_view(), name="login"),
    path("accounts/logout/", LogoutView.as_view(), name="logout"),
    path("accounts/password/", accounts.PasswordChange.as_view(), name="password_change"),
    path("jobs/<uuid:job_id>/", jobs.progress, name="job"),
    path("lab/", include("models_app.web.lab.urls")),
    path("files/", include("models_app.web.files.urls")),
]
