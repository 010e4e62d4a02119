"""A process that answers requests. One that is not forked imports this file before Django is set up."""

import asyncio
import gc
import signal
from collections.abc import Callable
from typing import Any, TypeVarTuple

import uvloop
from granian import loops

from kaireon.logs import log_uncaught
from kaireon.runtime.supervisor import end_with_parent

Ts = TypeVarTuple("Ts")


class StopOnceLoop(uvloop.Loop):
    """Passes on only the first signal, since Granian can deadlock if it is told to stop while it stops.

    A service manager such as systemd signals every process, and then each parent signals its children.
    """

    _is_stopping = False

    def add_signal_handler(self, sig: int, callback: Callable[[*Ts], object], *args: *Ts) -> None:
        def stop() -> None:
            if not self._is_stopping:
                self._is_stopping = True
                callback(*args)

        super().add_signal_handler(sig, stop)


@loops.register("auto")
def _new_loop() -> asyncio.AbstractEventLoop:
    asyncio.set_event_loop(loop := StopOnceLoop())
    return loop


def load_application() -> Any:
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
