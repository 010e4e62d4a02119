"""Offers that do harm which the reward does not show."""

from collections.abc import Iterator, Sequence

import numpy as np

from models_app.core.accounting import REFUND
from models_app.core.arm_rows import ArmRow
from models_app.core.arms import Floats, Mask
from models_app.core.inference.comparing import Measured
from models_app.core.inference.difference import SUSPECT
from models_app.core.inference.findings.base import MOST_ARMS, Finding, Repair
from models_app.core.inference.guardrails import Breach, against_the_baseline
from models_app.core.inference.standing import Standing
from models_app.core.metrics import MAX_METRICS, Metric
from models_app.core.settings import Settings
from models_app.core.wording import named

#: The `maxWorse` that `side_effect` suggests.
_SUGGESTED_GUARDRAIL = 0.2
_REFUNDS = Metric.automatic("rate", REFUND).key
_SALES = tuple(Metric.automatic("rate", name).key for name in ("purchase", "convert"))


def guardrail_breached(arms: Sequence[ArmRow], breaches: Sequence[Breach]) -> Iterator[Finding]:
    """One for each arm that is withheld, and for each that is clearly past a guardrail and still served."""
    evidence = {breach.arm: breach.evidence for breach in reversed(breaches) if breach.is_clear}
    active = sum(arm.competes for arm in arms)
    for at, arm in enumerate(arms):
        offer, values = arm.offer_id, {"offerId": arm.offer_id}
        if arm.status == "withheld":
            why = evidence.get(at, f"{named(offer)} was past the guardrail on {arm.withheld_by}.")
            yield Finding(
                "guardrail_breached",
                "warning",
                "A guardrail has withheld an offer",
                f"{why} It is no longer served. Retire it, or release it to be judged anew.",
                offer,
                Repair("release", "Release the withheld offer", values),
            )
        elif arm.competes and at in evidence:
            remedy = "The worker will withhold it, unless the model is finished. Change the guardrail"
            if active == 1:
                remedy = "It is still served, as the last offer that can be. Add another"
            yield Finding(
                "guardrail_breached",
                "critical",
                "An offer is past a guardrail",
                f"{evidence[at]} {remedy}, or retire it.",
                offer,
                Repair("retire", "Retire this arm", values),
            )


def unguarded_harms(standing: Standing, config: Settings, measured: Sequence[Measured]) -> list[Breach]:
    """Where arms are worse than the baseline on a metric where less is better, clearly or by their estimate.

    A guarded metric is watched already, and one in the objective is traded against the others on purpose.
    """
    watched = {each.key for each in (*config.guarded.values(), *dict(config.objective_metrics))}
    harms = [each for each in measured if each.metric.better == "lower" and each.metric.key not in watched]
    if (baseline := standing.baseline) is None:
        return []
    found = []
    for harm in harms:
        severity = _severities(standing, baseline, harm, measured)
        sentences = against_the_baseline(standing, harm, severity > SUSPECT)
        found += [Breach(arm, harm.metric, float(severity[arm]), text) for arm, text in sentences]
    return found


def side_effect(
    standing: Standing, config: Settings, harms: Sequence[Breach], best: Mask
) -> Iterator[Finding]:
    """One of the `best` arms clearly does one of the unguarded `harms`."""
    clear = [harm for harm in harms if harm.is_clear and best[harm.arm]]
    for arm in sorted({harm.arm for harm in clear})[:MOST_ARMS]:
        own, metrics = [harm for harm in clear if harm.arm == arm], dict(config.metrics)
        for metric in (harm.metric for harm in own):
            setting = metrics.get(metric.name, {"kind": metric.kind, "better": "lower"})
            metrics[metric.name] = {**setting, "guardrail": {"maxWorse": _SUGGESTED_GUARDRAIL}}
        yield Finding(
            "side_effect",
            "warning",
            "The best offer does harm elsewhere",
            f"{' '.join(harm.evidence for harm in own)} Add a guardrail that says how much worse is "
            "acceptable. Until then, neither a winner nor a low expected loss finishes the model.",
            standing.offers[arm],
            Repair("config", "Add the guardrail", {"metrics": metrics})
            if len(metrics) <= MAX_METRICS
            else None,
        )


def _severities(standing: Standing, baseline: int, harm: Measured, measured: Sequence[Measured]) -> Floats:
    """By arm, its gap in reaches. An arm that sells twice as much has twice the refunds, which is no harm."""
    found, level = harm.against(standing.keys, baseline)
    usual: Floats = np.zeros(len(level))
    sales = [each for key in _SALES for each in measured if each.metric.key == key]
    if harm.metric.key == _REFUNDS and sales:
        more, sold = sales[0].against(standing.keys, baseline)
        growth = np.divide(more.value, sold, out=np.zeros(len(sold)), where=sold > 0)
        usual = level * ((1 + growth) * (1 + _SUGGESTED_GUARDRAIL) - 1)
    return np.where(found.value > usual, found.value / found.reach, 0)
