"""Puts each migration and the note that it was applied in one transaction, so a kill leaves both or neither.

Django puts some statements, such as a new table's indexes, off until a migration ends. If there are any, it
writes its note only after the commit. A process killed in between would run that migration again at every
start, and fail on the tables that are there already.
"""

from typing import Any

from django.db.migrations.operations.base import Operation


class RunDeferredStatements(Operation):
    def state_forwards(self, app_label: str, state: Any) -> None:
        pass

    def database_forwards(self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any) -> None:
        while schema_editor.deferred_sql:
            schema_editor.execute(schema_editor.deferred_sql.pop(0), None)


def leave_nothing_deferred(plan: list[tuple[Any, bool]], **_: Any) -> None:
    """Receives `pre_migrate`, so it covers `kaireon migrate` and Django's own tables too."""
    for migration, backwards in plan:
        if not backwards:
            migration.operations = [*migration.operations, RunDeferredStatements()]
