"""Cuts a long repair short, and has the worker finish it."""

from contextlib import contextmanager

import pytest
from django.db import OperationalError

from models_app.core import clock
from models_app.repairs.resuming import resume_repairs
from models_app.repairs.runner import ABANDONED_AFTER
from tests.recounting import differences
from tests.support import pass_time


@contextmanager
def second_call_fails(owner, name, error=OperationalError):
    real, calls = getattr(owner, name), []

    def fail_once_under_way(*arguments, **named):
        calls.append(name)
        if len(calls) == 2:
            raise error("the connection was lost")
        return real(*arguments, **named)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, fail_once_under_way)
        yield
    assert differences() == []


def resume_abandoned():
    pass_time(ABANDONED_AFTER / clock.SECOND + 1)
    resume_repairs()
