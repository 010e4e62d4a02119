"""State that a forked process must not inherit: connections, threads, and locks that may be held."""

import os
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class PerProcess(Generic[T]):
    """One value for each process, made at first use. It goes by process id, as uWSGI runs no fork hooks."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._values: dict[int, T] = {}

    def get(self) -> T:
        process = os.getpid()
        if process not in self._values:
            self._values.setdefault(process, self._make())  # of racing threads, the first wins
            for ancestor in set(self._values) - {process}:
                self._values.pop(ancestor, None)
        return self._values[process]
