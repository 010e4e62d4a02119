"""Each model's verdict, lift and findings: the last sweep's sums, joined to the arms as they are now."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from models_app.core.inference.findings import Finding, ReceiptCounts, current_findings
from models_app.core.inference.lift import Lift, estimate_lift
from models_app.core.inference.periods.pairs import Pairs
from models_app.core.inference.periods.summary import pairs_from_bytes
from models_app.core.inference.verdict import Verdict, judge
from models_app.health.receipt_counts import receipt_counts
from models_app.health.standings import ModelArms, read_standings
from models_app.models import AlgorithmModel, Diagnosis, Level, Period

_NO_VERDICT = Verdict(
    "undecided", None, "Arms cannot be compared while unanswered decisions are not counted."
)


@dataclass(frozen=True)
class Assessment:
    arms: ModelArms
    diagnosis: Diagnosis
    verdict: Verdict
    lift: Lift | None
    findings: list[Finding]


def assess(models: Sequence[AlgorithmModel], *, forecast: bool = False) -> list[Assessment]:
    """Takes five queries however many models, arms and decisions there are, unless outcomes go wrong."""
    diagnoses = Diagnosis.objects.filter(model__in=models).in_bulk()
    wholes = Period.objects.filter(model__in=models, level=Level.EVERYTHING, opened__isnull=False)
    pairs = {model_id: pairs_from_bytes(data) for model_id, data in wholes.values_list("model_id", "pairs")}
    receipts = receipt_counts(models)
    return [
        _assess(
            arms,
            diagnoses.get(arms.model.pk) or Diagnosis(),
            judge(arms.standing, pairs.get(arms.model.pk, Pairs.empty()), forecast=forecast),
            receipts.get(arms.model.pk, ReceiptCounts()),
        )
        for arms in read_standings(models)
    ]


def _assess(arms: ModelArms, diagnosis: Diagnosis, verdict: Verdict, receipts: ReceiptCounts) -> Assessment:
    standing, lift, stored = arms.standing, None, []
    if diagnosis.lift_sums and diagnosis.since == arms.last_reset:
        lift = estimate_lift(np.array(diagnosis.lift_sums), binary=not standing.continuous)
        retired = {row.offer_id for row in arms.rows if row.status != "active"}
        stored = [
            Finding.from_dict(found) for found in diagnosis.findings if found["offer_id"] not in retired
        ]
    findings = []
    if arms.model.status != "archived":
        rules = arms.model.settings.rules()
        decided, live = verdict.state == "winner", arms.model.status == "active"
        findings = current_findings(standing, rules, receipts, stored, decided=decided, live=live)
    if any(finding.code == "only_successes" for finding in [*findings, *stored]):
        verdict, lift = _NO_VERDICT, None
    return Assessment(arms, diagnosis, verdict, lift, findings)
