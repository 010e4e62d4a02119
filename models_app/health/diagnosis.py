"""Works out the findings that need a model's periods, and stores them. Pages never scan the ledger."""

from dataclasses import asdict

from models_app.catalog.due import earliest
from models_app.core import clock
from models_app.core.inference.findings import ledger_findings
from models_app.core.inference.findings.tracking import turning_points
from models_app.health.assessments import LOOK_AGAIN
from models_app.health.history import read_history
from models_app.learning.lease import Lease
from models_app.learning.period_queries import recent_periods
from models_app.learning.standings import ModelArms


def diagnose(lease: Lease, arms: ModelArms) -> int | None:
    """Stores the findings and the lift's sums. Returns when they may change without traffic, if ever."""
    started = clock.now()
    raised = [(found["code"], found["offer_id"]) for found in lease.read().findings]
    history = read_history(arms, recent_periods(arms.model, len(arms.rows)), raised)
    findings = [asdict(finding) for finding in ledger_findings(history)]
    lease.update(
        diagnosed_at=clock.now(),
        since=arms.last_reset,
        findings=findings,
        lift_sums=history.total.lift.tolist(),
    )
    ageing_until = min(history.samples.ageing_until, history.now + LOOK_AGAIN)
    return earliest([*turning_points(history), ageing_until], after=started)
