"""The processes of `serve` and `worker`."""

import os
import socket
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from django.conf import settings

from kaireon.celery import JOBS, SWEEPS, app
from kaireon.supervisor import GRACE_SECONDS, end_with_parent


def worker_processes() -> dict[str, Callable[[], None]]:
    app.loader.import_default_modules()
    return {"sweeps": partial(_work, SWEEPS, 6, 0), "jobs": partial(_work, JOBS, 3, 10), "beat": _beat}


def _work(queue: str, threads: int, niceness: int) -> None:
    os.nice(niceness)
    options: dict[str, Any] = {"without_gossip": True, "without_mingle": True, "without_heartbeat": True}
    name = f"{queue}-{os.getpid()}@{socket.gethostname()}"
    app.Worker(
        hostname=name, queues=[queue], pool="threads", concurrency=threads, quiet=True, **options
    ).start()


def _beat() -> None:
    app.Beat(quiet=True).run()


def serve_web(address: str, port: int, workers: int) -> None:
    from granian import Granian
    from granian.constants import HTTPModes, Interfaces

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
        log_dictconfig={**settings.LOGGING, "loggers": {"_granian": {"level": "WARNING"}}},
    )
    server.serve(target_loader=_load_application, wrap_loader=False)


def _load_application() -> Any:
    from kaireon.asgi import application

    end_with_parent()
    # Score gives up the interpreter at each query. This bounds its wait to get it back from a busy page.
    sys.setswitchinterval(0.0005)
    return application
