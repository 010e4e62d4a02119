"""Tables and constraints, by topic."""

from models_app.models.access import ABILITIES, ApiKey, Role, SharedSecret, Submission, User
from models_app.models.bandits import AlgorithmModel, Arm, Payload
from models_app.models.feed import FeedEntry, RepairedBatch, RepairEvent
from models_app.models.health import (
    Alert,
    AnnouncedFindings,
    AssignedList,
    Diagnosis,
    Fit,
    Level,
    Period,
    Summary,
)
from models_app.models.history import (
    AuditEntry,
    BalanceRepair,
    Import,
    RetractedDecision,
    Retraction,
)
from models_app.models.jobs import Heartbeat, Job, JobChunk
from models_app.models.ledger import (
    Decision,
    EligibleSet,
    Outcome,
    ScoreKey,
    SilenceBacklog,
    SilenceWatch,
    StaleSecond,
    Wait,
)
from models_app.models.outcome_lists import ListedOutcome, UploadedList
from models_app.models.pruning import FingerprintPage, PrunedTotal, Pruning, Remnant
from models_app.models.receipts import RefusedOutcome, Tally
from models_app.models.snapshots import Snapshot, SnapshotPart
from models_app.models.sweeps import Bookmark, Change, Lane, Visit
