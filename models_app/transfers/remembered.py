"""Keeps a model's answers about a file, for the next file with the same headings."""

import hashlib

from django.db import transaction

from models_app.catalog.model_queries import find_model
from models_app.core import clock
from models_app.core.clock import to_micros
from models_app.core.wording import moment
from models_app.errors import Message
from models_app.models import FileAnswers
from models_app.tables.headings import is_status, plain_name
from models_app.tables.numbers import truth
from models_app.tables.row_choice import MOST_STATES, YES, RowChoice, state
from models_app.tables.table import Options, Table

#: These hold for every export of one program. A wave or a hidden row belongs to one file.
_LASTING = ("columns", "decimal", "dates", "timezone", "amounts", "map", "feature", "encoding")


def _headings(table: Table, options: Options) -> str:
    return hashlib.sha256(f"{options['kind']}{sorted(map(plain_name, table.header))!a}".encode()).hexdigest()


def recall(table: Table, options: Options) -> tuple[Options, Message | None]:
    """`options`, with the remembered answers that they do not overrule, and a note if there were any."""
    if options.get("afresh") or not (model := options.get("model") and find_model(options["model"])):
        return options, None
    stored = FileAnswers.objects.filter(model=model, headings=_headings(table, options)).order_by("used_at")
    earlier = (stored.filter(outcome=options["outcome"]) if options.get("outcome") else stored).last()
    if earlier is None:
        return options, None
    given = {name: value for name, value in options.items() if value}
    old, columns, rules = earlier.answers, given.get("columns", {}), given.get("only", [])
    if table.source.is_unicode:
        old.pop("encoding", None)
    if "reward" in columns:  # It may be another outcome's.
        old.pop("outcome", None)
    named = RowChoice(table.header, rules).values.keys()
    kept = [rule for rule in old.get("only", ()) if not named & RowChoice(table.header, [rule]).values.keys()]
    merged = options | old | given | {"columns": old.get("columns", {}) | columns, "only": [*kept, *rules]}
    merged["left_out"] = {i: states for i, states in _by_index(table, old).items() if i not in named}
    merged["map"] = [*(m for m in old.get("map", ()) if m not in given.get("map", ())), *given.get("map", ())]
    text = "Used the answers from {when}, for a file with the same headings. Set {afresh} to answer anew."
    return merged, Message(text, when=moment(to_micros(earlier.used_at)))


def _by_index(table: Table, answers: Options) -> dict[int, list[str]]:
    left_out = answers.get("left_out", {})
    return {i: left_out[name] for i, name in enumerate(map(plain_name, table.header)) if name in left_out}


@transaction.atomic
def remember(table: Table, options: Options) -> None:
    """Call it after a run that was stored, with the options that `recall` gave."""
    answers = {name: options.get(name) for name in _LASTING} | {
        "ignored": {**table.choices.ignored, **table.ignored}
    }
    # A list of ids alone may be of anything next time.
    answers["outcome"] = table.says_what_happened and options.get("outcome")
    only, left_out = [], {}
    # Assign asks about no rows, so a rule there picks this wave's customers.
    for index, values in table.kept.values.items() if options["kind"] != "assign" else ():
        heading, dropped = table.header[index], table.kept.left_out.get(index, set())
        # A rule that names a week's number or a customer picks a part of this one file.
        names_states = is_status(heading) or all(state(value) != YES or truth(value) for value in values)
        if names_states and len(dropped) <= MOST_STATES and index != table.columns.get("customer"):
            only += [f"{heading}={value}" for value in sorted(values)]
            left_out[plain_name(heading)] = sorted({*dropped, *table.choices.left_out.get(index, ())})
    answers = {
        name: value for name, value in (answers | {"only": only, "left_out": left_out}).items() if value
    }
    key = {"headings": _headings(table, options), "outcome": options.get("outcome") or ""}
    if model := find_model(options["model"]):
        model.file_answers.filter(**key).delete()
        new = [FileAnswers(model=model, answers=answers, used_at=clock.utcnow(), **key)] if answers else []
        FileAnswers.objects.bulk_create(new, ignore_conflicts=True)
