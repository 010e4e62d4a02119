"""Progress callbacks for long-running work."""

from collections.abc import Callable

#: Called with the fraction of the work that is done, from 0 to 1.
Progress = Callable[[float], None]


def no_progress(share: float) -> None:
    """The default callback, which ignores progress."""


def part(progress: Progress, index: int, count: int) -> Progress:
    """A callback for part `index` of `count` equal parts, which reports to the overall `progress`."""
    return lambda share: progress((index + share) / count)
