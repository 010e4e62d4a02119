"""Forms for keys and users."""

from typing import Any

from django import forms
from django.contrib.auth.forms import PasswordChangeForm
from django.contrib.auth.password_validation import password_validators_help_texts

from models_app.accounts import users
from models_app.accounts.keys import create_key
from models_app.errors import Invalid
from models_app.forms import ServiceForm
from models_app.forms.fields import MomentField
from models_app.models import ApiKey, Role, User


def _password(**kwargs: Any) -> forms.CharField:
    return forms.CharField(
        strip=False, widget=forms.PasswordInput({"autocomplete": "new-password"}), **kwargs
    )


class NewKeyForm(ServiceForm):
    name = forms.CharField(help_text="Who or what will use it, such as checkout-service.")
    role = forms.ChoiceField(choices=Role.choices, initial=Role.CLIENT)
    expires_at = MomentField(label="Expires (UTC)", help_text="Blank never expires.")

    def perform(self, actor: str) -> tuple[ApiKey, str]:
        return create_key(**self.cleaned_data, actor=actor)


class PasswordFields(ServiceForm):
    password = _password(help_text=" ".join(password_validators_help_texts()).replace("Your password", "It"))
    again = _password(label="Password again")

    def new_password(self) -> str:
        if self.cleaned_data["password"] != self.cleaned_data["again"]:
            raise Invalid("again: type the same password twice.")
        return str(self.cleaned_data["password"])


class NewUserForm(PasswordFields):
    username = forms.CharField()
    role = forms.ChoiceField(choices=Role.choices, initial=Role.VIEWER)
    field_order = ["username", "role"]

    def perform(self, actor: str) -> User:
        username, role = self.cleaned_data["username"], self.cleaned_data["role"]
        return users.create_user(username=username, role=role, password=self.new_password(), actor=actor)


class UserForm(ServiceForm):
    role = forms.ChoiceField(choices=Role.choices, show_hidden_initial=True)
    is_active = forms.BooleanField(
        required=False, show_hidden_initial=True, label="Active", help_text="An inactive user cannot log in."
    )

    def __init__(self, user: User, data: Any) -> None:
        super().__init__(data, initial={"role": user.role, "is_active": user.is_active})
        self.user = user

    def perform(self, actor: str) -> User:
        changes = {name: self.cleaned_data[name] for name in self.changed_data}
        return users.change_user(user=self.user, actor=actor, **changes)


class SetPasswordForm(PasswordFields):
    def __init__(self, user: User, *args: Any) -> None:
        super().__init__(*args)
        self.user = user

    def perform(self, actor: str) -> None:
        users.set_password(user=self.user, password=self.new_password(), actor=actor)


class OwnPasswordForm(PasswordChangeForm):
    user: User

    def save(self, commit: bool = True) -> User:
        password = self.cleaned_data["new_password1"]
        users.set_password(user=self.user, password=password, actor=self.user.username)
        return self.user
