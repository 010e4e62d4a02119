import pytest

from models_app.core import clock
from tests.retention.working import do_what_is_due
from tests.support import pass_time

RETAINED = {"attributionSeconds": 100, "retentionSeconds": 100}
HOUR = 3600


@pytest.fixture(autouse=True)
def wait(db, real_time_again):
    """Moves the clock on, and runs the worker. A test starts a minute into an hour, which ends a period."""
    pass_time(HOUR + 60 - clock.now() / clock.SECOND % HOUR)

    def wait(seconds, *, worker=True):
        pass_time(seconds)
        if worker:
            do_what_is_due()

    return wait
