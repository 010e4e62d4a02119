"""The Celery application, whose scheduler sends the workers a message whenever a sweep is due."""

import logging
import os
import threading
import time
from typing import Any

from celery import Celery, beat, signals
from django.conf import settings
from django.db import close_old_connections

from kaireon import broker
from models_app.db import OUTAGES
from models_app.tasks import SWEEPS, Sweep, note_sweep

_HEARTBEAT_SECONDS = 3
SWEEP_QUEUE, JOB_QUEUE = "kaireon-sweeps", "kaireon-jobs"
logger = logging.getLogger(__name__)


class Scheduler(beat.Scheduler):
    """Schedules by the monotonic clock. Celery's own scheduler stalls if the system clock is set back.

    Every sweep is due at the start. A message that cannot be sent is dropped, since another will follow.
    """

    def setup_schedule(self) -> None:
        super().setup_schedule()
        self._due = dict.fromkeys(self.schedule, time.monotonic())

    def tick(self, *_: Any, **__: Any) -> float:
        """Sends a message for each sweep that is due. Returns the seconds until the next is."""
        for name, entry in self.schedule.items():
            if self._due[name] <= time.monotonic():
                self._due[name] = time.monotonic() + self.app.conf.beat_schedule[name]["schedule"]
                try:
                    self.apply_async(entry, producer=self.producer, advance=False)
                except beat.SchedulingError as error:
                    logger.warning("The broker is unavailable, so sweeps wait: %s", error.__context__)
        return min(self._due.values()) - time.monotonic()


# CELERY_* variables are meant for some other application, and Celery would prefer them to our settings.
for _name in [name for name in os.environ if name.startswith("CELERY_")]:
    del os.environ[_name]

# Celery's Django fix-up would reconnect to the database for every task, so it is turned off.
app = Celery("kaireon", fixups=[])
app.conf.update(
    broker.celery_settings(settings.BROKER_URL, settings.DATA_DIR),
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    task_default_queue=SWEEP_QUEUE,
    task_ignore_result=True,
    result_expires=None,
    worker_enable_remote_control=False,
    worker_redirect_stdouts=False,
    worker_cancel_long_running_tasks_on_connection_loss=True,  # affects no sweep; only silences a warning
)


@signals.setup_logging.connect
def _keep_djangos_logging(**_: Any) -> None:
    """Any receiver of this signal stops Celery from replacing the logging configuration."""


def schedule(sweep: Sweep) -> None:
    """Schedules the task `kaireon.<sweep name>`, which runs the sweep and stores its heartbeat."""
    free_slots, last_heartbeat = threading.Semaphore(sweep.at_once), -float("inf")

    @app.task(name=f"kaireon.{sweep.name}")
    def task() -> None:
        nonlocal last_heartbeat
        # A slow sweep must not take every thread from the others.
        if not free_slots.acquire(blocking=False):
            return
        try:
            close_old_connections()
            sweep.work()
            if time.monotonic() - last_heartbeat > _HEARTBEAT_SECONDS:
                note_sweep(sweep.name)
                last_heartbeat = time.monotonic()
        except OUTAGES as error:
            logger.warning("The sweep %s will try again: %s", sweep.name, error)
        except Exception:
            logger.exception("The sweep %s failed.", sweep.name)
        finally:
            free_slots.release()

    options = {
        "queue": JOB_QUEUE if sweep.is_long else SWEEP_QUEUE,
        # RabbitMQ drops a message after this long. Celery's `expires` would compare two machines' clocks.
        "expiration": max(sweep.every, 5),
        "confirm_timeout": broker.SILENCE_SECONDS,
    }
    app.conf.beat_schedule[sweep.name] = {"task": task.name, "schedule": sweep.every, "options": options}


for _sweep in SWEEPS:
    schedule(_sweep)
