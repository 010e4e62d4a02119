"""The worker's sweeps. Each finds its work in the database, and can run twice, late or on two machines."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

from models_app.clock_steps import follow_the_clock
from models_app.health.alerts import announce_findings, send_alerts
from models_app.health.finishing import finish_models
from models_app.health.fits import fit_models
from models_app.health.summaries import summarise_models
from models_app.health.sweep import diagnose_models
from models_app.health.worker import DUTIES
from models_app.housekeeping import tidy
from models_app.jobs import Handler, run_next_job
from models_app.lab.jobs import run_advice, run_comparison
from models_app.ledger.silence import count_silence
from models_app.repairs.retractions import finish_retractions
from models_app.repairs.snapshots import snapshot_changed_models
from models_app.repairs.undo import finish_undos
from models_app.retention.sweep import prune_models
from models_app.transfers.jobs import run_file_job
from models_app.transfers.list_undo import finish_undoing_lists

#: Queued jobs hold these names, so changing one takes a migration.
HANDLERS: dict[str, Handler] = {"files": run_file_job, "comparison": run_comparison, "advice": run_advice}


class Sweep(NamedTuple):
    name: str
    work: Callable[[], object]
    at_once: int = 1
    is_long: bool = False  # it gets a process of its own, so that it never holds up the others

    @property
    def every(self) -> float:
        return DUTIES[self.name].every


def diagnose() -> None:
    _each(diagnose_models, announce_findings)


def finish_repairs() -> None:
    _each(finish_retractions, finish_undos, finish_undoing_lists)


def _each(*parts: Callable[[], object]) -> None:
    """A part that fails does not keep the next from running."""
    with ExitStack() as later:
        for part in reversed(parts):
            later.callback(part)


def run_jobs() -> None:
    while run_next_job(HANDLERS):
        pass


SWEEPS = (
    Sweep("silence", count_silence),
    Sweep("fits", fit_models),
    Sweep("snapshots", snapshot_changed_models),
    Sweep("diagnose", diagnose),
    Sweep("overview", summarise_models),
    Sweep("alerts", send_alerts),
    Sweep("finish", finish_models),
    Sweep("retractions", finish_repairs),
    Sweep("prune", prune_models),
    Sweep("clock", follow_the_clock),
    Sweep("housekeeping", tidy),
    Sweep("jobs", run_jobs, at_once=2, is_long=True),
)
