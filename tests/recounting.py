from models_app.core.accounting import NO_WAIT, NO_WAIT_IMPRESSED
from models_app.db import sql
from models_app.ledger.verify import recount
from models_app.models.counting import NOT_EXCLUDED_SQL

_WITHOUT_A_WAIT = f"""SELECT d.arm_id,
        CASE WHEN impressed THEN {NO_WAIT_IMPRESSED} ELSE {NO_WAIT} END, COUNT(*)
    FROM models_app_decision d JOIN models_app_arm a ON a.id = d.arm_id AND a.epoch = d.epoch
    WHERE NOT settled AND due_at IS NULL AND {NOT_EXCLUDED_SQL} GROUP BY 1, 2"""
_COUNTED = f"""SELECT w.arm_id, due_at, SUM(decisions)
    FROM models_app_waitcount w JOIN models_app_arm a ON a.id = w.arm_id AND a.epoch = w.epoch
    WHERE due_at >= {NO_WAIT_IMPRESSED} GROUP BY 1, 2 HAVING SUM(decisions) <> 0"""


def differences():
    """The arms whose totals are not the ledger's, and any wrong count of decisions without a due time."""
    miscounted = set(sql.select(_WITHOUT_A_WAIT)) ^ set(sql.select(_COUNTED))
    return [arm for arm in recount() if not arm.agrees] + sorted(miscounted)
