"""Tables and constraints, by topic."""

from models_app.models import imports, insight, secret
from models_app.models.access import ABILITIES, ApiKey, Role, User
from models_app.models.bandits import AlgorithmModel, Arm
from models_app.models.history import AuditEntry, RetractedDecision, Retraction, Snapshot
from models_app.models.ledger import COUNTED, INCLUDED, Decision, EligibleSet, Outcome, ScoreKey, StaleSecond
from models_app.models.receipts import Bounce, Tally
from models_app.models.work import Heartbeat, Job, JobChunk

__all__ = [
    "ABILITIES", "COUNTED", "INCLUDED", "AlgorithmModel", "ApiKey", "Arm", "AuditEntry", "Bounce", "Decision",
    "EligibleSet", "Heartbeat", "Job", "JobChunk", "Outcome", "RetractedDecision", "Retraction", "Role",
    "ScoreKey", "Snapshot", "StaleSecond", "Tally", "User", "imports", "insight", "secret",
]  # fmt: skip
