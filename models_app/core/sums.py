"""Compensated summation, so that subtracting a huge reward from a total does not lose the small ones."""

from math import fsum


def add_exactly(*terms: float) -> tuple[float, float]:
    """The sum rounded to a float, and the rounding error. Together they hold about 32 digits.

    >>> total, remainder = add_exactly(1e24, 25.0)
    >>> add_exactly(total, remainder, -1e24)
    (25.0, 0.0)
    """
    total = fsum(terms)
    return total, fsum([*terms, -total])
