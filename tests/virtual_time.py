"""An event loop whose clock jumps to the next timer, so that a test of scheduling is exact and quick."""

import asyncio
import selectors
from concurrent.futures import ThreadPoolExecutor


class _Clock(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "Every task waits, and no timer is set."
        self.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    """It also stands in for the `time` module. Work takes only the time that it passes to `spend`."""

    def __init__(self):
        self._clock, self._spent, self._in_a_thread = _Clock(), 0.0, False
        super().__init__(self._clock)

    def time(self):
        return self._clock.now

    monotonic = time

    def thread_time(self):
        return self._spent

    def spend(self, seconds):
        self._spent += seconds
        if not self._in_a_thread:
            self._clock.now += seconds

    def run_in_executor(self, executor, function, *arguments):
        before, future, self._in_a_thread = self._spent, self.create_future(), True
        result, self._in_a_thread = function(*arguments), False
        self.call_later(self._spent - before, future.set_result, result)
        return future

    def play(self, coroutine):
        def run():
            with asyncio.Runner(loop_factory=lambda: self) as runner:
                return runner.run(coroutine)

        # In a thread, because a browser test may have left an event loop running in this one.
        with ThreadPoolExecutor(1) as executor:
            return executor.submit(run).result()
