"""Running totals from which a huge term can be taken back."""

from math import fsum


def add_exactly(*terms: float) -> tuple[float, float]:
    """The nearest float to the sum, and what that leaves out. Together they hold about 32 digits.

    >>> total, remainder = add_exactly(1e24, 25.0)
    >>> add_exactly(total, remainder, -1e24)
    (25.0, 0.0)
    """
    total = fsum(terms)
    return total, fsum([*terms, -total])
