"""Makes each migration commit together with its row in `django_migrations`, so that a kill is safe.

Django defers some statements, such as a new table's indexes, until a migration ends. If there are any, it
records the migration only after the commit. A process killed in between would run that migration again at
every start, and fail because its tables already exist.
"""

from typing import Any

from django.db.migrations.operations.base import Operation


def run_deferred(schema_editor: Any) -> None:
    while schema_editor.deferred_sql:
        schema_editor.execute(schema_editor.deferred_sql.pop(0), None)


class RunDeferredStatements(Operation):
    def state_forwards(self, app_label: str, state: Any) -> None:
        pass

    def database_forwards(self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any) -> None:
        run_deferred(schema_editor)


def leave_nothing_deferred(plan: list[tuple[Any, bool]], **_: Any) -> None:
    """A `pre_migrate` receiver that ends every planned migration with `RunDeferredStatements`."""
    for migration, backwards in plan:
        if not backwards:
            migration.operations = [*migration.operations, RunDeferredStatements()]
