"""Ratings that the reward misreads, and an objective's metrics that do not arrive."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from models_app.core.inference.comparing import Measured, pair_differences
from models_app.core.inference.customers import clustering
from models_app.core.inference.findings.base import MOST_ARMS, SEE_RECEIPTS, Finding, Repair
from models_app.core.inference.periods.metrics import DECISIONS, NONZERO, ZERO, Metrics
from models_app.core.inference.periods.pairs import head_to_head
from models_app.core.inference.standing import Standing
from models_app.core.metrics import MAX_METRICS, REWARD, Metric, MetricSetting
from models_app.core.settings import Settings
from models_app.core.wording import named, percent, rate
from models_app.errors import Invalid

#: Feedback is sparse while no more than this share of the decisions are answered.
_FEW_ANSWERED = 0.3
_MANY_DECISIONS = 2_000


def sparse_feedback(standing: Standing, config: Settings, metrics: Metrics, best: int) -> Iterator[Finding]:
    """Silence and a bad rating both earn 0, so the reward favours an arm that is merely rated more often."""
    rules, keys = config.rules(), standing.keys
    if config.objective or config.continuous or rules.wait is None:
        return
    received = {
        name: sums for name in rules.names if (sums := metrics.get(Metric.automatic("rate", name).key))
    }
    praise = [name for name in received if rules.read(name, None, None).value > 0]
    blame = [name for name in received if name in rules.objections]
    if not (praise and blame):
        return
    decisions, good = metrics[REWARD].totals.select(keys)[[DECISIONS, NONZERO]]
    answered = good + sum(received[name].totals.select(keys)[NONZERO] for name in blame)
    counts = np.array([answered, good, good])
    pairs = head_to_head(counts[:, :, None], counts[:, None, [best]])
    found = pair_differences(pairs, clustering(metrics[REWARD], keys, keys[[best]]), continuous=False)
    lead = np.where(standing.active, (found.value / found.reach)[:, 0], 0)
    if lead.max() <= 1 or answered.sum() > _FEW_ANSWERED * decisions.sum():
        return
    liked = int(lead.argmax())
    yield Finding(
        "sparse_feedback",
        "warning",
        "The answers favour another offer",
        f"Only {percent(answered.sum() / decisions.sum())} of decisions are answered, and silence counts the "
        f"same as {blame[0]}. The reward favours {named(standing.offers[best])}, but of its answers "
        f"{rate(good[best] / answered[best])} are positive, against {rate(good[liked] / answered[liked])} "
        f"for {named(standing.offers[liked])}. If the answers are what matters, learn from those alone.",
        standing.offers[best],
        _seek(standing, config, {"kind": "rate", "outcomes": praise, "among": praise + blame}),
    )


def _seek(standing: Standing, config: Settings, rating: MetricSetting) -> Repair | None:
    """Makes this rate the objective, under a name that is free or has it already. None if that is refused."""
    taken = {each.name.lower() for each in config.declared_metrics if each.key != Metric.of("", rating).key}
    name = next(each for number in range(MAX_METRICS + 1) if (each := f"rating{number or ''}") not in taken)
    values: dict[str, Any] = {"metrics": {name: rating} | config.metrics, "objective": {name: 1}}
    policy = "auto" if standing.policy.seeks_reward else "find_best"
    try:
        config.changed(values).check_policy(policy)
    except Invalid:
        return None
    switch = {} if standing.policy.reads_belief else {"modelType": policy}
    is_room = len(values["metrics"]) <= MAX_METRICS
    return Repair("config", "Learn from the answered ones", values | switch) if is_room else None


def objective_unreported(standing: Standing, metrics: Metrics) -> Iterator[Finding]:
    """In place of `no_rewards`, for an objective: one of its metrics has had no value, or none for an arm."""
    if not (standing.learned and standing.objective and (every := metrics.sums_of(ZERO))):
        return
    decisions = every.totals.select(standing.keys)[DECISIONS].sum()
    for metric, weight in standing.objective if decisions >= _MANY_DECISIONS else ():
        totals = Measured.of(metric, metrics).sums.totals.select(standing.keys).sum(axis=1)
        if not totals[NONZERO] if weight > 0 else metric.kind == "measure" and not totals[DECISIONS]:
            effect = "traffic is split evenly" if weight > 0 else "the objective leaves it out"
            yield Finding(
                "no_rewards",
                "critical",
                "A metric in the objective has no values",
                f"{decisions:,.0f} decisions have brought no {metric.name}, so {effect}. Check that it is "
                "sent to /respond with the decision's recommendationId.",
                repair=SEE_RECEIPTS,
            )
    for arm in np.flatnonzero(standing.active & standing.learned.unmeasured)[:MOST_ARMS].tolist():
        offer = standing.offers[arm]
        yield Finding(
            "no_rewards",
            "warning",
            "An offer gets no values",
            f"A metric in the objective keeps coming for the other offers, and never for {named(offer)}. "
            "Until it does, that offer is seldom served, and there is no verdict. Check that it is shown and "
            "reported on, or retire it.",
            offer,
            Repair("retire", "Retire this arm", {"offerId": offer}),
        )
