"""The Celery application, which reminds workers to run the sweeps."""

import logging
import threading
import time
from datetime import timedelta
from typing import Any

from celery import Celery, beat, signals
from django.conf import settings
from django.db import close_old_connections
from kombu.transport import filesystem, virtual

from models_app.db import OUTAGES
from models_app.housekeeping import note_sweep
from models_app.tasks import SWEEPS, Sweep

_NOTE_SECONDS = 3
SWEEP_QUEUE, JOB_QUEUE = "kaireon-sweeps", "kaireon-jobs"
logger = logging.getLogger(__name__)


class FolderChannel(filesystem.Channel):
    # kombu keeps bindings in files for fanout, which we do not use, and one process can read such a file
    # while another is still creating it.
    supports_fanout = False
    get_table = virtual.Channel.get_table  # type: ignore[assignment]

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        try:
            return super()._get(queue)
        except ValueError:
            # kombu can pick a file up before it is written, which would stop the worker. The message was
            # only a reminder to sweep, and the next one is on its way.
            raise virtual.Empty from None


class FolderTransport(filesystem.Transport):
    Channel = FolderChannel


class Scheduler(beat.Scheduler):
    """Every sweep is due at the start, and a reminder that cannot be sent is dropped."""

    def setup_schedule(self) -> None:
        super().setup_schedule()
        for entry in self.schedule.values():
            entry.last_run_at = entry.default_now() - timedelta(days=2)

    def apply_entry(self, entry: Any, producer: Any = None) -> None:
        try:
            self.apply_async(entry, producer=producer, advance=False)
        except beat.SchedulingError as error:
            logger.warning("The broker is unavailable, so sweeps wait: %s", error.__context__)


# Celery's Django fix-up would reconnect to the database for every task, so sweeps tend their own connections.
app = Celery("kaireon", fixups=[])
app.conf.update(
    broker_url=settings.BROKER_URL,
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    task_default_queue=SWEEP_QUEUE,
    task_ignore_result=True,
    result_expires=None,
    worker_enable_remote_control=False,
    worker_redirect_stdouts=False,
    worker_cancel_long_running_tasks_on_connection_loss=True,  # it touches no task of ours; False warns
    beat_max_loop_interval=1,
)
if settings.BROKER_URL is None:
    _folder = settings.DATA_DIR / "queue"
    _folder.mkdir(exist_ok=True)
    app.conf.update(
        broker_url="filesystem://localhost",
        broker_transport=f"{__name__}:FolderTransport",
        broker_transport_options={
            "data_folder_in": str(_folder),
            "data_folder_out": str(_folder),
            "polling_interval": 0.2,
        },
    )


@signals.setup_logging.connect
def _keep_djangos_logging(**_: Any) -> None:
    """Any receiver of this signal stops Celery from replacing the logging configuration."""


def schedule(sweep: Sweep) -> None:
    """Registers the task `kaireon.<its name>`, which notes each run under that name."""
    places, noted = threading.Semaphore(sweep.at_once), -float("inf")

    @app.task(name=f"kaireon.{sweep.name}")
    def task() -> None:
        nonlocal noted
        # A slow sweep must not take every thread from the others.
        if not places.acquire(blocking=False):
            return
        try:
            close_old_connections()
            sweep.work()
            if time.monotonic() - noted > _NOTE_SECONDS:
                note_sweep(sweep.name)
                noted = time.monotonic()
        except OUTAGES as error:
            logger.warning("The sweep %s will try again: %s", sweep.name, error)
        except Exception:
            logger.exception("The sweep %s failed.", sweep.name)
        finally:
            places.release()

    # Messages expire, so a stopped worker comes back to no backlog of them.
    options = {"queue": JOB_QUEUE if sweep.is_long else SWEEP_QUEUE, "expires": max(sweep.every, 5)}
    app.conf.beat_schedule[sweep.name] = {"task": task.name, "schedule": sweep.every, "options": options}


for _sweep in SWEEPS:
    schedule(_sweep)
