"""Whether the worker is alive, and each of its sweeps. A sweep notes the time whenever it has succeeded."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from django.conf import settings
from django.db.models import Max
from django.utils import timezone

from models_app.core import clock
from models_app.core.inference.findings import Finding
from models_app.core.wording import moment
from models_app.models import Heartbeat, Job

#: The worker has stopped once no sweep has run for this long. Clocks may differ by as much.
WORKER_SILENCE = timedelta(seconds=20)


class Duty(NamedTuple):
    every: float  # seconds
    without_it: str
    may_take: float = 60  # seconds


#: The sweeps by name. tasks.py says what each runs.
DUTIES = {
    "silence": Duty(1, "silence is not counted"),
    "fits": Duty(1, "auto learns from plain counts only, and estimates stand still"),
    "snapshots": Duty(settings.SNAPSHOT_SECONDS, "no snapshots are taken"),
    "diagnose": Duty(settings.SNAPSHOT_SECONDS, "charts, findings and the verdict stand still", may_take=120),
    "overview": Duty(min(settings.SNAPSHOT_SECONDS, 5), "the overview's order and filters stand still"),
    "alerts": Duty(min(settings.SNAPSHOT_SECONDS, 5), "alerts are delayed"),
    "finish": Duty(min(settings.SNAPSHOT_SECONDS, 5), "no model finishes by itself"),
    "retractions": Duty(5, "interrupted retractions are not finished", may_take=900),
    "prune": Duty(2, "nothing is deleted when its retention ends", may_take=120),
    "clock": Duty(5, "work can stall if the clock is set back"),
    "housekeeping": Duty(300, "old files and receipts are not deleted", may_take=900),
    "jobs": Duty(1, "file runs and lab jobs wait", may_take=30),
}


@dataclass(frozen=True)
class WorkerState:
    alive: bool  # some sweep is running
    last_seen: datetime | None
    stalled: dict[str, datetime] = field(default_factory=dict)  # sweeps that are not, and when each last did

    @property
    def running(self) -> bool:
        return self.alive and not self.stalled

    def runs(self, sweep: str) -> bool:
        return self.alive and sweep not in self.stalled

    @property
    def finding(self) -> Finding | None:
        if self.running:
            return None
        if not self.alive:
            seen = "has never run" if self.last_seen is None else f"was last seen at {_when(self.last_seen)}"
            message = (
                f"The worker {seen}. Outcomes are still recorded, but silence is not counted, and snapshots, "
                "charts and the verdict stand still. Start it with `kaireon worker`, and it will catch up."
            )
            return Finding("worker_stopped", "critical", "The worker has stopped", message)
        sweeps = " ".join(
            f"The sweep {name} has not succeeded since {_when(at)}, so {DUTIES[name].without_it}."
            for name, at in self.stalled.items()
        )
        message = f"{sweeps} The worker's log has any error. Restart `kaireon worker`, and it will catch up."
        return Finding("worker_stopped", "critical", "Part of the worker has stopped", message)


def worker_state() -> WorkerState:
    now, beats = timezone.now(), dict(Heartbeat.objects.values_list("sweep", "at"))
    # A time in the future says nothing of the present.
    past = [at for at in beats.values() if at < now + WORKER_SILENCE]
    last_seen = max(past or beats.values(), default=None)
    if last_seen is None or abs(now - last_seen) >= WORKER_SILENCE:
        return WorkerState(False, last_seen)
    stalled = {name: at for name, at in beats.items() if name in DUTIES and _is_overdue(name, at, now)}
    # The jobs sweep notes nothing while it is busy, but its job does.
    if "jobs" in stalled:
        busy = Job.objects.aggregate(at=Max("alive_at"))["at"]
        if busy is not None and not _is_overdue("jobs", busy, now):
            del stalled["jobs"]
    return WorkerState(True, last_seen, stalled)


def _is_overdue(name: str, at: datetime, now: datetime) -> bool:
    duty = DUTIES[name]
    return not -WORKER_SILENCE < now - at < timedelta(seconds=2 * duty.every + duty.may_take)


def _when(at: datetime) -> str:
    ahead = ", which is ahead of this machine's clock" if at > timezone.now() else ""
    return moment(clock.to_micros(at)) + ahead
