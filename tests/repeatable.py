"""Takes chance and the machine's clock out of a test, so that it does the same in every run.

Kaireon hashes a model's uid with each customer, and the time of each anonymous visit. So the uids and the
clock decide control groups, splits and intervals just as the random generators do.

KAIREON_TEST_SEED picks other draws and another time, which shows whether a test passes only by luck.
"""

import itertools
import os
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from random import Random
from types import SimpleNamespace
from uuid import UUID

import numpy as np
from django.core.signals import request_finished

from models_app.catalog import fit_cache
from models_app.core import clock

SEED = int(os.environ.get("KAIREON_TEST_SEED", 0))
#: A Wednesday, far from the end of a minute, an hour and a day.
START = clock.to_micros(datetime(2026, 12, 16, 10, 20, 5, 250_137, UTC))
_YEAR = 365 * 86_400 * clock.SECOND


def seed_draws(patch, test_id):
    """Each use has a generator of its own, so that a draw more in one does not move the others.

    Uids follow from the test's id. No two tests share one, because Kaireon caches by uid.
    """
    uids, ids = (Random(f"{SEED} {test_id} {use}") for use in ("uids", "ids"))
    patch.setattr("models_app.models.bandits.uuid4", lambda: UUID(bytes=uids.randbytes(16), version=4))
    patch.setattr(clock, "os", SimpleNamespace(urandom=ids.randbytes))
    seeds, default_rng = itertools.count(SEED << 32), np.random.default_rng
    patch.setattr("models_app.serving.score._generator", lambda: default_rng(next(seeds)))
    patch.setattr(
        np.random, "default_rng", lambda seed=None: default_rng(next(seeds) if seed is None else seed)
    )


class _Steps:
    """A clock that moves a microsecond for each reading, and a millisecond for each request or write."""

    def __init__(self):
        self._start = self._now = START + (Random(SEED).randrange(_YEAR) if SEED else 0)
        self._lock, self._reserve = threading.RLock(), clock.reserve

    def read(self):
        with self._lock:
            self._now += 1
            return self._now

    def to_next_millisecond(self, **_):
        with self._lock:
            self._now += 1000 - (self._now - self._start) % 1000

    def reserve(self, count):
        """A decision's time must not depend on how often the clock was read, which caches can change."""
        with self._lock:
            self.to_next_millisecond()
            first = self._reserve(count)
            self._now += count
            return first


class _AnyDatetime(type):
    def __instancecheck__(cls, value):
        return isinstance(value, datetime)


@contextmanager
def stepped_clock(patch):
    """Replaces the time of day, for the ledger and for Django. `time.monotonic` stays real."""
    steps = _Steps()

    class Stepped(datetime, metaclass=_AnyDatetime):
        @classmethod
        def now(cls, tz=None):
            return clock.to_datetime(steps.read()).astimezone(tz)

    patch.setattr(clock, "time", SimpleNamespace(time_ns=lambda: steps.read() * 1000))
    patch.setattr(clock, "reserve", steps.reserve)
    for module in ("django.utils.timezone", "models_app.tables.times"):
        patch.setattr(f"{module}.datetime", Stepped)
    # A fit is cached by its model's id and its time, and an earlier test may have had both.
    patch.setattr(fit_cache, "_cache", fit_cache._Cache())
    request_finished.connect(steps.to_next_millisecond)
    yield
    request_finished.disconnect(steps.to_next_millisecond)
