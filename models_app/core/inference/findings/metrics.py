"""What the metrics show that the reward does not."""

from collections.abc import Iterator, Sequence

import numpy as np

from models_app.core.arm_rows import ArmRow
from models_app.core.inference.comparing import Measured, pair_differences
from models_app.core.inference.customers import clustering
from models_app.core.inference.findings.base import SEE_RECEIPTS, Finding, Repair
from models_app.core.inference.guardrails import Breach, against_the_baseline
from models_app.core.inference.periods.metrics import DECISIONS, NONZERO, Metrics
from models_app.core.inference.periods.pairs import head_to_head
from models_app.core.inference.standing import Standing
from models_app.core.metrics import MAX_METRICS, REWARD, Metric
from models_app.core.settings import Settings
from models_app.core.wording import named, percent, rate

#: The `maxWorse` that `side_effect` suggests.
_SUGGESTED_GUARDRAIL = 0.2
#: Feedback is sparse while no more than this share of the decisions are answered.
_FEW_ANSWERED = 0.3
_MANY_DECISIONS = 2_000


def guardrail_breached(arms: Sequence[ArmRow], breaches: Sequence[Breach]) -> Iterator[Finding]:
    """One for each arm that is withheld, and for each that is past a guardrail and still being served."""
    by_arm = {breach.arm: breach for breach in reversed(breaches)}
    for at, arm in enumerate(arms):
        breach, values = by_arm.get(at), {"offerId": arm.offer_id}
        if arm.status == "withheld":
            evidence = (
                breach.evidence
                if breach
                else f"{named(arm.offer_id)} was past the guardrail on {arm.withheld_by}."
            )
            text = (
                f"{evidence} It is no longer served. Retire it, or release it to be judged on new decisions."
            )
            repair = Repair("release", "Release it", values)
            yield Finding(
                "guardrail_breached",
                "warning",
                "A guardrail has withheld an offer",
                text,
                arm.offer_id,
                repair,
            )
        elif arm.status == "active" and breach:
            is_last = sum(each.status == "active" for each in arms) == 1
            why = (
                "It is still served, as the last offer that can be. Add another"
                if is_last
                else "It has not been withheld. Change the guardrail"
            )
            text = f"{breach.evidence} {why}, or retire it."
            repair = Repair("retire", "Retire this arm", values)
            yield Finding(
                "guardrail_breached", "critical", "An offer is past a guardrail", text, arm.offer_id, repair
            )


def side_effect(
    standing: Standing, config: Settings, measured: Sequence[Measured], arm: int
) -> Iterator[Finding]:
    """An arm is clearly worse than the baseline on metrics where less is better, and that nothing watches.

    A metric in the objective is traded against the others on purpose.
    """
    if standing.baseline is None:
        return
    watched = {each.key for each in config.guarded.values()} | {
        each.key for each, _ in config.objective_metrics
    }
    harms = [each for each in measured if each.metric.better == "lower" and each.metric.key not in watched]
    found = [(each, each.against(standing.keys, standing.baseline)[0]) for each in harms]
    if not (worse := [each for each, gap in found if gap.value[arm] > gap.reach[arm]]):
        return
    guardrail = {"guardrail": {"maxWorse": _SUGGESTED_GUARDRAIL}}
    metrics = config.metrics | {
        metric.name: config.metrics.get(metric.name, {"kind": metric.kind, "better": "lower"}) | guardrail
        for metric in (each.metric for each in worse)
    }
    evidence = " ".join(against_the_baseline(standing, each, arm) for each in worse)
    yield Finding(
        "side_effect",
        "warning",
        "The best offer does harm elsewhere",
        f"{evidence} Add a guardrail that says how much worse is acceptable. Until then, neither a winner "
        "nor a low expected loss finishes the model.",
        standing.offers[arm],
        Repair("config", "Add the guardrail", {"metrics": metrics}) if len(metrics) <= MAX_METRICS else None,
    )


def sparse_feedback(standing: Standing, config: Settings, metrics: Metrics, best: int) -> Iterator[Finding]:
    """Silence and a bad rating both earn 0, so the reward favours an arm that is merely rated more often."""
    rules = config.rules()
    if config.objective or config.continuous or rules.wait is None or not standing.policy.seeks_reward:
        return
    received = [name for name in rules.names if Metric.automatic("rate", name).key in metrics]
    praise = [name for name in received if rules.read(name, None, None).value > 0]
    blame = [name for name in received if name in rules.objections]
    if not (praise and blame):
        return
    good, bad = (
        np.sum(
            [
                metrics[Metric.automatic("rate", name).key].totals.select(standing.keys)[NONZERO]
                for name in names
            ],
            axis=0,
        )
        for names in (praise, blame)
    )
    answered, decisions = good + bad, metrics[REWARD].totals.select(standing.keys)[DECISIONS]
    counts = np.array([answered, good, good])
    pairs = head_to_head(counts[:, :, None], counts[:, None, [best]])
    by_customer = clustering(metrics[REWARD], standing.keys, standing.keys[[best]])
    found = pair_differences(pairs, by_customer, continuous=False)
    lead = np.where(standing.active, (found.value / found.reach)[:, 0], 0)
    if lead.max() <= 1 or answered.sum() > _FEW_ANSWERED * decisions.sum():
        return
    liked = int(lead.argmax())
    rating = {"kind": "rate", "outcomes": praise, "among": praise + blame}
    values = {"metrics": config.metrics | {"rating": rating}, "objective": {"rating": 1}}
    yield Finding(
        "sparse_feedback",
        "warning",
        "The answers favour another offer",
        f"Only {percent(answered.sum() / decisions.sum())} of decisions are answered, and silence counts the "
        f"same as {blame[0]}. The reward favours {named(standing.offers[best])}, but of its answers "
        f"{rate(good[best] / answered[best])} are positive, against {rate(good[liked] / answered[liked])} "
        f"for {named(standing.offers[liked])}. If the answers are what matters, learn from those alone.",
        standing.offers[best],
        Repair(
            "config",
            "Learn from the answered ones",
            values | ({"modelType": "auto"} if standing.textbook else {}),
        ),
    )


def objective_unreported(standing: Standing, metrics: Metrics) -> Iterator[Finding]:
    """In place of `no_rewards`, for a model with an objective: one of its metrics has never had a value."""
    decisions = Measured.of(Metric.automatic("rate", ""), metrics).means(standing.keys)[0].sum()
    for metric, weight in standing.objective:
        totals = Measured.of(metric, metrics).sums.totals.select(standing.keys).sum(axis=1)
        is_missing = not totals[NONZERO] if weight > 0 else metric.kind == "measure" and not totals[DECISIONS]
        if is_missing and decisions >= _MANY_DECISIONS:
            effect = "traffic is split evenly" if weight > 0 else "the objective leaves it out"
            yield Finding(
                "no_rewards",
                "critical",
                "A metric in the objective has no values",
                f"{decisions:,.0f} decisions have brought no {metric.name}, so {effect}. Check that it is "
                "sent to /respond with the decision's recommendationId.",
                repair=SEE_RECEIPTS,
            )
