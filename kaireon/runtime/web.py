"""The web server, which starts the processes that answer requests."""

import copy

from django.conf import settings

from kaireon.runtime.supervisor import GRACE_SECONDS


def serve_web(address: str, port: int, workers: int) -> None:
    from granian import Granian
    from granian.constants import HTTPModes, Interfaces
    from granian.log import LogLevels

    from kaireon.runtime.web_process import load_application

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
    server.serve(target_loader=load_application, wrap_loader=False)
