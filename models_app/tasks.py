"""The worker's periodic tasks, called sweeps.

Each finds its work in the database, so it is safe to run one twice, late or on two machines.
"""

from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from django.conf import settings
from django.utils import timezone

from models_app.alerts.delivery import send_alerts
from models_app.health.heartbeats import WORKER_SILENCE
from models_app.jobs import Handler, run_next_job
from models_app.lab.jobs import run_advice, run_comparison
from models_app.models import Heartbeat
from models_app.repairs.resuming import resume_repairs
from models_app.retention.space import reclaim_space
from models_app.transfers.jobs import run_file_job
from models_app.worker.clock_steps import follow_the_clock
from models_app.worker.housekeeping import tidy
from models_app.worker.schedule import refresh_due_models

#: Queued jobs hold these names, so changing one takes a migration.
HANDLERS: dict[str, Handler] = {"files": run_file_job, "comparison": run_comparison, "advice": run_advice}


class Sweep(NamedTuple):
    """A periodic background task."""

    name: str
    work: Callable[[], object]
    every: float  # seconds
    without_it: str  # what suffers if the sweep stops, in words for the finding `worker_stopped`
    may_take: float = 60  # seconds that one run may last before the sweep counts as stalled
    at_once: int = 1  # how many runs may overlap in one process
    is_long: bool = False  # it gets a process of its own, so that it never holds up the others

    def heartbeat(self, at: datetime) -> Heartbeat:
        return Heartbeat(self.name, at, 2 * self.every + self.may_take, self.without_it)


def run_jobs() -> None:
    while run_next_job(HANDLERS):
        pass


SWEEPS = (
    Sweep(
        "refresh",
        refresh_due_models,
        min(settings.SNAPSHOT_SECONDS, 1),
        "fits, charts, findings, snapshots, finishing and pruning stand still",
        may_take=120,
    ),
    Sweep("repairs", resume_repairs, 1, "long repairs that were cut short are not finished", may_take=900),
    Sweep("alerts", send_alerts, min(settings.SNAPSHOT_SECONDS, 5), "alerts are delayed"),
    Sweep("vacuum", reclaim_space, 3, "the space of pruned rows is reused later", may_take=900),
    Sweep("clock", follow_the_clock, 5, "work can stall if the clock is set back"),
    Sweep("housekeeping", tidy, 300, "old files and sessions are not deleted", may_take=900),
    Sweep("jobs", run_jobs, 1, "file runs and lab jobs wait", may_take=30, at_once=2, is_long=True),
)


def note_sweep(name: str) -> None:
    """Stores this sweep's heartbeat.

    When the worker has just started, the other sweeps have had no time to run, and would look stalled. So
    they all get a heartbeat then, as does any sweep that has never had one.
    """
    now = timezone.now()
    known = dict(Heartbeat.objects.values_list("sweep", "at"))
    if all(at < now - WORKER_SILENCE for at in known.values()):
        known = {}
    Heartbeat.objects.bulk_create(
        [each.heartbeat(now) for each in SWEEPS if each.name == name or each.name not in known],
        update_conflicts=True,
        unique_fields=["sweep"],
        update_fields=["at", "overdue_after", "without_it"],
    )
