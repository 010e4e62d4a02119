"""Choosing one model in a form, when there may be thousands."""

from typing import Any

from django import forms
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

#: A list of more models than this is of no use to scroll through.
MOST_LISTED = 100


class ModelSelect(forms.Select):
    """A select of model keys. With many models, it renders as a text box with autocomplete."""

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        choices = [(key, label) for key, label in self.choices if key]
        if len(choices) <= MOST_LISTED:
            return super().render(name, value, attrs, renderer)
        typed = {"list": f"{name}-keys", "autocomplete": "off", "placeholder": "Type a model's key"}
        box = forms.TextInput(self.attrs | typed).render(name, value, attrs, renderer)
        options = format_html_join("", '<option value="{}">{}</option>', choices)
        return format_html('{}<datalist id="{}">{}</datalist>', box, typed["list"], options)
