"""How long work tells its caller how far it has come."""

from collections.abc import Callable

#: Is told the share of the work that is done, from 0 to 1.
Progress = Callable[[float], None]


def no_progress(share: float) -> None:
    """For work that nobody watches."""


def part(progress: Progress, index: int, count: int) -> Progress:
    """The progress of one of several equal parts of the work."""
    return lambda share: progress((index + share) / count)
