"""`KaireonError`, the base of every error that users see in the API, the pages or the commands.

An error holds its code and its fields as data. The API calls a field `customerIds`, a form calls it
“Customers” and a command `--customer`, so each entry point gives `worded` its own names.
"""

from collections.abc import Callable
from string import Formatter
from typing import Any, NamedTuple, Self

#: Where a field is in a request, such as ("config", "epsilon"). Empty for the request as a whole.
Path = tuple[str | int, ...]
#: Gives an entry point's own name for a field.
Namer = Callable[[str], str]


class Message:
    """A text template whose placeholders without a value are field names, filled in by `worded`.

    Users' text goes into the values, never into the template.

    >>> Message("{key} has pulls. Use {add}.", key="{shop}").worded(lambda field: f"--{field}")
    '{shop} has pulls. Use --add.'
    """

    def __init__(self, template: str, /, **values: Any) -> None:
        self.template, self.values = template, values

    def worded(self, name: Namer) -> str:
        placeholders = {
            placeholder for _, placeholder, _, _ in Formatter().parse(self.template) if placeholder
        }
        return self.template.format_map(
            {field: name(field) for field in placeholders - set(self.values)} | self.values
        )


class Cause(NamedTuple):
    """One problem with a request. If it has a field, `text` follows the field's name, in lower case."""

    field: Path
    text: str | Message

    def explanation(self, name: Namer = str) -> str:
        return self.text if isinstance(self.text, str) else self.text.worded(name)

    def worded(self, name: Namer = str) -> str:
        parts = (f"[{part}]" if isinstance(part, int) else f".{name(part)}" for part in self.field)
        path = "".join(parts).removeprefix(".")
        return f"{path}: {self.explanation(name)}" if path else self.explanation(name)


class KaireonError(Exception):
    """A refused request. Its text gives the cause and the remedy, and `code` is for programs."""

    status = 400

    def __init__(self, code: str, text: str | Message, *, field: str | Path = ()) -> None:
        super().__init__(code, text)
        self.code = code
        self.causes = [Cause((field,) if isinstance(field, str) else field, text)]

    def within(self, *path: str | int) -> Self:
        """Prefixes `path` to this error's fields, for an error in part of a larger request."""
        self.causes = [cause._replace(field=path + cause.field) for cause in self.causes]
        return self

    def detached(self) -> Self:
        """Drops the traceback, whose frames hold the whole request.

        An error that is passed around as a value is in a reference cycle with those frames. The request would
        stay in memory, and its connection open, until the garbage collector next ran.
        """
        self.__traceback__ = self.__context__ = None
        return self

    def worded(self, name: Namer) -> str:
        return " ".join(cause.worded(name) for cause in self.causes)

    @property
    def message(self) -> str:
        """The error's text, with the API's names for fields."""
        return self.worded(str)

    def __str__(self) -> str:
        return self.message


class Invalid(KaireonError):
    def __init__(self, text: str | Message, code: str = "invalid_request", *, field: str | Path = ()) -> None:
        super().__init__(code, text, field=field)


class Unauthenticated(KaireonError):
    status = 401


class Forbidden(KaireonError):
    status = 403


class NotFound(KaireonError):
    status = 404


class TimedOut(KaireonError):
    status = 408


class Conflict(KaireonError):
    status = 409


class Gone(KaireonError):
    status = 410


class TooLarge(KaireonError):
    status = 413


class Unavailable(KaireonError):
    status = 503


class TooManyRequests(KaireonError):
    status = 429

    def __init__(self, seconds: int) -> None:
        super().__init__("rate_limited", f"This address has called too often. Try again in {seconds} s.")
        self.seconds = seconds
