"""Who may do what: logins and API keys share one set of roles."""

from typing import Any, ClassVar

from django.contrib.auth import models as auth
from django.db import models

from models_app.core.scope import Scope
from models_app.errors import Conflict


class Role(models.TextChoices):
    CLIENT = "client", "Client: score and respond"
    VIEWER = "viewer", "Viewer: read"
    EDITOR = "editor", "Editor: also create and change"
    ADMIN = "admin", "Admin: also repair, delete, keys and users"


#: What a provider's user is left with after losing their last mapped group.
NO_ROLE = ""

_CLIENT = frozenset({"preview", "serve"})
_VIEWER = frozenset({"preview", "read"})
_EDITOR = _CLIENT | _VIEWER | {"edit"}
#: preview is a dry-run score, serve is score and respond, manage is repairs, deletion, keys and users.
ABILITIES: dict[str, frozenset[str]] = {
    NO_ROLE: frozenset(),
    Role.CLIENT: _CLIENT,
    Role.VIEWER: _VIEWER,
    Role.EDITOR: _EDITOR,
    Role.ADMIN: _EDITOR | {"manage"},
}


class UserManager(auth.UserManager["User"]):
    def create_superuser(self, *args: Any, **fields: Any) -> "User":
        return super().create_superuser(*args, **{**fields, "role": Role.ADMIN})


class User(auth.AbstractUser):
    role = models.CharField(max_length=6, choices=Role, default=Role.VIEWER)
    # Who this is at an OpenID Connect provider. Both are empty for a local user, who has a password.
    issuer = models.TextField(blank=True, default="", db_default="")
    subject = models.TextField(blank=True, default="", db_default="")

    objects: ClassVar[UserManager] = UserManager()

    class Meta(auth.AbstractUser.Meta):  # type: ignore[name-defined]
        constraints = [
            models.UniqueConstraint(
                fields=["issuer", "subject"], condition=~models.Q(issuer=""), name="one_user_per_subject"
            )
        ]

    def save(self, *args: Any, **kwargs: Any) -> None:
        self.is_staff = "read" in ABILITIES[self.role]
        self.is_superuser = "manage" in ABILITIES[self.role]
        super().save(*args, **kwargs)

    def set_password(self, raw_password: str | None) -> None:
        if self.issuer:
            raise Conflict("no_password", f"{self} uses single sign-on, and cannot have a password here.")
        super().set_password(raw_password)

    @property
    def abilities(self) -> frozenset[str]:
        return ABILITIES[self.role] if self.is_active else frozenset()


class ApiKey(models.Model):
    """An API key. A secret key is stored only as its SHA-256: it is random, so needs no slow hash."""

    #: A role that only keys have. api/browsers.py says what it may do.
    BROWSER = "browser"
    ROLES = {BROWSER: "Browser: score from a web page", **dict(Role.choices)}

    name = models.CharField(max_length=255)
    role = models.CharField(max_length=7, choices=ROLES)
    model_keys = models.JSONField(
        default=list,
        blank=True,
        help_text="The model keys, or prefixes such as shop-*, that it may use. Empty for all.",
    )
    origins = models.JSONField(default=list, blank=True)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    prefix = models.CharField("starts with", max_length=12, editable=False)
    published_secret = models.TextField(
        default="",
        editable=False,
        help_text="A browser key in full, since it is public. Empty for other keys.",
    )
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        verbose_name = "API key"

    def __str__(self) -> str:
        return f"{self.name} ({self.prefix}…)"

    @property
    def scope(self) -> Scope:
        return Scope(tuple(self.model_keys), published=self.role == self.BROWSER)


class Submission(models.Model):
    """A form that was posted, so that the same post is not carried out again."""

    digest = models.CharField(max_length=64, primary_key=True)
    at = models.DateTimeField(auto_now_add=True)
    location = models.TextField(
        null=True, help_text="The URL that the post redirected to. Null until it has finished."
    )
    said = models.TextField(blank=True, help_text="The message that the user was shown.")

    def __str__(self) -> str:
        return self.digest


class SharedSecret(models.Model):
    """One row: the secret that signs sessions on every instance.

    Storing it in the database exposes nothing more, since the sessions are stored there too.
    """

    value = models.TextField()

    def __str__(self) -> str:
        return "shared secret"
