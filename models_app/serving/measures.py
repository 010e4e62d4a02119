"""Takes each measure once for a decision. A batch that sends none costs no query."""

from collections.abc import Iterable, Mapping

from models_app.core.accounting import DecisionState, Rules
from models_app.errors import Conflict, Invalid, Message
from models_app.ledger import queries
from models_app.ledger.queries import PastOutcome

Measures = Mapping[str, float]


def as_declared(rules: Rules, sent: Measures) -> Measures:
    """The measures under the spelling that their model declared. Refuses a name that it did not."""
    declared = {}
    for name, value in sent.items():
        if (spelling := rules.measures.get(name.lower())) is None:
            raise _unknown_measure(rules, name)
        if spelling in declared:
            raise Invalid(f"{spelling} is here twice, since letter case is ignored.", field="measures")
        declared[spelling] = value
    return declared


def _unknown_measure(rules: Rules, name: str) -> Invalid:
    text = Message(
        "this model has no measure {name!r}. Declare it in config.metrics, as {entry}.{others}",
        name=name,
        entry=f'"{name}": {{"kind": "measure"}}',
        others=f" It has: {', '.join(rules.measures.values())}." if rules.measures else "",
    )
    return Invalid(text, "unknown_measure", field="measures")


class TakenMeasures:
    """The measures that decisions have, as one batch of outcomes sees them."""

    def __init__(self) -> None:
        #: By decision id, its outcomes that hold measures.
        self._holders: dict[str, list[PastOutcome]] = {}

    def read(self, decisions: Iterable[DecisionState]) -> None:
        """Loads these decisions' measures in one query, or in none if they have had no outcome."""
        answered = {}
        for decision in decisions:
            self._holders[decision.id] = []
            if decision.answered:
                answered[decision.id] = decision
        for outcome in queries.outcomes_with_measures(answered):
            self.add(outcome)

    def add(self, outcome: PastOutcome) -> None:
        self._holders[outcome.decision.id].append(outcome)

    def split(self, decision: DecisionState, sent: Measures) -> tuple[Measures, list[PastOutcome]]:
        """The measures that are new to the decision, and the outcomes that hold the others.

        Raises Conflict if the decision has one of them with another value.
        """
        if decision.id not in self._holders:
            self.read([decision])
        if not (holders := self._holders[decision.id]):
            return sent, []
        # In lower case, since the model may have changed a spelling.
        had = {
            name.lower(): (value, outcome)
            for outcome in holders
            for name, value in (outcome.measures or {}).items()
        }
        new, repeated = {}, []
        for name, value in sent.items():
            if (first := had.get(name.lower())) is None:
                new[name] = value
            elif first[0] == value:
                repeated.append(first[1])
            else:
                text = f"this decision's {name} is {first[0]:.15g} already, and a measure is taken only once."
                raise Conflict("conflict", text, field="measures")
        return new, repeated
