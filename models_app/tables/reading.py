"""Gives each role its column, from the headings and the cells, and ends a reading with all its questions."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from models_app.core.wording import listed
from models_app.errors import Invalid, KaireonError, Message
from models_app.tables import columns, headings
from models_app.tables.cells import quoted
from models_app.tables.columns import NO_COLUMN, ColumnRole
from models_app.tables.contents import Column, Kind
from models_app.tables.doubts import ask_which_rows, is_warning_state
from models_app.tables.numbers import rough_number
from models_app.tables.questions import Unanswered
from models_app.tables.row_choice import NO, YES, RowChoice
from models_app.tables.source import unreadable
from models_app.tables.table import Table, no_rows


@contextmanager
def reading(table: Table) -> Iterator[None]:
    """Finds the columns, for a block that checks every row. Raises `Unanswered` if anything was asked."""
    try:
        _find_columns(table)
        yield
        ask_if_garbled(table, table.columns.values())
        _ask_about_new_states(table)
    except KaireonError:
        if not table.questions:  # Otherwise the fault may only come of a wrong guess.
            raise
    if table.questions:
        raise Unanswered(list(table.questions.values()))


def _find_columns(table: Table) -> None:
    chosen = table.choices.columns
    table.kept = RowChoice(table.header, table.choices.only)
    roles, tied = [role for role in table.roles if role.beside <= set(table.header)], {}
    roles.sort(key=lambda role: role.name not in chosen)  # A column has one role, and the user's go first.
    for role in roles:
        free = ["" if i in table.columns.values() else heading for i, heading in enumerate(table.header)]
        found = role.candidates(free, chosen.get(role.name))
        if len(found) > len({free[index] for index in found}):
            raise Invalid(f"Two columns are named {quoted(free[found[0]])}. Rename one.", "ambiguous_column")
        if found:
            table.columns[role.name], tied[role.name] = found[0], found
        elif role.name in chosen and (role.required or chosen[role.name] != NO_COLUMN):
            raise _missing(table, role, f"is named {quoted(chosen[role.name])}")
    if table.kept.limits and not table.sample and not table.questions:
        rules = ", ".join(map(quoted, table.choices.only))
        raise unreadable(Message("No row has {rules}. Check {only}.", rules=rules))
    for role in roles:
        if role.name not in table.columns and role.required:
            require(table, role)
        elif role.name in table.columns:
            ask_about_rivals(table, role, tied[role.name])


def ask_about_rivals(table: Table, role: ColumnRole, tied: Sequence[int] = ()) -> None:
    likely = [table.column(role.name), *(table.contents[index] for index in tied), *_rivals(table, role)]
    if len(set(likely)) > 1 and role.name not in table.choices.columns:
        ask_for_column(table, role, list(dict.fromkeys(likely)))


def ask_for_column(
    table: Table, role: ColumnRole, likely: Sequence[Column], why: str = "", unless: str = ""
) -> None:
    """If any column is `likely`, asks which has the role, and goes on with the first."""
    if not likely:
        return
    table.columns[role.name] = likely[0].index
    names = listed([quoted(column.heading) for column in likely[:8]]) + (
        " could each" if likely[1:] else " may"
    )
    text = f"{why} {{names}} be {role.meaning}. Choose a column with {{{role.name}}}".lstrip()
    text += f", or set it to none if {unless}." if unless else "."
    # Nothing in the cells tells rival rewards or offers apart, and a wrong guess would run unnoticed.
    is_clear = len(likely) == 1 or role.name not in ("reward", "offer", "time")
    table.ask(role.name, Message(text, names=names), likely[0].heading if is_clear else "COLUMN")


def require(table: Table, role: ColumnRole, unless: str = "") -> None:
    """Asks for a column that no known heading names, among those whose cells would suit it."""
    if not table.sample and len(table.header) > 1 and not any(map(rough_number, table.header)):
        raise no_rows()
    if not (likely := likely_columns(table, role)):
        raise _missing(table, role, f"looks like {role.meaning}")
    ask_for_column(table, role, likely, "No heading is known for this.", unless)


def _missing(table: Table, role: ColumnRole, lack: str) -> Invalid:
    names = ", ".join(quoted(cell) for cell in table.header[:40] if cell)
    remedy = f"Choose one with {{{role.name}}}, or add a header row if there is none."
    text = Message("No column {lack}. The header has {names}. " + remedy, lack=lack, names=names)
    return Invalid(text, "missing_column")


def likely_columns(table: Table, role: ColumnRole) -> list[Column]:
    """The unread columns whose cells would suit the role, the likeliest first."""

    def rank(column: Column) -> tuple[int, float]:
        return role.kinds.index(column.kind), -sum(column.numbers) or -len(set(column.cells))

    suited = [c for c in table.unread() if c.kind in role.kinds and not headings.warns(c.heading)]
    if role.name != "customer":
        suited = [column for column in suited if not headings.is_detail(column.heading)] or suited
    suited.sort(key=rank)
    # Where the pulls are unknown too, they are the largest count.
    lacks_pulls = role.kinds == columns.PULLS.kinds and role.required and table.is_unassigned("pulls")
    return (
        suited[1:]
        if lacks_pulls and len(suited) > 1 and sum(suited[0].numbers) > 10 * len(table.sample)
        else suited
    )


def _rivals(table: Table, role: ColumnRole) -> Iterator[Column]:
    """Columns that could be the pulls or the reward just as well, though their headings are not known."""
    ours, known = table.column(role.name), {topic for tier in role.tiers for topic in tier.topics}
    if (
        role.name not in ("pulls", "reward")
        or ours.topic is None
        or set(table.header) >= columns.OF_AN_EXPORT
    ):
        return
    topics = headings.SUCCESSES & known if ours.topic in headings.SUCCESSES else {ours.topic}
    pulls = sum(table.column("pulls").numbers) if "pulls" in table.columns else 0
    for column in table.unread():
        is_known_other = any(
            test(column.heading) for test in (headings.is_detail, headings.warns, headings.is_loss)
        )
        if column.kind != (Kind.AMOUNTS if ours.topic == headings.AMOUNT else Kind.COUNTS) or is_known_other:
            continue
        if role.name == "pulls":  # "Impressions (paid)" is a rival of "Impressions", and "Views" is not.
            is_rival = headings.words(ours.heading) < headings.words(column.heading)
        elif (
            column.topic
        ):  # Another count of a flag's event matters only if it disagrees, which `Doubts` sees.
            is_rival = column.topic in topics and not (role.is_flag and column.topic == ours.topic)
        else:  # Totals seldom repeat, as the numbers of weeks or tests do.
            is_rival = 0 < sum(column.numbers) <= pulls and 2 * len(set(column.cells)) > len(column.cells)
        if is_rival:
            yield column


def _ask_about_new_states(table: Table) -> None:
    """Asks if a remembered rule has left out a state that the user has not seen."""
    for index, states in table.kept.left_out.items():
        seen = table.choices.left_out.get(index, states)
        if new := sorted(each for each in states - {*seen, YES, NO} if not is_warning_state(each)):
            issue = f"{quoted(table.header[index])} has {' and '.join(map(quoted, new))} for the first time."
            kept = sorted(table.kept.values[index])
            ask_which_rows(table, index, issue, [*kept, *sorted(states)], kept)


def ask_if_garbled(table: Table, indices: Collection[int]) -> None:
    """Asks for the encoding if these columns have text that a wrong guess would have garbled."""
    texts = (cells[index] for _, cells in table.rows(quietly=True) for index in indices)
    if doubt := table.source.doubt_about(texts):
        table.questions["encoding", ""] = doubt
