"""Runs a service's processes: starts them, starts again one that dies, and stops them all on a signal."""

import gc
import logging
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping
from multiprocessing.process import BaseProcess

import django
from django.db import connections

from kaireon.logs import log_uncaught
from kaireon.runtime.memory import share_one_heap

GRACE_SECONDS = 15
START_METHOD = "fork" if sys.platform == "linux" else "spawn"  # macOS's libraries do not survive a fork
_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
logger = logging.getLogger(__name__)


def supervise(targets: Mapping[str, Callable[[], None]], announce: Callable[[], bool] = lambda: True) -> None:
    """Keeps the child processes running, and restarts any that exits, until a signal stops them all.

    `announce` tells the operator that the service is ready, and is polled until it returns True.
    """
    stopping: list[int] = []
    for signum in _STOPS:
        if signum != signal.SIGHUP or signal.getsignal(signum) != signal.SIG_IGN:  # as under nohup
            signal.signal(signum, lambda received, _: stopping.append(received))
    # Forked children share the memory loaded so far. Freezing keeps the collector from dirtying its pages.
    multiprocessing.set_start_method(START_METHOD, force=True)
    connections.close_all()
    gc.freeze()
    children = {name: _start(name, target) for name, target in targets.items()}
    announced = False
    try:
        while not stopping:
            announced = announced or announce()
            time.sleep(0.1)
            for name, child in children.items():
                if not child.is_alive() and not stopping:
                    logger.error(
                        "The %s process ended with code %s. Starting it again.", name, child.exitcode
                    )
                    time.sleep(1)
                    children[name] = _start(name, targets[name])
    finally:
        _stop(list(children.values()))


def end_with_parent() -> None:
    """Stops this process if its parent is killed, so that no orphan keeps the port."""
    parent = multiprocessing.parent_process()
    if parent is None:
        return

    def watch() -> None:
        while os.getppid() == parent.pid:
            time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(GRACE_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _start(name: str, target: Callable[[], None]) -> BaseProcess:
    sys.stdout.flush()
    # Pass the target pickled, because a spawned child can import it only after setting up Django.
    child = multiprocessing.Process(target=_run, args=(pickle.dumps(target),), name=name)
    # Block signals until the child has replaced the handlers that it inherits.
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
    try:
        child.start()
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)
    return child


def _run(target: bytes) -> None:
    # A terminal signals every process. Children ignore that, and wait for the supervisor's SIGTERM.
    # The other signals stay blocked, since Granian sets handlers of its own for them.
    for signum in _STOPS:
        signal.signal(signum, signal.SIG_DFL if signum == signal.SIGTERM else signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    share_one_heap()
    django.setup()
    log_uncaught()
    end_with_parent()
    try:
        pickle.loads(target)()
    except Exception:
        logger.exception("The %s process failed.", multiprocessing.current_process().name)
        sys.exit(1)


def _stop(children: list[BaseProcess]) -> None:
    for child in children:
        child.terminate()
    deadline = time.monotonic() + GRACE_SECONDS
    for child in children:
        child.join(max(deadline - time.monotonic(), 0))
        child.kill()
        child.join()
