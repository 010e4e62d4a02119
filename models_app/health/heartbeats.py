"""Whether the worker and each of its sweeps are running, going by the heartbeats that sweeps store."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.db.models import Max
from django.utils import timezone

from models_app.core import clock
from models_app.core.inference.findings import Finding
from models_app.core.wording import moment
from models_app.models import Heartbeat, Job

#: The worker has stopped once no sweep has run for this long. Clocks may differ by as much.
WORKER_SILENCE = timedelta(seconds=20)


@dataclass(frozen=True)
class WorkerState:
    alive: bool  # some sweep is running
    last_seen: datetime | None
    stalled: dict[str, Heartbeat] = field(default_factory=dict)  # the sweeps that are not running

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
                f"The worker {seen}. Outcomes and silence are still counted, but snapshots, charts, the "
                "verdict, the lift, the control's figures, storage and finishing stand still, and no heavy "
                "visitor is set aside. Start it with `kaireon worker`, and it will catch up."
            )
            return Finding("worker_stopped", "critical", "The worker has stopped", message)
        sweeps = " ".join(
            f"The sweep {name} has not succeeded since {_when(beat.at)}, so {beat.without_it}."
            for name, beat in self.stalled.items()
        )
        message = f"{sweeps} The worker's log has any error. Restart `kaireon worker`, and it will catch up."
        return Finding("worker_stopped", "critical", "Part of the worker has stopped", message)


def worker_state() -> WorkerState:
    now, beats = timezone.now(), Heartbeat.objects.in_bulk()
    times = [beat.at for beat in beats.values()]
    # A heartbeat from the future, written before the clock was set back, does not show a live worker.
    last_seen = max([at for at in times if at < now + WORKER_SILENCE] or times, default=None)
    if last_seen is None or abs(now - last_seen) >= WORKER_SILENCE:
        return WorkerState(False, last_seen)
    stalled = {name: beat for name, beat in beats.items() if _is_overdue(beat, beat.at, now)}
    # The jobs sweep stores no heartbeat during a long job, so the job's own `alive_at` stands in.
    if "jobs" in stalled:
        busy = Job.objects.aggregate(at=Max("alive_at"))["at"]
        if busy is not None and not _is_overdue(stalled["jobs"], busy, now):
            del stalled["jobs"]
    return WorkerState(True, last_seen, stalled)


def _is_overdue(beat: Heartbeat, at: datetime, now: datetime) -> bool:
    return now - at >= timedelta(seconds=beat.overdue_after)


def _when(at: datetime) -> str:
    ahead = ", which is ahead of this machine's clock" if at > timezone.now() else ""
    return moment(clock.to_micros(at)) + ahead
