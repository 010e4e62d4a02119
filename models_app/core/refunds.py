"""What a decision has left to give back, and how much of its reward a refund takes."""

from collections.abc import Iterable
from fractions import Fraction
from math import fsum, isclose
from typing import NamedTuple

from models_app.core.accounting import NO_SALE, REFUND

#: What is left of an amount counts as nothing below this share of it, since 19.99 - 10 - 9.99 is not quite 0.
_ROUNDING = 1e-9


class Amount(NamedTuple):
    """A refund, or another outcome that carried a conversionValue. The fields are `Outcome`'s."""

    name: str
    conversion_value: float | None
    worth: float | None
    reason: str | None


class Balance(NamedTuple):
    """A decision's conversionValues and the reward that they earned: in all, and less its refunds."""

    paid: float
    earned: float
    paid_left: float
    earned_left: float
    late_left: float  # of purchases that came too late to earn anything, which are in none of the others

    @classmethod
    def of(cls, amounts: Iterable[Amount]) -> "Balance":
        sales, refunds, late, of_late = (list[tuple[float, float]]() for _ in range(4))
        for name, value, worth, reason in amounts:
            in_time = reason not in ("early", "late")
            if name == REFUND and in_time:
                refunds.append((-(value or 0), worth or 0))
            elif name != REFUND and (worth or name not in NO_SALE):
                (sales if in_time else late).append((value or 0, worth or 0))
        if late:  # a refund that took nothing was for one of those
            of_late = [each for each in refunds if not each[1]]
            refunds = [each for each in refunds if each[1]]
        return cls(*_sums(sales), *_sums(sales + refunds), _sums(late + of_late)[0])

    @property
    def has_amount(self) -> bool:
        return self._has_counted_amount or self.late_left > _ROUNDING

    @property
    def _has_counted_amount(self) -> bool:
        return self.paid_left > _ROUNDING * abs(self.paid)

    def covers(self, amount: float) -> bool:
        return self.paid_left + max(self.late_left, 0) >= amount * (1 - _ROUNDING)

    def reward_for(self, amount: float) -> float:
        """The reward that a refund of this conversionValue takes back.

        >>> Balance.of([Amount("purchase", 80, 16, None)]).reward_for(20)
        4.0
        """
        if self.late_left > _ROUNDING:
            fits_only_the_late = self.paid_left < amount <= self.late_left or not self._has_counted_amount
            if fits_only_the_late or isclose(amount, self.late_left):
                return 0
            amount = min(amount, self.paid_left)
        left = self.paid_left, self.earned_left
        paid, earned = left if self._has_counted_amount else (self.paid, self.earned)
        if paid <= 0:  # its rewards were sent without a conversionValue, so they are the amounts
            return amount
        if isclose(amount, paid):  # exactly, so that refunds in parts leave no rounding behind
            return earned
        most = Fraction(max(amount, abs(earned)))  # so that a large refund of a tiny sale cannot overflow
        return float(min(max(Fraction(amount) / Fraction(paid) * Fraction(earned), -most), most))


def _sums(pairs: list[tuple[float, float]]) -> tuple[float, float]:
    return fsum(pair[0] for pair in pairs), fsum(pair[1] for pair in pairs)
