from django.contrib.auth.views import LoginView, LogoutView
from django.urls import include, path

from models_app.web import accounts, jobs

urlpatterns = [
    path("accounts/login/", LoginView.as_view(), name="login"),
    path("accounts/logout/", LogoutView.as_view(), name="logout"),
    path("accounts/password/", accounts.PasswordChange.as_view(), name="password_change"),
    path("jobs/<uuid:job_id>/", jobs.progress, name="job"),
    path("lab/", include("models_app.web.lab.urls")),
    path("files/", include("models_app.web.files.urls")),
]
