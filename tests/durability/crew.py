"""The threads of a trial: some do its work, and others repeat a task until those are done."""

import threading
from concurrent.futures import ThreadPoolExecutor


class Crew:
    """If one thread fails, the others stop too, and `run` raises the error of the one that failed."""

    def __init__(self, api):
        self.api, self._over = api, threading.Event()

    def run(self, main, beside, gates=()):
        """Each of `beside` is a task and its pause in seconds. `gates` are the barriers that `main` uses."""
        self._over.clear()
        with ThreadPoolExecutor(len(main) + len(beside)) as pool:
            working = [pool.submit(self._guarded, gates, work) for work in main]
            repeating = [pool.submit(self._guarded, gates, self._repeat, *each) for each in beside]
            try:
                for future in working:
                    future.result()
            finally:
                self._over.set()
            for future in repeating:
                future.result()

    def wait_until(self, check):
        while not check():
            if self._over.wait(0.005):
                raise threading.BrokenBarrierError

    def _repeat(self, work, pause):
        work()
        while not self._over.wait(pause):
            work()

    def _guarded(self, gates, work, *arguments):
        try:
            work(*arguments)
        except threading.BrokenBarrierError:
            assert self.api.abandoned.is_set()  # the thread that failed reports why
        except BaseException:
            self.api.abandoned.set()
            self.api.may_retry.set()
            self._over.set()
            for gate in gates:
                gate.abort()
            raise
