"""Tables and constraints, by topic."""

from models_app.models import health, imports, secret
from models_app.models.access import ABILITIES, ApiKey, Role, User
from models_app.models.bandits import AlgorithmModel, Arm
from models_app.models.history import AuditEntry, RetractedDecision, Retraction, Snapshot
from models_app.models.jobs import Heartbeat, Job, JobChunk
from models_app.models.ledger import Decision, EligibleSet, Outcome, ScoreKey, StaleSecond
from models_app.models.receipts import RefusedOutcome, Tally

__all__ = [
    "ABILITIES",


    "AlgorithmModel",
    "ApiKey",
    "Arm",
    "AuditEntry",
    "Decision",
    "EligibleSet",
    "Heartbeat",
    "Job",
    "JobChunk",
    "Outcome",
    "RefusedOutcome",
    "RetractedDecision",
    "Retraction",
    "Role",
    "ScoreKey",
    "Snapshot",
    "StaleSecond",
    "Tally",
    "User",
    "health",
    "imports",
    "secret",
]  # fmt: skip
