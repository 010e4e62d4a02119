"""What a decision has left to give back, and how much of its reward a refund takes."""

from collections.abc import Iterable
from enum import IntEnum
from fractions import Fraction
from math import fsum, isclose
from typing import NamedTuple

from models_app.core.accounting import NO_SALE, REFUND

#: What is left of an amount counts as nothing below this share of it, since 19.99 - 10 - 9.99 is not quite 0.
_ROUNDING = 1e-9


class Amount(NamedTuple):
    """An outcome that may be a sale or a refund. The fields are `Outcome`'s."""

    name: str
    conversion_value: float | None
    worth: float | None
    reason: str | None
    reward: float | None = None

    @property
    def is_sale(self) -> bool:
        """On a continuous model. One that earned nothing is a sale only if it was sent with a reward of 0."""
        if self.name == REFUND or self.conversion_value is None:
            return False
        return bool(self.worth) or (
            self.name not in NO_SALE and (self.worth is None or self.reward is not None)
        )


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
        for amount in amounts:
            name, value, worth, reason, _ = amount
            in_time = reason not in ("early", "late")
            if name == REFUND and in_time:
                refunds.append((-(value or 0), worth or 0))
            elif amount.is_sale:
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


class Likeness(IntEnum):
    """How surely a decision of a binary model had a purchase, the surest first."""

    PURCHASE = 0  # an outcome named convert or purchase
    OWN_SUCCESS = 1  # a reward alone, or a rewarded name of the model's own
    OWN_OUTCOME = 2  # any other name of its own, such as one that only a metric has
    SUCCESS = 3  # such as a click


class Purchases(NamedTuple):
    """What a refund can find in a decision of a binary model, whose purchases need no amounts."""

    likeness: Likeness
    #: The purchases that have had no refund, and their conversionValue less refunds if they had any.
    number_left: int
    paid_left: float | None

    @classmethod
    def of(cls, amounts: Iterable[Amount], reward: float) -> "Purchases | None":
        """None if the decision had nothing that could be refunded."""
        counted = [each for each in amounts if each.reason != "early"]
        refunds = [each.conversion_value for each in counted if each.name == REFUND]
        graded = [
            (grade, each.conversion_value) for each in counted if (grade := _likeness(each)) is not None
        ]
        if not graded:
            return cls(Likeness.SUCCESS, 1 - len(refunds), None) if reward > 0 else None
        likeness = min(grade for grade, _ in graded)
        values = [value for grade, value in graded if grade == likeness]
        are_known = None not in values and None not in refunds
        left = fsum(filter(None, values)) - fsum(filter(None, refunds)) if are_known else None
        return cls(likeness, len(values) - len(refunds), left)

    def covers(self, amount: float | None) -> bool:
        if amount is None or self.paid_left is None:
            return self.number_left > 0
        return self.paid_left >= amount * (1 - _ROUNDING)


def _likeness(outcome: Amount) -> Likeness | None:
    if outcome.name in NO_SALE or outcome.name == REFUND:
        return None
    if outcome.name in ("convert", "purchase"):
        return Likeness.PURCHASE
    return Likeness.OWN_SUCCESS if outcome.worth else Likeness.OWN_OUTCOME if outcome.name else None


def _sums(pairs: list[tuple[float, float]]) -> tuple[float, float]:
    return fsum(pair[0] for pair in pairs), fsum(pair[1] for pair in pairs)
