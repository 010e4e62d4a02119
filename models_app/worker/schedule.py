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
    """Refreshes due models for about this long, but at least two of them. Returns how many it refreshed.

    An error that ends one model's refresh is raised only after the other models have had their turns.
    """
    waiting, deadline, done = due_models(), time.monotonic() + seconds, 0
    failure = None
    for index, model_id in enumerate(waiting):
        left = deadline - time.monotonic()
        if left <= 0 and index > 1:
            break
        try:
            done += _refresh(model_id, max(left, 0) / (len(waiting) - index))
        except Exception as error:
            failure = failure or error
    if failure:
        raise failure
    return done


def due_models() -> list[int]:
    """The ids of the models that are due, neither resting nor leased, in the order to refresh them.

    The model that has waited longest alternates with the one that changed last, so that no model starves.
    Being created does not count as a change. So a busy or newly edited model does not queue behind
    thousands that were created at once.
    """
    now, diagnosis = clock.now(), Diagnosis.objects.filter(model=OuterRef("model"))
    is_taken = Q(rests_until__gt=now) | Q(lease__isnull=False, leased_until__gte=now)
    due = Due.objects.filter(at__lte=now).exclude(Exists(diagnosis.filter(is_taken)))
    rows = list(due.values("model").annotate(first=Min("id"), last=Max("id"), refreshed=Exists(diagnosis)))
    oldest = sorted(rows, key=itemgetter("first"))
    # A model that has only been created has a single mark, and has never been refreshed.
    newest = sorted(rows, key=lambda row: (row["refreshed"] or row["first"] < row["last"], row["last"]))[::-1]
    return list(dict.fromkeys(row["model"] for pair in zip(oldest, newest, strict=True) for row in pair))


def _refresh(model_id: int, seconds: float) -> bool:
    model = AlgorithmModel.objects.filter(pk=model_id).first()
    if model is None:  # a mark can commit after its model was deleted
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
