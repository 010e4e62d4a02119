"""The log's rejections that have no model. Each belongs to every model that it could have been for."""

from django.db.models import QuerySet

from models_app.core.scope import Scope
from models_app.db.batches import delete_by_id
from models_app.models import AlgorithmModel, RefusedOutcome


def as_stored(scope: Scope) -> str:
    return " ".join(scope.patterns)


def is_for(stored_scope: str | None, model: AlgorithmModel) -> bool:
    return Scope(tuple((stored_scope or "").split())).covers(model.key)


def all_unplaced() -> QuerySet[RefusedOutcome]:
    return RefusedOutcome.objects.filter(model=None)


def unplaced_for(model: AlgorithmModel) -> QuerySet[RefusedOutcome]:
    since = all_unplaced().filter(received_at__gte=model.created_at)
    scopes = since.values_list("scope", flat=True).distinct()
    return since.filter(scope__in=[scope for scope in scopes if is_for(scope, model)])


def trim_unplaced(status: str) -> None:
    """Deletes all but the latest. It skips rows that another transaction is deleting, and so never waits."""
    rows = all_unplaced().filter(status=status).values_list("id", flat=True)
    if surplus := list(rows.order_by("-id")[RefusedOutcome.KEPT_UNPLACED[status] :]):
        free = rows.filter(id__lte=surplus[0]).select_for_update(skip_locked=True)
        delete_by_id(RefusedOutcome, list(free))
