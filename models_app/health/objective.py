"""A model's objective, for the pages: in words, and as each arm's plain mean."""

from collections.abc import Mapping
from dataclasses import replace

from models_app.health.arms import ArmHealth
from models_app.health.assessments import Assessment


def objective_in_words(weights: Mapping[str, float]) -> str:
    """The weighted sum, with what is wanted before what is not.

    >>> objective_in_words({"cost": -100, "quality": 1}), objective_in_words({"cost": -1})
    ('quality − 100 × cost', '−cost')
    """
    text = ""
    for name, weight in sorted(weights.items(), key=lambda part: (part[1] < 0, part[0])):
        sign = (" − " if weight < 0 else " + ") if text else "−" * (weight < 0)
        text += sign + (name if abs(weight) == 1 else f"{abs(weight):,.12g} × {name}")
    return text


def on_the_objective(assessment: Assessment, arms: list[ArmHealth]) -> list[ArmHealth]:
    """These arms with the objective's mean and interval in place of the reward's, if there is an objective.

    The metrics' intervals are added, which allows for any correlation between them.
    """
    if not (objective := assessment.arms.standing.objective):
        return arms
    by_name = {found.metric.name: found.arms for found in assessment.metrics}

    def weighed(arm: ArmHealth) -> ArmHealth:
        means, ends = [], []
        for metric, weight in objective:
            own = by_name.get(metric.name, {}).get(arm.offer_id)
            if own is None or own.mean is None:
                return replace(arm, mean=None, interval=None)
            means.append(weight * own.mean)
            if own.interval:
                ends.append([weight * end for end in own.interval])
        interval = (sum(map(min, ends)), sum(map(max, ends))) if len(ends) == len(means) else None
        return replace(arm, mean=sum(means), interval=interval)

    return list(map(weighed, arms))
