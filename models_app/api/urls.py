from django.urls import re_path
from drf_spectacular.views import SpectacularJSONAPIView, SpectacularSwaggerSplitView

from models_app.api.endpoint import ApiView
from models_app.api.errors import not_found
from models_app.api.traffic import BEACON, MODEL_PATH, RESPOND, RESPOND_BULK, SCORE, SCORE_BULK
from models_app.api.views import decisions, health, models, repairs, service, traffic

_UNDER_A_MODEL: dict[str, type[ApiView]] = {
    "arms": models.Arms,
    r"arms/(?P<offerId>[\s\S]+)": models.OneArm,
    "reset-offer": repairs.ResetOfferView,
    "reset-learning": repairs.ResetLearning,
    "restore": repairs.RestoreView,
    "snapshots": repairs.Snapshots,
    "retractions": repairs.Retractions,
    "retractions/(?P<retractionId>[^/]+)": repairs.OneRetraction,
    "decisions": decisions.Decisions,
    **health.ROUTES,
}
_VIEWS: dict[str, type[ApiView]] = {
    SCORE.path: traffic.Score,
    SCORE_BULK.path: traffic.ScoreBulk,
    RESPOND.path: traffic.Respond,
    RESPOND_BULK.path: traffic.RespondBulk,
    BEACON.path: traffic.BeaconView,
    "algorithm-models": models.Models,
    MODEL_PATH: models.Model,
    **{f"{MODEL_PATH}/{path}": view for path, view in _UNDER_A_MODEL.items()},
    "customers/erase": repairs.EraseView,
}

urlpatterns = [
    *(re_path(f"^api/v1/{path}/?$", view.as_view()) for path, view in _VIEWS.items()),
    re_path("^api/v1/schema/?$", SpectacularJSONAPIView.as_view(), name="schema"),
    re_path("^api/docs/?$", SpectacularSwaggerSplitView.as_view(url_name="schema"), name="api-docs"),
    re_path("^api/", not_found),
    re_path("^healthz/?$", service.Healthz.as_view()),
    re_path("^metrics/?$", service.Metrics.as_view()),
]
