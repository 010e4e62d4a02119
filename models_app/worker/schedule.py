"""Shares the worker's time among the models that are due for a refresh.

With nothing due, a run costs one query for any number of models. If a run is killed, or two run at once, a
model may be refreshed twice, which does no harm.
"""

import time
from contextlib import suppress
from operator import itemgetter

from django.db.models import Exists, Max, Min, OuterRef, Q
from django.db.models.functions import Greatest

from models_app.catalog.locks import ModelBusy, ShortWait
from models_app.core import clock
from models_app.errors import NotFound
from models_app.learning.lease import LeaseLost
from models_app.models import AlgorithmModel, Diagnosis, Period
from models_app.models.due import Due
from models_app.worker.refresh import refresh

#: A model whose lock is held for long is passed over, so that the others go on.
_SHORT_WAIT = ShortWait()


def refresh_due_models(*, seconds: float = 3) -> int:
    """Refreshes due models for about this long, and at least two if there are. Returns how many."""
    waiting, deadline, done = due_models(), time.monotonic() + seconds, 0
    for index, model_id in enumerate(waiting):
        left = deadline - time.monotonic()
        if left <= 0 and index > 1:
            break
        done += _refresh(model_id, max(left, 0) / (len(waiting) - index))
    return done


def due_models() -> list[int]:
    """Their ids, in the order to take them.

    The model that has waited longest alternates with the one that changed last. So no model starves, and a
    busy or newly edited one does not queue behind thousands that were created at once.
    """
    now = clock.now()
    due = Due.objects.filter(at__lte=now).values_list("model_id").annotate(Min("id"), Max("id"))
    is_taken = Q(rests_until__gt=now) | Q(lease__isnull=False, leased_until__gte=now)
    rows = list(due.exclude(Exists(Diagnosis.objects.filter(is_taken, model=OuterRef("model")))))
    oldest, newest = sorted(rows, key=itemgetter(1)), sorted(rows, key=itemgetter(2), reverse=True)
    return list(dict.fromkeys(row[0] for pair in zip(oldest, newest, strict=True) for row in pair))


def _refresh(model_id: int, seconds: float) -> bool:
    model = AlgorithmModel.objects.filter(pk=model_id).first()
    if model is None:  # it was deleted, while a score or an audit entry marked it
        Due.objects.filter(model=model_id).delete()
        return False
    with suppress(LeaseLost, ModelBusy, NotFound), _SHORT_WAIT.applied():
        refresh(model, seconds)
        return True
    return False


def lag_seconds() -> float:
    """How long the oldest work has been waiting: a change, a timer that has gone off, or a stale period."""
    now = clock.now()
    due = Due.objects.filter(at__lte=now).aggregate(since=Min(Greatest("at", "made_at")))
    stale = Period.objects.filter(stale_since__isnull=False).aggregate(since=Min("stale_since"))
    return (now - min(now, due["since"] or now, stale["since"] or now)) / clock.SECOND
