"""Gives a new database its tables as they are today, which is far quicker than replaying every migration.

A test compares the two. A migration that seeds rows or runs its own DDL must be repeated here.
"""

from django.apps import apps
from django.db.migrations.executor import MigrationExecutor

from models_app.db.whole_migrations import run_deferred

APP = "models_app"
_POSTGRESQL_STORAGE = (
    "ALTER TABLE models_app_decision SET (fillfactor = 85)",  # room for an outcome's update in the same page
    "ALTER TABLE models_app_feedentry ALTER ids SET STORAGE EXTERNAL",  # long entries are packed already
)


def create_tables(executor: MigrationExecutor) -> None:
    """Creates the tables and records our migrations as applied, in one transaction. `auth` comes first."""
    graph, connection = executor.loader.graph, executor.connection
    with connection.schema_editor() as editor:
        for model in apps.get_app_config(APP).get_models():
            if not model._meta.proxy:
                editor.create_model(model)
        run_deferred(editor)
        for statement in _POSTGRESQL_STORAGE if connection.vendor == "postgresql" else ():
            editor.execute(statement)
        for app, name in sorted(graph.nodes):
            if app == APP:
                executor.recorder.record_applied(app, name)
