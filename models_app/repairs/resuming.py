"""The worker finishes a long repair whose process stopped half-way."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from models_app.catalog.turns import AGAIN, Turn, Turns
from models_app.models import Lane

#: A repair that has not moved for this long has lost its process.
ABANDONED = timedelta(seconds=10)
_SECONDS = 10


def resume(unfinished: QuerySet[Any], finish: Callable[[Any, float], bool], idle: timedelta) -> None:
    """The repairs take turns. `finish` works on one until a deadline, and says whether it is complete."""
    waiting = unfinished.filter(touched_at__lte=timezone.now() - idle).select_related("model")
    turns = Turns("retractions", dict.fromkeys(waiting.order_by("touched_at"), Lane.EDITED))
    turns.take(lambda repair, deadline: Turn(1, None if finish(repair, deadline) else AGAIN), _SECONDS)
    turns.raise_any_failure()
