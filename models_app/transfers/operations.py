"""From the options of a command or a page to the work on a file that they ask for."""

from typing import Any

from models_app.catalog.model_queries import get_model
from models_app.tables.columns import ColumnRole
from models_app.tables.history import history_roles
from models_app.tables.lists import CUSTOMER_ROLES, outcome_roles
from models_app.tables.logs import LOG_ROLES
from models_app.tables.source import Progress, Source
from models_app.tables.table import Choices
from models_app.transfers.assign import Assignment
from models_app.transfers.evaluation import evaluate_log
from models_app.transfers.imports import import_file, is_binary
from models_app.transfers.outcome_lists import respond_from_file

#: As JSON: `kind`, `model`, the command's own options, and the fields of `Choices`.
Options = dict[str, Any]


def roles_of(options: Options) -> list[ColumnRole]:
    kind = options["kind"]
    if kind == "import":
        return history_roles(is_binary(options["model"], options.get("continuous", False)))
    if kind == "respond":
        return outcome_roles(options.get("outcome") or None, not get_model(options["model"]).continuous)
    return CUSTOMER_ROLES if kind == "assign" else LOG_ROLES


def assignment_of(source: Source, options: Options, progress: Progress | None, dry_run: bool) -> Assignment:
    model, wave = get_model(options["model"]), options.get("wave", "")
    return Assignment(source, model, Choices.among(options), wave, dry_run, progress)


def run(
    source: Source, options: Options, *, actor: str, dry_run: bool, progress: Progress | None = None
) -> dict[str, Any]:
    """A list to assign only gets a dry run here: a real one is written out, from `assignment_of`."""
    kind, choices = options["kind"], Choices.among(options)
    if kind == "evaluate":
        return evaluate_log(source, options["policy"], choices, progress)
    common: dict[str, Any] = {"source": source, "choices": choices, "dry_run": dry_run, "progress": progress}
    if kind == "import":
        mode, continuous = options.get("mode") or None, options.get("continuous", False)
        return import_file(key=options["model"], actor=actor, mode=mode, continuous=continuous, **common)
    if kind == "respond":
        model, repeats = get_model(options["model"]), options.get("repeats") or None
        return respond_from_file(model=model, outcome=options.get("outcome"), repeats=repeats, **common)
    assignment = assignment_of(source, options, progress, dry_run=True)
    assignment.score_without_writing()
    return assignment.result()
