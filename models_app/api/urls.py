from django.urls import re_path
from django.views.generic import TemplateView
from drf_spectacular.views import SpectacularJSONAPIView

from models_app.api.endpoint import ApiView
from models_app.api.errors import not_found
from models_app.api.ofrep import refuse_bulk
from models_app.api.route_table import ROUTES
from models_app.api.serving import MODEL_PATH
from models_app.api.views import decisions, feed, health, models, repairs, service, serving

_VIEWS: dict[str, type[ApiView]] = {
    "algorithm-models": models.ModelsView,
    MODEL_PATH: models.ModelView,
    f"{MODEL_PATH}/arms": models.ArmsView,
    rf"{MODEL_PATH}/arms/(?P<offerId>[\s\S]+)": models.ArmView,
    f"{MODEL_PATH}/retire-arms": models.RetireArmsView,
    f"{MODEL_PATH}/finish": models.FinishView,
    f"{MODEL_PATH}/reset-offer": repairs.ResetOfferView,
    f"{MODEL_PATH}/reset-learning": repairs.ResetLearningView,
    f"{MODEL_PATH}/restore": repairs.RestoreView,
    f"{MODEL_PATH}/repairs": repairs.RepairsView,
    f"{MODEL_PATH}/repairs/(?P<repairId>[^/]+)/undo": repairs.UndoRepairView,
    f"{MODEL_PATH}/snapshots": repairs.SnapshotsView,
    f"{MODEL_PATH}/retractions": repairs.RetractionsView,
    f"{MODEL_PATH}/retractions/(?P<retractionId>[^/]+)": repairs.RetractionView,
    f"{MODEL_PATH}/decisions": decisions.DecisionsView,
    f"{MODEL_PATH}/health": health.HealthView,
    f"{MODEL_PATH}/timeseries": health.TimeseriesView,
    "events": feed.EventsView,
    "events/(?P<eventId>[^/]+)/decisions": feed.RepairedDecisionsView,
    "customers/erase": repairs.EraseView,
}

urlpatterns = [
    *(re_path(f"^{route.root}/{route.path}/?$", serving.view_of(route).as_view()) for route in ROUTES),
    *(re_path(f"^api/v1/{path}/?$", view.as_view()) for path, view in _VIEWS.items()),
    re_path("^api/v1/schema/?$", SpectacularJSONAPIView.as_view(), name="schema"),
    re_path("^api/docs/?$", TemplateView.as_view(template_name="api/docs.html"), name="api-docs"),
    re_path("^ofrep/v1/evaluate/flags/?$", refuse_bulk),
    re_path("^(?:api|ofrep)/", not_found),
    re_path("^healthz/?$", service.HealthzView.as_view()),
    re_path("^metrics/?$", service.MetricsView.as_view()),
]
