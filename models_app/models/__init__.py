"""Tables and constraints, by topic."""

from models_app.models.access import ABILITIES, ApiKey, Role, SharedSecret, Submission, User
from models_app.models.bandits import AlgorithmModel, Arm, Payload, WaitCount
from models_app.models.due import Due
from models_app.models.feed import FeedEntry, FeedWriter, RepairedBatch, RepairEvent
from models_app.models.health import Alert, AnnouncedFindings, Diagnosis
from models_app.models.history import (
    AuditEntry,
    BalanceRepair,
    Import,
    RepairRun,
    RetractedDecision,
    Retraction,
)
from models_app.models.jobs import Heartbeat, Job, JobChunk
from models_app.models.learning import Fit, Level, Period
from models_app.models.ledger import Decision, EligibleSet, Outcome, ScoreKey
from models_app.models.outcome_lists import AssignedList, FileAnswers, ListedOutcome, UploadedList
from models_app.models.pruning import FingerprintPage, PrunedTotal, Pruning
from models_app.models.receipts import RefusedOutcome, Tally
from models_app.models.snapshots import Snapshot, SnapshotPart
from models_app.models.usage import Usage
