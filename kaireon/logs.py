"""Logs are JSON lines on standard error, and hold no key and no customer's data.

Most exceptions' messages quote the offending value, so only their types and stack frames are logged.
"""

import json
import logging
import re
import threading
import traceback
from datetime import UTC, datetime
from typing import Any

#: Exceptions whose messages are safe to log. Matched by name, as each driver has its own classes.
_QUOTABLE = {
    "AttributeError", "ImportError", "NameError", "TypeError", "ZeroDivisionError", "TemplateDoesNotExist",
    "TemplateSyntaxError", "ConnectionError", "OperationalError",
}  # fmt: skip
_SECRETS = re.compile(r"(?<=krn_)\w+|(?<=://)[^/\s]+(?=@)")
_QUIET_SECONDS = 10

CONFIG: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": f"{__name__}.JsonLines"}},
    "filters": {"repeats": {"()": f"{__name__}.NoRepeats"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json", "filters": ["repeats"]}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    # Below ERROR, these loggers quote visitors' input, or only report retries.
    "loggers": {name: {"handlers": [], "level": "ERROR"} for name in ("django", "axes", "celery", "kombu")},
}


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "process": record.process,
            "message": _message(record),
        }
        if errors := _errors(record):
            line["errors"] = [{"error": describe(error), "frames": _frames(error)} for error in errors]
        return json.dumps(line)


class NoRepeats(logging.Filter):
    """Logs each distinct message once every few seconds, since an outage fails every request alike."""

    def __init__(self) -> None:
        super().__init__()
        self._window, self._seen = 0, set[tuple[str, ...]]()

    def filter(self, record: logging.LogRecord) -> bool:
        window = int(record.created // _QUIET_SECONDS)
        if window != self._window:
            self._window, self._seen = window, set()
        key = (_message(record), *(frame for error in _errors(record) for frame in _frames(error)[-1:]))
        new = key not in self._seen
        self._seen.add(key)
        return new


def describe(error: BaseException) -> str:
    """The exception's type, and as much of its text as cannot hold data."""
    name = type(error).__name__
    if isinstance(error, OSError) and error.strerror:
        return f"{name}: {error.strerror}"
    if _QUOTABLE & {kind.__name__ for kind in type(error).__mro__}:
        return f"{name}: {_first_line(str(error))}"
    if postgres := getattr(error, "diag", None):
        return f"{name}: {postgres.constraint_name or postgres.sqlstate}"
    return name


def log_uncaught() -> None:
    """Sends warnings, and exceptions that end a thread, to the log too."""
    logging.captureWarnings(True)
    threading.excepthook = lambda ended: logging.getLogger("kaireon").error(
        "A thread failed.", exc_info=ended.exc_value
    )


def _message(record: logging.LogRecord) -> str:
    request: Any = getattr(record, "request", None)
    if hasattr(request, "resolver_match"):
        # Django logs the path, which may hold a visitor's data. Log the route's pattern instead.
        route = getattr(request.resolver_match, "route", None)
        target = "" if route is None else f" /{route.lstrip('^')}"
        return f"{request.method}{target} was answered with {getattr(record, 'status_code', 'an error')}."
    if isinstance(record.args, tuple) and record.args:
        values = (describe(value) if isinstance(value, BaseException) else value for value in record.args)
        return _first_line(str(record.msg) % tuple(values))
    return _first_line(record.getMessage())


def _first_line(text: str) -> str:
    """The first line, with secrets masked. Later lines may hold PostgreSQL's rows, or a traceback."""
    return _SECRETS.sub("***", text.strip().partition("\n")[0])


def _errors(record: logging.LogRecord) -> list[BaseException]:
    """The exception, and then what caused it."""
    errors: list[BaseException] = []
    error = record.exc_info[1] if record.exc_info else None
    while error is not None and error not in errors:
        errors.append(error)
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return errors


def _frames(error: BaseException) -> list[str]:
    return [
        f"{frame.f_globals.get('__name__')}:{line} {frame.f_code.co_name}"
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
