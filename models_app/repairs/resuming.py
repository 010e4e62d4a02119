"""Finishes the long repairs that no request is working on."""

import logging
import math
import time
from collections.abc import Iterable
from contextlib import suppress

from models_app.catalog.locks import ModelBusy, ShortWait
from models_app.catalog.repair_events import COUNT_SILENCE
from models_app.core import clock
from models_app.db import OUTAGES
from models_app.errors import NotFound
from models_app.models import AlgorithmModel
from models_app.models.history import RepairRun
from models_app.repairs.list_undo import UndoList
from models_app.repairs.retractions import ApplyRetraction, UndoRetraction
from models_app.repairs.runner import LongRepair
from models_app.repairs.silence_start import CountEarlierSilence, watch_for_silence
from models_app.repairs.undo import UndoRepair

logger = logging.getLogger(__name__)

_KINDS: dict[str, type[LongRepair]] = {
    kind.action: kind for kind in (ApplyRetraction, UndoRetraction, UndoRepair, UndoList, CountEarlierSilence)
}
_SHORT_WAIT = ShortWait()


def resume_repairs(*, seconds: float = 10) -> None:
    """Shares `seconds` among the abandoned runs. If one fails, the others still run before it raises."""
    runs, failure = list(RepairRun.objects.filter(resume_at__lte=clock.now()).select_related("model")), None
    for run in runs:
        try:
            with suppress(ModelBusy), _SHORT_WAIT.applied():
                finish_repairs([run], time.monotonic() + seconds / len(runs))
        except OUTAGES:
            raise
        except Exception as error:
            logger.exception("The %s of model %s failed.", run.action, run.model.key)
            failure = error
    if failure:
        raise failure


def finish_repairs(runs: Iterable[RepairRun], deadline: float = math.inf) -> None:
    for run in runs:
        with suppress(NotFound):  # its model was deleted meanwhile
            _KINDS[run.action](run, is_resumed=True).finish(deadline)


def catch_up_on_silence(model: AlgorithmModel) -> None:
    """Starts to count silence now if the worker would, since a command may run with no worker."""
    watch_for_silence(model)
    finish_repairs(model.repair_runs.filter(action=COUNT_SILENCE))
