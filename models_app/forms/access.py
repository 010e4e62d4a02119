"""Forms for keys and users."""

from datetime import timedelta
from typing import Any, Self

from django import forms
from django.contrib.auth.forms import PasswordChangeForm
from django.contrib.auth.password_validation import password_validators_help_texts
from django.http import HttpRequest
from django.utils import timezone

from models_app.accounts import users
from models_app.accounts.keys import create_key, revoke_key
from models_app.errors import Conflict, Invalid
from models_app.forms.actions import ActionForm, ConfirmedForm
from models_app.forms.fields import LinesField
from models_app.forms.moments import MomentField
from models_app.forms.requests import post_digest
from models_app.models import ApiKey, Role, User

#: How long a repeated post shows the secret again. A browser discards a double click's first response.
_SECRET_SHOWN = timedelta(minutes=1)


def _password(**kwargs: Any) -> forms.CharField:
    return forms.CharField(
        strip=False, widget=forms.PasswordInput({"autocomplete": "new-password"}), **kwargs
    )


class NewKeyForm(ActionForm):
    title, button = "Issue a key", "Issue the key"

    name = forms.CharField(help_text="Who or what will use it, such as checkout-service.")
    role = forms.ChoiceField(choices=ApiKey.ROLES, initial=Role.CLIENT)
    models = LinesField(
        required=False,
        rows=2,
        help_text="One model's key to a line, or a prefix such as shop-*. Blank reaches every model.",
    )
    origins = LinesField(
        required=False,
        rows=2,
        help_text="For a browser key: the sites that use it, one to a line, such as https://shop.example.com.",
    )
    expires_at = MomentField(label="Expires", help_text="Blank never expires.")

    #: The secret is never stored. It is derived from the post, so that a repeated post finds the same key.
    seed: str | None = None

    @classmethod
    def from_request(cls, request: HttpRequest, subject: Any = None, **options: Any) -> Self:
        form = super().from_request(request, subject, **options)
        form.seed = post_digest(request, "key")
        form.initial = {name: request.GET[name] for name in ("name", "role", "models") if name in request.GET}
        return form

    def perform(self, actor: str) -> tuple[ApiKey, str]:
        key, secret = create_key(**self.cleaned_data, seed=self.seed, actor=actor)
        if key.revoked_at or timezone.now() - key.created_at > _SECRET_SHOWN:
            raise Conflict(
                "already_issued",
                f"This form has already issued the key {key}, whose secret is no longer shown. If you lost "
                "it, revoke that key and issue another.",
            )
        return key, secret


class RevokeKeyForm(ConfirmedForm):
    title, button, effects = "Revoke a key", "Revoke the key", "effects/revoke_key.html"
    success = "Revoked {subject}."

    def obstacle(self) -> str | None:
        return f"The key {self.subject} is already revoked." if self.subject.revoked_at else None

    def perform(self, actor: str) -> None:
        revoke_key(key=self.subject, actor=actor)


class PasswordFields(ActionForm):
    password = _password(help_text=" ".join(password_validators_help_texts()).replace("Your password", "It"))
    again = _password(label="Password again")

    def new_password(self) -> str:
        if self.cleaned_data["password"] != self.cleaned_data["again"]:
            raise Invalid("type the same password twice.", field="again")
        return str(self.cleaned_data["password"])


class NewUserForm(PasswordFields):
    title, button, success = "Add a user", "Create", "Added {result}."

    username = forms.CharField()
    role = forms.ChoiceField(choices=Role.choices, initial=Role.VIEWER)
    field_order = ["username", "role"]

    def perform(self, actor: str) -> User:
        username, role = self.cleaned_data["username"], self.cleaned_data["role"]
        return users.create_user(username=username, role=role, password=self.new_password(), actor=actor)


class UserForm(ActionForm):
    button, success = "Save", "Saved {subject}."

    role = forms.ChoiceField(choices=Role.choices, show_hidden_initial=True)
    is_active = forms.BooleanField(
        required=False, show_hidden_initial=True, label="Active", help_text="An inactive user cannot log in."
    )

    def prepare(self) -> None:
        if self.subject.issuer:
            del self.fields["role"]  # their groups decide it
        self.title, self.initial = str(self.subject), forms.model_to_dict(self.subject, list(self.fields))

    def perform(self, actor: str) -> User:
        changes = {name: self.cleaned_data[name] for name in self.changed_data}
        return users.change_user(user=self.subject, actor=actor, **changes)


class SetPasswordForm(PasswordFields):
    title, button, success = "Set a password", "Set the password", "Changed the password of {subject}."

    def perform(self, actor: str) -> None:
        users.set_password(user=self.subject, password=self.new_password(), actor=actor)


class UnlockUserForm(ConfirmedForm):
    title = button = "Unlock the user"
    effects, button_style = "effects/unlock_user.html", "primary"

    def perform(self, actor: str) -> bool:
        return users.unlock_user(user=self.subject, actor=actor)

    def success_text(self) -> str:
        return f"{self.subject} can log in again." if self.result else f"{self.subject} was not locked out."


class DeleteUserForm(ConfirmedForm):
    title = button = "Delete the user"
    effects, success = "effects/delete_user.html", "Deleted {subject}."

    def perform(self, actor: str) -> None:
        users.delete_user(user=self.subject, actor=actor)


class OwnPasswordForm(PasswordChangeForm):
    user: User

    def save(self, commit: bool = True) -> User:
        password = self.cleaned_data["new_password1"]
        users.set_password(user=self.user, password=password, actor=self.user.username)
        return self.user
