"""Takes an uploaded list's outcomes back, and recounts their decisions from the outcomes that stay."""

from collections import defaultdict
from uuid import UUID

from django.db.models import QuerySet

from models_app.catalog.outcome_usage import count_outcomes
from models_app.catalog.repair_events import announce, note_repaired
from models_app.core import clock
from models_app.core.accounting import IMPRESSION, DecisionState, Rules
from models_app.ledger.restating import remove_outcomes
from models_app.models import AlgorithmModel, ListedOutcome, Outcome, UploadedList
from models_app.repairs.runner import Gains, LongRepair


class UndoList(LongRepair):
    action = "undo-outcome-list"
    #: How many outcomes this process has removed, and how many it has kept because another list has them too.
    removed = kept = 0

    @property
    def listed(self) -> QuerySet[ListedOutcome]:
        return ListedOutcome.objects.filter(upload=self.run.subject_id)

    def next_ids(self, after: UUID, limit: int) -> list[UUID]:
        left = self.listed.filter(decision_id__gt=after).order_by("decision_id")
        return list(left.values_list("decision_id", flat=True).distinct()[:limit])

    def change(self, decisions: list[DecisionState], rules: Rules) -> None:
        ids = [decision.id for decision in decisions]
        own = set(self.listed.filter(decision_id__in=ids).values_list("outcome_id", flat=True))
        others = ListedOutcome.objects.filter(outcome_id__in=own).exclude(upload=self.run.subject_id)
        leaving = own - set(others.values_list("outcome_id", flat=True))
        staying: dict[str, list[Outcome]] = defaultdict(list)
        self._leaving: dict[str, list[str]] = defaultdict(list)
        for outcome in Outcome.objects.filter(decision_id__in=ids).defer("details").order_by("id"):
            if outcome.id in leaving:
                self._leaving[outcome.decision_id.hex].append(outcome.id.hex)
                self.removed += 1
            else:
                staying[outcome.decision_id.hex].append(outcome)
        self.kept += len(own - leaving)
        for decision in decisions:
            if decision.id in self._leaving:
                _recount(decision, staying[decision.id], rules)

    def record(self, decisions: list[DecisionState], gains: Gains) -> None:
        if (model := AlgorithmModel.objects.get(pk=self.run.model_id)).limits_outcomes:
            leaving = {id_: decision for decision, ids in self._leaving.items() for id_ in ids}
            count_outcomes(model.pk, model.uid, model.settings, leaving, sign=-1)
        remove_outcomes([id_ for ids in self._leaving.values() for id_ in ids])
        recounted = [decision for decision in decisions if decision.id in self._leaving]
        note_repaired(self.action, self.run.subject_id, recounted, self._leaving)
        self.listed.filter(decision_id__in=[decision.id for decision in decisions]).delete()

    def close(self) -> bool:
        UploadedList.objects.filter(pk=self.run.subject_id or 0).update(state=UploadedList.State.UNDONE)
        announce(self.run.model_id, self.action, self.run.subject_id)
        return True


def _recount(decision: DecisionState, outcomes: list[Outcome], rules: Rules) -> None:
    """Makes a decision what it would be had it only ever had these outcomes."""
    decision.reward, decision.due_at = 0.0, None if decision.paused else rules.first_due(decision.decided_at)
    decision.impressed = decision.settled = decision.not_presented = False
    for outcome in outcomes:
        if outcome.reason in ("early", "late"):
            decision.impressed |= outcome.name == IMPRESSION and outcome.reason == "late"
            continue
        name = outcome.name if outcome.name in rules.names else ""  # The model may have dropped it since.
        reward = outcome.reward if name == outcome.name else outcome.reward or 0.0
        effect = rules.read(name, reward, outcome.conversion_value)
        effect = effect._replace(value=outcome.worth or 0.0)
        # It was in time when it came, whatever the window is now.
        rules.apply(
            decision, effect, happened_at=decision.decided_at, now=clock.to_micros(outcome.received_at)
        )
    decision.answered = bool(outcomes)
