from models_app.core import clock
from models_app.core.accounting import NO_WAIT, NO_WAIT_IMPRESSED
from models_app.db import sql
from models_app.ledger.verify import recount
from models_app.models.counting import NOT_EXCLUDED_SQL

# Overdue counts may have been folded into their arms, so only those of the future can be compared.
_IN_THE_LEDGER = f"""SELECT d.arm_id, COALESCE(due_at, CASE WHEN impressed THEN {NO_WAIT_IMPRESSED} ELSE {NO_WAIT} END), COUNT(*)
    FROM models_app_decision d JOIN models_app_arm a ON a.id = d.arm_id AND a.epoch = d.epoch
    WHERE NOT settled AND {NOT_EXCLUDED_SQL} AND (due_at IS NULL OR due_at > $bigint) GROUP BY 1, 2"""
_COUNTED = """SELECT w.arm_id, due_at, SUM(decisions)
    FROM models_app_waitcount w JOIN models_app_arm a ON a.id = w.arm_id AND a.epoch = w.epoch
    WHERE due_at > $bigint GROUP BY 1, 2 HAVING SUM(decisions) <> 0"""


def differences():
    """The arms whose totals are not the ledger's, and the wait counts that are not."""
    now = clock.now()
    waits = set(sql.select(_IN_THE_LEDGER, now)) ^ set(sql.select(_COUNTED, now))
    return [arm for arm in recount() if not arm.agrees] + sorted(waits)
