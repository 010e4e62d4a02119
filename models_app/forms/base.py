"""`ServiceForm`, the base of forms that leave validation to the API's schemas and services."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.forms.utils import pretty_name
from django.utils.text import capfirst
from pydantic.alias_generators import to_snake

from models_app.core.settings import Settings, about, settings_of
from models_app.errors import Cause, KaireonError

_FIELD_NAMES = {"from": "start", "to": "end", "arms": "offers"}


def field_name(api_name: str) -> str:
    """The form field that holds a field of the API."""
    return _FIELD_NAMES.get(api_name) or to_snake(api_name)


def label_elsewhere(api_name: str) -> str:
    """What to call a field that is not on the page."""
    if setting := settings_of(Settings).get(api_name):
        return f"the setting “{about(setting).label}”"
    return f"the {pretty_name(field_name(api_name)).lower()}"


def refusal_text(error: KaireonError) -> str:
    """An error as text, with the forms' labels for fields, for a page that has no form."""
    return " ".join(_sentence(cause, label_elsewhere) for cause in error.causes)


def _sentence(cause: Cause, label: Callable[[str], str]) -> str:
    # The start of a path, such as `config`, is only the shape of the API's request.
    text = cause._replace(field=cause.field[-1:]).worded(label)
    return capfirst(text) if cause.field else text


class ServiceForm(forms.Form):
    """Refusals from the schema or the service become the form's errors, in the words of its labels."""

    def api_values(self, *names: str) -> dict[str, Any]:
        """These fields of the API's request, with None for those left blank."""
        return {name: self.cleaned_data[field_name(name)] or None for name in names}

    def attempt(self, call: Callable[[], Any]) -> Any:
        """What `call` returns, or None if the form is invalid or the call is refused."""
        try:
            return call() if self.is_valid() else None
        except KaireonError as error:
            for cause in error.causes:
                self._refuse(cause)
            return None

    def _label(self, api_name: str) -> str:
        name = field_name(api_name)
        return f"“{self[name].label}”" if name in self.fields else label_elsewhere(api_name)

    def _refuse(self, cause: Cause) -> None:
        for depth, part in enumerate(cause.field, 1):
            if (name := field_name(str(part))) in self.fields:
                # The rest of the path is an index in the field's list, or a name that was typed into it.
                inside = [f"Entry {at + 1}" if isinstance(at, int) else at for at in cause.field[depth:]]
                text = cause.explanation(self._label)
                return self.add_error(name, ": ".join([*inside, text]) if inside else capfirst(text))
        return self.add_error(None, _sentence(cause, self._label))
