"""Opens a command's or a page's file, and hands it to import, assign, respond or evaluate."""

from collections.abc import Callable
from typing import Any

from models_app.catalog.model_queries import get_model
from models_app.core.progress import Progress, no_progress
from models_app.errors import Cause, KaireonError
from models_app.tables.columns import CORRECTIONS, ColumnRole
from models_app.tables.history import history_roles
from models_app.tables.lists import CUSTOMER_ROLES
from models_app.tables.logs import LOG_ROLES
from models_app.tables.outcomes import outcome_roles
from models_app.tables.source import Source
from models_app.tables.table import Choices, Options, Table
from models_app.tables.wording import as_data
from models_app.transfers.assign import Assignment, Output
from models_app.transfers.evaluation import evaluate_log
from models_app.transfers.imports import import_file, is_binary
from models_app.transfers.outcome_lists import respond_from_file
from models_app.transfers.remembered import recall, remember


def roles_of(options: Options) -> list[ColumnRole]:
    kind = options["kind"]
    if kind == "import":
        return [*history_roles(is_binary(options)), *CORRECTIONS]
    if kind == "respond":
        return outcome_roles(options.get("outcome") or None, not get_model(options["model"]).continuous)
    return CUSTOMER_ROLES if kind == "assign" else LOG_ROLES


def run(
    source: Source,
    options: Options,
    actor: str,
    role: str,
    dry_run: bool,
    progress: Progress = no_progress,
    output: Output | None = None,
    on_table: Callable[[Table], None] = lambda table: None,
) -> dict[str, Any]:
    """Runs the operation in `options["kind"]`. Assign writes to `output`. `on_table` sees the open table."""
    kind = options["kind"]
    if kind == "import" and source.is_json:
        return import_file(source, options, actor, dry_run, role)
    table = Table(source, roles_of(options), Choices.among(options))
    on_table(table)
    options, note = recall(table, options)
    table.roles, table.choices = roles_of(options), Choices.among(options)
    source.named_encoding = source.named_encoding or options.get("encoding")
    try:
        if kind == "assign":
            result = Assignment(table, options, None if dry_run else output, progress).run()
        elif kind == "respond":
            result = respond_from_file(table, options, actor, dry_run, progress)
        else:
            table.progress = progress
            if kind == "evaluate":
                return evaluate_log(table, options["policy"], options.get("rank"))
            result = import_file(table, options, actor, dry_run, role)
    except KaireonError as error:
        error.causes += [Cause((), note)] if note else []
        raise
    if not dry_run:
        remember(table, options)
    result["notes"][:0] = [as_data(note)] if note else []
    return result | {"remembered": note is not None}
