"""Ratings that the reward misreads, and metrics that the model needs and does not get."""

from collections.abc import Callable, Iterator, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np

from models_app.core.accounting import HARMFUL, NEGATIVE, NO_SALE
from models_app.core.arm_rows import ArmRow
from models_app.core.arms import Floats
from models_app.core.inference.comparing import Measured, pair_differences
from models_app.core.inference.customers import clustering
from models_app.core.inference.difference import SUSPECT
from models_app.core.inference.findings.base import MOST_ARMS, SEE_RECEIPTS, Finding, Repair
from models_app.core.inference.findings.restrictions import limit_repair
from models_app.core.inference.periods.metrics import DECISIONS, NONZERO, ZERO, Metrics
from models_app.core.inference.periods.pairs import head_to_head
from models_app.core.inference.standing import Standing
from models_app.core.limits import Limit
from models_app.core.metrics import MAX_METRICS, REWARD, Metric, MetricSetting
from models_app.core.settings import Settings
from models_app.core.wording import named, percent, rate
from models_app.errors import Invalid

#: Feedback is sparse while no more than this share of the decisions are answered.
_FEW_ANSWERED = 0.3
_MANY_DECISIONS = 2_000
#: A limit's outcome is missed after this many of one that may be sent in its place, or of any other.
_MANY_ALIKE, _MANY_OTHERS = 20, 200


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

    def lead_over_best(trials: Floats, successes: Floats) -> Floats:
        counts = np.array([trials, successes, successes])
        pairs = head_to_head(counts[:, :, None], counts[:, None, [best]])
        found = pair_differences(pairs, clustering(metrics[REWARD], keys, keys[[best]]), continuous=False)
        return np.where(standing.active, (found.value / found.reach)[:, 0], 0)

    # A bandit leaves the others few answers, so less will do where the best is clearly answered more often.
    lead = lead_over_best(answered, good) / np.where(lead_over_best(decisions, answered) < -1, SUSPECT, 1)
    if lead.max() <= 1 or answered.sum() > _FEW_ANSWERED * decisions.sum():
        return
    liked = int(lead.argmax())
    yield Finding(
        "sparse_feedback",
        "warning",
        "Answers and reward disagree about the best offer",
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
    if not (standing.learned and standing.objective):
        return
    decisions = _decisions(standing, metrics)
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


def guardrail_unreported(
    standing: Standing, config: Settings, metrics: Metrics, measured: Sequence[Measured]
) -> Iterator[Finding]:
    """A guarded measure has had no value, or a guarded outcome has come only under a similar name.

    Any other outcome that has never come may just be rare.
    """
    if not config.guarded or _decisions(standing, metrics) < _MANY_DECISIONS:
        return
    received, problems = _received(measured), []
    for metric in config.guarded.values():
        if _has_come(metric, metrics):
            continue
        if metric.kind == "measure":
            problems.append(f"No {metric.name} has come. Check that it is sent to /respond.")
        elif (meant := _similar(metric, received)) and not {*metric.sources} & {*received}:
            problems.append(f"No {metric.name} has come, but {meant[0]} has. Check the name in Settings.")
    if problems:
        yield Finding(
            "guardrail_unreported",
            "warning",
            "A guardrail has nothing to go by",
            " ".join(problems),
            repair=SEE_RECEIPTS,
        )


def limit_unreported(
    config: Settings,
    arms: Sequence[ArmRow],
    metrics: Metrics,
    measured: Sequence[Measured],
    is_used: Callable[[ArmRow, Limit], bool],
) -> Iterator[Finding]:
    """What a limit counts has never come, while other outcomes have. A harm may just be rare.

    `is_used` asks the limit's meter, which also has the outcomes that teach nothing.
    """
    limits = {limit.meter: (arm, limit) for arm in arms for limit in config.binding_limits(arm.limits)}
    received = _received(measured) if limits else {}
    sales = [
        name
        for name in received
        if name not in NO_SALE and config.outcome_rewards.get(name, name == "convert")
    ]
    for meter, (arm, limit) in limits.items():
        metric = Metric.automatic("rate", meter.counts) if isinstance(meter.counts, str) else meter.counts
        if meter.counts_views or _has_come(metric, metrics):
            continue
        is_harm = metric.kind != "measure" and {*metric.sources} <= {*NEGATIVE, *HARMFUL}
        is_sale = not (is_harm or {*metric.sources} & NO_SALE)
        instead = [
            name for name in [*_similar(metric, received), *sales * is_sale] if received[name] >= _MANY_ALIKE
        ]
        instead += [name for name in received if received[name] >= _MANY_OTHERS and not is_harm]
        if instead and not is_used(arm, limit):
            repair = limit_repair(config, arm, limit)
            whose = "The model's limit" if repair.action == "config" else f"A limit of {named(arm.offer_id)}"
            yield Finding(
                "limit_unreported",
                "warning",
                "A limit has nothing to count",
                f"{whose} counts {metric.name}. None has come, but {instead[0]} has, for "
                f"{received[instead[0]]:,.0f} decisions. Change what the limit counts, or send {metric.name} "
                "to /respond. Until then it stops nothing.",
                repair=repair,
            )


def _received(measured: Sequence[Measured]) -> dict[str, float]:
    """How many decisions have had each outcome, amount and measure, the commonest first."""
    counts = {
        each.metric.name: float(each.sums.totals.rows[NONZERO].sum())
        for each in measured
        if each.metric.is_automatic
    }
    return {name: counts[name] for name in sorted(counts, key=lambda name: -counts[name]) if counts[name]}


def _has_come(metric: Metric, metrics: Metrics) -> bool:
    totals = Measured.of(metric, metrics).sums.totals.rows
    return bool(totals[DECISIONS if metric.kind == "measure" else NONZERO].any())


def _similar(metric: Metric, received: dict[str, float]) -> list[str]:
    return [name for source in metric.sources for name in get_close_matches(source, received, 1, 0.8)]


def _decisions(standing: Standing, metrics: Metrics) -> float:
    every = metrics.sums_of(ZERO)
    return float(every.totals.select(standing.keys)[DECISIONS].sum()) if every else 0
