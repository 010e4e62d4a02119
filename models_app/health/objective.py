"""Each arm's plain mean of the objective, for the pages."""

from dataclasses import replace

from models_app.health.arms import ArmHealth
from models_app.health.assessments import Assessment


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
