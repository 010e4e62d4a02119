"""Logins for tests of pages."""

from django.test import Client

from models_app.models import User

PASSWORD = "a long test password"


def logged_in(role):
    """A Django test client, logged in as the user whose name is this role."""
    user = User.objects.filter(username=role).first()
    client = Client()
    user = user or User.objects.create_user(role, password=PASSWORD, role=role)
    client.force_login(user, "django.contrib.auth.backends.ModelBackend")
    return client
