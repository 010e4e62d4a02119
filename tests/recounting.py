from models_app.db import sql
from models_app.ledger.verify import recount

_WITHOUT_A_WAIT = """SELECT model_id, decided_at / 1000, due_at FROM models_app_decision
    WHERE due_at IS NOT NULL EXCEPT SELECT model_id, millisecond, due_at FROM models_app_wait"""


def differences():
    """The arms whose totals are not the ledger's, and the due times that no sweep would find."""
    return [arm for arm in recount() if not arm.agrees] + sql.select(_WITHOUT_A_WAIT)
