"""Changing one's own password. Logging in and out are Django's own views."""

from django.contrib.auth import views
from django.contrib.messages.views import SuccessMessageMixin


class PasswordChange(SuccessMessageMixin, views.PasswordChangeView):
    template_name = "registration/password_change.html"
    success_url = "/"
    success_message = "Your password is changed."
