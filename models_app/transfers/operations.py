"""Dispatches a command's or a page's options to import, assign, respond or evaluate."""

from typing import Any

from models_app.catalog.model_queries import get_model
from models_app.core.progress import Progress, no_progress
from models_app.tables.columns import ColumnRole
from models_app.tables.history import history_roles
from models_app.tables.lists import CUSTOMER_ROLES
from models_app.tables.logs import LOG_ROLES
from models_app.tables.outcomes import outcome_roles
from models_app.tables.source import Source
from models_app.tables.table import Choices, Options
from models_app.transfers.assign import Assignment
from models_app.transfers.evaluation import evaluate_log
from models_app.transfers.imports import import_file, is_binary
from models_app.transfers.outcome_lists import respond_from_file


def roles_of(options: Options) -> list[ColumnRole]:
    kind = options["kind"]
    if kind == "import":
        return history_roles(is_binary(options))
    if kind == "respond":
        return outcome_roles(options.get("outcome") or None, not get_model(options["model"]).continuous)
    return CUSTOMER_ROLES if kind == "assign" else LOG_ROLES


def run(
    source: Source, options: Options, actor: str, role: str, dry_run: bool, progress: Progress = no_progress
) -> dict[str, Any]:
    """Runs the operation in `options["kind"]`. Assign is always a dry run here, having no file to write."""
    if options["kind"] == "evaluate":
        return evaluate_log(source, options["policy"], Choices.among(options), progress, options.get("rank"))
    if options["kind"] == "import":
        return import_file(source, options, actor, dry_run, progress, role)
    if options["kind"] == "respond":
        return respond_from_file(source, options, actor, dry_run, progress)
    assignment = Assignment(source, options, dry_run=True, progress=progress)
    assignment.score_without_writing()
    return assignment.result()
