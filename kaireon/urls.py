from django.contrib import admin
from django.urls import include, path

urlpatterns = [
    path("", include("models_app.api.urls")),
    path("", include("models_app.web.urls")),
    path("admin/", admin.site.urls),
]
handler400 = "models_app.api.errors.bad_request"
