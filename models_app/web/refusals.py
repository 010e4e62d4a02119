"""Shows a service's refusal on the form that caused it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from django.forms import BaseForm

from models_app.errors import KaireonError

_NAMES_A_FIELD = re.compile(r"(?:\w+\.)*(\w+): (.+)", re.DOTALL)


@contextmanager
def form_errors(form: BaseForm) -> Iterator[None]:
    """Ends the block at a KaireonError, and puts its message beside the field it names, or above the form."""
    try:
        yield
    except KaireonError as error:
        named = _NAMES_A_FIELD.fullmatch(error.message)
        if named and named[1] in [field.name for field in form.visible_fields()]:
            form.add_error(named[1], re.sub(r"^(s|S)end\b", "Enter", named[2]))
        else:
            form.add_error(None, error.message)
