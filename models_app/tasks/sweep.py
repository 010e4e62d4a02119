"""Every task is a sweep: it finds its work in the database, and can run twice, late or on two machines."""

import logging
import threading
import time
from collections.abc import Callable

from django.db import InterfaceError, OperationalError, close_old_connections

from kaireon.celery import SWEEPS, app
from models_app.services.housekeeping import note_sweep

_NOTE_SECONDS = 3
logger = logging.getLogger(__name__)


def sweep(
    *, every: float, queue: str = SWEEPS, at_once: int = 1
) -> Callable[[Callable[[], None]], Callable[[], None]]:
    """Schedules a function as the task `kaireon.<its name>`, and notes its runs under that name."""

    def register(work: Callable[[], None]) -> Callable[[], None]:
        name, places, noted = work.__name__, threading.Semaphore(at_once), -float("inf")

        @app.task(name=f"kaireon.{name}")
        def task() -> None:
            nonlocal noted
            # A slow sweep must not take every thread from the others.
            if not places.acquire(blocking=False):
                return
            try:
                close_old_connections()
                work()
                if time.monotonic() - noted > _NOTE_SECONDS:
                    note_sweep(name)
                    noted = time.monotonic()
            except (OperationalError, InterfaceError) as error:
                logger.warning("The sweep %s will try again: %s", name, error)
            except Exception:
                logger.exception("The sweep %s failed.", name)
            finally:
                places.release()

        # Messages expire, so a stopped worker comes back to no backlog of them.
        options = {"queue": queue, "expires": max(every, 5)}
        app.conf.beat_schedule[name] = {"task": task.name, "schedule": every, "options": options}
        return work

    return register
