"""One refresh of one model: everything that the worker does for it, from periods to alerts.

The steps run in order under the model's lease. A step that fails does not stop the later ones. Its error is
stored, shows as a finding, and is cleared when that step next succeeds.
"""

import logging
import math
import time
from collections.abc import Callable

from django.conf import settings
from django.db.models import Max, Min

from models_app.alerts.announcements import announce_findings
from models_app.catalog.due import earliest, set_timer
from models_app.catalog.locks import ModelBusy
from models_app.core import clock
from models_app.core.accounting import NO_WAIT_IMPRESSED
from models_app.core.inference.findings.evidence import FIT_STEP
from models_app.db.outages import is_outage
from models_app.errors import NotFound
from models_app.finishing.rule import finish_if_due, last_edit
from models_app.health.assessments import assess_safely, summary_of
from models_app.health.diagnosis import diagnose
from models_app.health.guardrails import withhold_breaching
from models_app.learning.fits import update_fit
from models_app.learning.lease import Lease, LeaseLost
from models_app.learning.periods import mark_stale_periods, rebuild_periods
from models_app.learning.segments import update_segments
from models_app.learning.standings import read_standing
from models_app.ledger.wait_counts import fold_overdue
from models_app.models import AlgorithmModel
from models_app.repairs.silence_start import watch_for_silence
from models_app.repairs.snapshots import snapshot_if_changed
from models_app.retention.pruning import prune
from models_app.worker.housekeeping import tidy_model

logger = logging.getLogger(__name__)

#: Even an idle model is refreshed this often, to thin its old rows and to see changes made by hand in SQL.
DAILY = 86_400 * clock.SECOND
#: A model rests for twenty times as long as its refresh took, so that a busy one leaves score the CPU.
_REST, _LONGEST_REST = 20, round(2.5 * clock.SECOND)
#: How soon a refresh is repeated after one of its steps, or its assessment, failed.
RETRY_AFTER = 30 * clock.SECOND


def refresh(model: AlgorithmModel, seconds: float = math.inf, *, diagnose_now: bool = False) -> None:
    """Refreshes one model, and sets the timer for its next refresh.

    Rebuilding periods and pruning each stop after about `seconds`, and go on in the next refresh. The
    costlier steps run only once in `SNAPSHOT_SECONDS`, unless `diagnose_now` is set.
    """
    with Lease.held(model) as lease:
        _Refresh(lease, seconds).run(diagnose_now)


class _Refresh:
    def __init__(self, lease: Lease, seconds: float) -> None:
        self.lease, self.seconds, self.started = lease, seconds, clock.now()
        self.previous = lease.read()
        self.errors: dict[str, str] = dict(self.previous.errors)
        #: When the steps want the next refresh.
        self.times: list[int | None] = [self.started + DAILY]
        self.is_caught_up = False  # the periods and the fit hold all that the ledger held at the start

    def run(self, diagnose_now: bool) -> None:
        lease, edit = self.lease, last_edit(self.lease.model)
        self._step("fold", self._fold)
        self._step(FIT_STEP, self._learn)
        model = AlgorithmModel.objects.filter(pk=lease.model.pk).first()
        if model is None:
            return
        if self.is_caught_up:  # before finishing, which must not ship an offer that is about to be withheld
            self._step("guardrails", withhold_breaching, model)
        if diagnose_now or self._is_diagnosis_due(model):
            self._step("findings", self._diagnose)
            self._step("segments", lambda: update_segments(read_standing(model.pk), at_once=diagnose_now))
            self._step("snapshot", snapshot_if_changed, model)
            self._step("tidy", tidy_model, model)
            self._step("silence", watch_for_silence, model)
        # A backlog ends by itself, and so may a failure. A fit that fails twice running may never succeed.
        if self.is_caught_up or FIT_STEP in self.errors.keys() & self.previous.errors.keys():
            self._step("finish", finish_if_due, model, edit, self._diagnose, self.is_caught_up)
        self._step("prune", prune, lease, model, time.monotonic() + self.seconds)
        self._step("assess", self._assess)
        self._schedule_next()

    def _step(self, name: str, work: Callable[..., int | None], *arguments: object) -> None:
        """Runs one step, and notes its error if it fails. `work` may return when it needs to run again."""
        try:
            self.times.append(work(*arguments))
            self.errors.pop(name, None)
        except (LeaseLost, ModelBusy, NotFound):
            raise
        except Exception as error:
            if is_outage(error):
                raise
            logger.exception("The step %s failed for model %s.", name, self.lease.model.key)
            self.errors[name] = f"{type(error).__name__}: {error}"[:300]

    def _fold(self) -> int | None:
        """Folds the overdue wait counts. Returns when the next wait ends, since that changes the pulls."""
        with self.lease.write():
            fold_overdue(self.lease.model.pk)
        waiting = self.lease.model.wait_counts.filter(due_at__lt=NO_WAIT_IMPRESSED)
        return waiting.aggregate(first=Min("due_at"))["first"]

    def _learn(self) -> int | None:
        """Rebuilds the stale periods, and fits them. Returns when a period will next need rebuilding."""
        deadline = time.monotonic() + self.seconds
        has_every_mark = mark_stale_periods(self.lease, deadline)
        arms = read_standing(self.lease.model.pk)
        has_every_period = rebuild_periods(self.lease, arms, deadline)
        update_fit(self.lease, arms)
        self.is_caught_up = has_every_mark and has_every_period
        if not self.is_caught_up:
            return self.started
        return arms.model.periods.filter(due_at__isnull=False).aggregate(first=Min("due_at"))["first"]

    def _diagnose(self) -> None:
        self.times.append(diagnose(self.lease, read_standing(self.lease.model.pk)))

    def _is_diagnosis_due(self, model: AlgorithmModel) -> bool:
        """Whether to run the costlier steps now. If not, this asks for a refresh for when they are due."""
        last_reset = model.arms.aggregate(at=Max("reset_at"))["at"]
        if self.previous.diagnosed_at is None or self.previous.since != (
            clock.to_micros(last_reset) if last_reset else 0
        ):
            return True
        due_at = clock.to_micros(self.previous.diagnosed_at) + round(settings.SNAPSHOT_SECONDS * clock.SECOND)
        if due_at > self.started:
            self.times.append(due_at)
        return due_at <= self.started

    def _assess(self) -> int | None:
        """Stores the overview's summary and queues alerts. Returns when time alone may change them."""
        self._store_errors()  # first, because the assessment reads them to make its findings
        for assessment in assess_safely(list(AlgorithmModel.objects.filter(pk=self.lease.model.pk))):
            summary = summary_of(assessment)._asdict()
            if any(value != getattr(self.previous, name) for name, value in summary.items()):
                self.lease.update(**summary)
            announce_findings(assessment)
            return assessment.outdated_at if assessment.is_whole else clock.now() + RETRY_AFTER
        return None

    def _store_errors(self) -> None:
        if self.errors != self.previous.errors:
            self.previous.errors = dict(self.errors)
            self.lease.update(errors=self.errors)

    def _schedule_next(self) -> None:
        # An assessment that has just recovered still showed its own old error, so it must run once more.
        now, has_recovered = clock.now(), "assess" in self.previous.errors.keys() - self.errors.keys()
        self._store_errors()
        next_at = earliest([*self.times, now if has_recovered else None]) or now
        # A time that has passed already means that work is left, which should go on without a rest.
        rest = 0 if next_at <= self.started else min(_REST * (now - self.started), _LONGEST_REST)
        if self.errors:
            next_at, rest = min(next_at, now + RETRY_AFTER), max(rest, _LONGEST_REST)
        with self.lease.write(rests_until=now + rest):
            set_timer(self.lease.model.pk, next_at)
