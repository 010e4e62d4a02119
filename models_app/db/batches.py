"""Long changes as many short transactions, so that score and respond get their turns between them."""

from collections.abc import Iterator
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

SIZE = 500


def shrinking(rows: QuerySet[Any]) -> Iterator[list[Any]]:
    """Batches of primary keys, until none match. The caller must make each batch stop matching."""
    while keys := list(rows.order_by().values_list("pk", flat=True)[:SIZE]):
        yield keys


def delete_in_batches(rows: QuerySet[Any]) -> None:
    for keys in shrinking(rows):
        with transaction.atomic():
            rows.model.objects.filter(pk__in=keys).delete()
