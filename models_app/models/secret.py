"""What instances that share only the database must agree on."""

from django.db import models


class SharedSecret(models.Model):
    """One row: the secret that signs sessions. Whoever can read it can read the sessions themselves."""

    value = models.TextField()

    def __str__(self) -> str:
        return "shared secret"
