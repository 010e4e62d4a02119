"""Long changes as many short transactions, so that score and respond get their turns between them."""

from collections.abc import Iterator
from typing import Any

from django.db import connection, transaction
from django.db.models import Model, QuerySet

SIZE = 500


def in_batches(keys: list[Any], size: int | None = None) -> Iterator[list[Any]]:
    size = size or SIZE
    return (keys[start : start + size] for start in range(0, len(keys), size))


def shrinking(rows: QuerySet[Any]) -> Iterator[list[Any]]:
    """Batches of primary keys, until none match. The caller must make each batch stop matching."""
    while keys := list(rows.order_by().values_list("pk", flat=True)[:SIZE]):
        yield keys


def delete_in_batches(rows: QuerySet[Any]) -> None:
    for keys in shrinking(rows):
        with transaction.atomic():
            rows.model.objects.filter(pk__in=keys).delete()


def delete_by_id(table: type[Model], ids: list[str] | list[int]) -> None:
    """Deletes rows by integer or hex id in raw SQL, which is faster than the ORM but does not cascade."""
    with connection.cursor() as cursor:
        for batch in in_batches(ids):
            marks = ", ".join(["%s"] * len(batch))
            cursor.execute(f"DELETE FROM {table._meta.db_table} WHERE id IN ({marks})", batch)
