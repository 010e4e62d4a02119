"""Changing one's own password. Logging in and out are Django's own views."""

from django.contrib.auth import views
from django.contrib.messages.views import SuccessMessageMixin

from models_app.forms.access import OwnPasswordForm


class PasswordChange(SuccessMessageMixin, views.PasswordChangeView):
    form_class = OwnPasswordForm
    template_name = "registration/password_change.html"
    success_url = "/"
    success_message = "Your password is changed."
