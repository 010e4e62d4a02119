from django.urls import include, path

from models_app import admin

urlpatterns = [
    path("", include("models_app.api.urls")),
    path("", include("models_app.web.urls")),
    path("admin/", admin.site.urls),
]
handler400 = "models_app.api.errors.bad_request"
