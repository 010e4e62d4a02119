"""The worker's processes: sweeps, long jobs and beat."""

import logging
import os
import signal
import socket
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from celery import beat
from celery.apps.worker import Worker
from celery.exceptions import SecurityWarning
from celery.worker import state
from django.core.management.base import CommandError

from kaireon import broker
from kaireon.celery import JOB_QUEUE, SWEEP_QUEUE, Scheduler, app
from models_app.tasks import SWEEPS

#: How long a shutdown waits for running sweeps and jobs. All are safe to interrupt, and will run again.
WORK_GRACE_SECONDS = 3
logger = logging.getLogger(__name__)


class _Worker(Worker):
    def install_platform_tweaks(self, worker: Any) -> None:
        """Replaces Celery's signal handlers, which print to the terminal and wait for jobs without limit."""
        signal.signal(signal.SIGTERM, _finish)


def _finish(*_: Any) -> None:
    # Waiting here blocks the thread that takes messages, so nothing new starts.
    deadline = time.monotonic() + WORK_GRACE_SECONDS
    while state.active_requests and time.monotonic() < deadline:
        time.sleep(0.02)
    os._exit(0)


def check_broker() -> None:
    if refusal := broker.refusal(app):
        raise CommandError(refusal)


def worker_processes() -> dict[str, Callable[[], None]]:
    return {
        # Enough threads for every sweep at once, plus one to discard messages for those already running.
        "sweeps": partial(
            _work, SWEEP_QUEUE, 1 + sum(each.at_once for each in SWEEPS if not each.is_long), 5
        ),
        "jobs": partial(_work, JOB_QUEUE, 3, 10),
        "beat": _beat,
    }


def _work(queue: str, threads: int, niceness: int) -> None:
    # The broker may have been down when the command checked it.
    while refusal := broker.refusal(app):
        logger.error(refusal)
        time.sleep(30)
    os.nice(niceness)
    # Celery's advice against running as root names an option that we do not have. Messages are only JSON.
    warnings.simplefilter("ignore", SecurityWarning)
    options: dict[str, Any] = {"without_gossip": True, "without_mingle": True, "without_heartbeat": True}
    name = f"{queue}-{os.getpid()}@{socket.gethostname()}"
    _Worker(
        app=app, hostname=name, queues=[queue], pool="threads", concurrency=threads, quiet=True, **options
    ).start()


def _beat() -> None:
    beat.Service(app, scheduler_cls=Scheduler).start()
