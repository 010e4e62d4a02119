"""Recounts arms from the ledger, and from the totals of what was pruned.

Every decision that has a due time must be either in a wait count or in its arm's stored pulls. That holds
whatever the time is, so the check does not depend on the clock.
"""

from dataclasses import dataclass

from django.db import connection

from models_app.core import clock
from models_app.core.accounting import NO_WAIT_IMPRESSED
from models_app.db.functions import Square
from models_app.models.counting import NOT_EXCLUDED_SQL

# A single statement reads one snapshot, so live traffic cannot make the ledger and the totals disagree.
_RECOUNT = f"""
SELECT m.key, a.id, a.offer_id, a.epoch, a.pulls + COALESCE(w.overdue, 0), a.total_reward, a.total_squares,
       a.opening_pulls + COALESCE(d.pulls, 0) + COALESCE(p.pulls, 0) - COALESCE(w.waiting, 0),
       a.opening_reward + COALESCE(d.reward, 0) + COALESCE(p.reward, 0),
       COALESCE(a.opening_squares, 0) + COALESCE(d.squares, 0) + COALESCE(p.squares, 0),
       ABS(a.opening_reward) + COALESCE(d.volume, 0) + COALESCE(p.volume, 0), a.peak_reward
FROM models_app_arm a
JOIN models_app_algorithmmodel m ON m.id = a.model_id
LEFT JOIN (
    SELECT arm_id, epoch, COUNT(*) AS pulls, SUM(reward) AS reward, SUM(ABS(reward)) AS volume,
           SUM({Square.sql("reward")}) AS squares
    FROM models_app_decision d
    WHERE (settled OR due_at IS NOT NULL) AND {NOT_EXCLUDED_SQL} AND model_id BETWEEN %(low)s AND %(high)s
    GROUP BY arm_id, epoch
) d ON d.arm_id = a.id AND d.epoch = a.epoch
LEFT JOIN (
    SELECT arm_id, epoch,
           CAST(SUM(CASE WHEN due_at <= %(now)s THEN decisions END) AS bigint) AS overdue,
           CAST(SUM(CASE WHEN due_at > %(now)s THEN decisions END) AS bigint) AS waiting
    FROM models_app_waitcount WHERE due_at < {NO_WAIT_IMPRESSED} AND model_id BETWEEN %(low)s AND %(high)s
    GROUP BY arm_id, epoch
) w ON w.arm_id = a.id AND w.epoch = a.epoch
LEFT JOIN models_app_prunedtotal p ON p.arm_id = a.id AND p.epoch = a.epoch
WHERE m.id BETWEEN %(low)s AND %(high)s
ORDER BY m.key, a.id
"""


@dataclass(frozen=True)
class Recount:
    """An arm's stored totals, and the same totals recounted from the ledger."""

    model_key: str
    arm_id: int
    offer_id: str
    epoch: int
    pulls: int
    reward: float
    squares: float
    ledger_pulls: int
    ledger_reward: float
    ledger_squares: float
    volume: float
    peak: float

    @property
    def agrees(self) -> bool:
        """Whether pulls match exactly, and the sums match to within floating-point rounding.

        The stored totals hold about 32 digits, so a huge reward that was added and later removed (`peak`)
        widens the tolerance only slightly.
        """
        return (
            self.pulls == self.ledger_pulls
            and abs(self.reward - self.ledger_reward) <= 1e-9 * (1 + self.volume)
            and abs(self.squares - self.ledger_squares)
            <= 1e-9 * (1 + self.ledger_squares) + 1e-26 * self.peak**2
        )


def recount(model_id: int | None = None) -> list[Recount]:
    """Recounts every arm of one model, or of all models."""
    low, high = (0, 2**62) if model_id is None else (model_id, model_id)
    with connection.cursor() as cursor:
        cursor.execute(_RECOUNT, {"low": low, "high": high, "now": clock.now()})
        return [Recount(*row) for row in cursor.fetchall()]
