"""A form whose rules are those of a schema and a service."""

import re
from collections.abc import Callable
from typing import Any

from django import forms
from pydantic.alias_generators import to_snake

from models_app.errors import KaireonError
from models_app.models import AlgorithmModel

# A refusal names each field by its path in the API's request: "config.epsilon: send a number…".
_PATH = r"[a-z][\w.\[\]]*"
_NEXT_PROBLEM = re.compile(rf"(?<=\.) (?={_PATH}: )")
_PROBLEM = re.compile(rf"({_PATH}): (.+)", re.DOTALL)


class ServiceForm(forms.Form):
    """Subclasses write `perform`. Refusals from the schema or the service become the form's errors."""

    result: Any = None

    def perform(self, actor: str) -> Any:
        raise NotImplementedError

    def submit(self, actor: str) -> bool:
        """Makes the change and keeps the service's answer in `result`. If False, the form says why not."""
        self.result = self.attempt(lambda: self.perform(actor))
        return self.is_valid()

    def attempt(self, call: Callable[[], Any]) -> Any:
        """What `call` returns, or None if the form is invalid or the call is refused."""
        try:
            return call() if self.is_valid() else None
        except KaireonError as error:
            self.refuse(error)
            return None

    def refuse(self, error: KaireonError) -> None:
        for problem in _NEXT_PROBLEM.split(error.message):
            match = _PROBLEM.fullmatch(problem)
            path = [to_snake(part) for part in re.findall(r"\w+", match[1])] if match else []
            field = next((name for name in path if name in self.fields), None)
            if match and field == path[-1]:
                problem = match[2][0].upper() + match[2][1:]
            self.add_error(field, problem)


class ModelServiceForm(ServiceForm):
    """A form about one existing model."""

    def __init__(self, model: AlgorithmModel, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.model = model
