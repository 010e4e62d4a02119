"""What the user must decide about a file. A reader goes on with a guess, and all are asked at its end."""

from collections.abc import Sequence
from typing import NamedTuple

from models_app.errors import Cause, Invalid, Message


class Question(NamedTuple):
    """`option` answers it. The option `only` does so by naming some of the `values` of a `column`."""

    option: str
    text: Message
    #: The likeliest answer, as options and their values. Empty where a wrong guess would do harm.
    guess: Sequence[tuple[str, str | bool]] = ()
    column: str = ""
    values: Sequence[str] = ()
    is_minor: bool = False  # nothing in the column warns that it matters


class Unanswered(Invalid):
    def __init__(self, questions: Sequence[Question]) -> None:
        super().__init__(questions[0].text, "unanswered")
        self.questions = sorted(questions, key=lambda question: (bool(question.column), question.is_minor))
        self.causes = [Cause((), question.text) for question in self.questions]


class Undecided(ValueError):
    """A cell with two readings, between which `option` decides. `value` is the one that `guess` gives."""

    def __init__(self, problem: str, option: str, guess: str, value: object) -> None:
        super().__init__(problem)
        self.option, self.guess, self.value = option, guess, value
