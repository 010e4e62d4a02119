from contextlib import ExitStack

import pytest

from models_app.core import clock

RETAINED = {"attributionSeconds": 100, "retentionSeconds": 100}
HOUR = 3600


@pytest.fixture(autouse=True)
def wait(db):
    """Moves the clock on, and runs the worker. A test starts a minute into an hour, which ends a period."""
    with ExitStack() as shifts:
        shifts.enter_context(clock.shifted(HOUR + 60 - clock.now() / clock.SECOND % HOUR))

        def wait(seconds, *, sweep=True):
            shifts.enter_context(clock.shifted(seconds))
            if sweep:
                count_silence(seconds=60)
                prune_models(seconds=60)

        yield wait
