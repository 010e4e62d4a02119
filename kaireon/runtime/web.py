"""The web server. A web process that is not forked imports this file before Django is set up."""

import copy
import gc
import signal
from typing import Any

from django.conf import settings

from kaireon.logs import log_uncaught
from kaireon.runtime.supervisor import GRACE_SECONDS, end_with_parent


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
    # Until it serves, this process has its parent's SIGTERM handler, which would swallow the signal.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    from kaireon.asgi import application
    from models_app.alerts.delivery import start_watchdog

    log_uncaught()
    end_with_parent()
    start_watchdog()
    # A bulk call makes thousands of short-lived objects, which the collector would keep going through.
    gc.freeze()
    gc.set_threshold(50_000)
    return application
