"""The processes of `serve` and `worker`."""

import copy
import gc
import os
import signal
import socket
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from celery import beat
from celery.apps.worker import Worker
from celery.exceptions import SecurityWarning
from celery.worker import state
from django.conf import settings

from kaireon.celery import JOB_QUEUE, SWEEP_QUEUE, Scheduler, app
from kaireon.runtime.supervisor import GRACE_SECONDS, end_with_parent

#: How long a stop waits for running sweeps and jobs. Any of them is safe to cut off, and runs again.
WORK_GRACE_SECONDS = 3


class _Worker(Worker):
    def install_platform_tweaks(self, worker: Any) -> None:
        """Celery's own handlers print to the terminal, and wait for a job however long it takes."""
        signal.signal(signal.SIGTERM, _finish)


def _finish(*_: Any) -> None:
    # Waiting here blocks the thread that takes messages, so nothing new starts.
    deadline = time.monotonic() + WORK_GRACE_SECONDS
    while state.active_requests and time.monotonic() < deadline:
        time.sleep(0.02)
    os._exit(0)


def worker_processes() -> dict[str, Callable[[], None]]:
    return {
        "sweeps": partial(_work, SWEEP_QUEUE, 8, 0),
        "jobs": partial(_work, JOB_QUEUE, 3, 10),
        "beat": _beat,
    }


def _work(queue: str, threads: int, niceness: int) -> None:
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


def serve_web(address: str, port: int, workers: int) -> None:
    from granian import Granian
    from granian.constants import HTTPModes, Interfaces
    from granian.log import LogLevels

    server = Granian(
        "kaireon.asgi:application",
        address=address,
        port=port,
        interface=Interfaces.ASGINL,
        http=HTTPModes.http1,
        websockets=False,
        workers=workers,
        backlog=4096,
        respawn_failed_workers=True,
        workers_kill_timeout=GRACE_SECONDS - 2,
        log_level=LogLevels.error,
        log_dictconfig=copy.deepcopy(settings.LOGGING),
    )
    server.serve(target_loader=_load_application, wrap_loader=False)


def _load_application() -> Any:
    # Until this process serves, it has its parent's handler, which would swallow the signal.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    from kaireon.asgi import application
    from models_app.health.alerts import start_watchdog

    end_with_parent()
    start_watchdog()
    # Score gives up the interpreter at each query. This bounds its wait to get it back from a busy page.
    sys.setswitchinterval(0.0005)
    # A bulk call makes thousands of short-lived objects, which the collector would keep going through.
    gc.freeze()
    gc.set_threshold(50_000)
    return application
