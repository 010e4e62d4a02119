"""Gives continuous arms back the small rewards that were rounded away beside a huge one."""

from array import array
from collections import defaultdict
from itertools import chain
from math import fsum
from typing import Any

from django.db import migrations
from django.db.models import F


def total_and_remainder(opening: float, terms: array) -> tuple[float, float]:
    total = fsum(chain([opening], terms))
    return total, fsum(chain([opening, -total], terms))


def recount(apps: Any, schema_editor: Any) -> None:
    alias = schema_editor.connection.alias
    models = apps.get_model("models_app", "AlgorithmModel").objects.using(alias)
    for model in models.filter(config__rewardType="continuous"):
        counted = model.decisions.filter(
            settled=True, paused=False, not_presented=False, retractions=0, epoch=F("arm__epoch")
        )
        rewards: dict[int, array] = defaultdict(lambda: array("d"))
        for arm_id, reward in counted.exclude(reward=0).values_list("arm_id", "reward").iterator():
            rewards[arm_id].append(reward)
        for arm in model.arms.filter(peak_reward__gt=0):
            own = rewards[arm.pk]
            total, remainder = total_and_remainder(arm.opening_reward, own)
            # More than rounding can explain is left for `verify` to report.
            if abs(total - arm.total_reward) <= 1e-9 * (1 + abs(total) + arm.peak_reward):
                arm.total_reward, arm.reward_remainder = total, remainder
                squares = array("d", (reward**2 for reward in own))
                arm.total_squares, arm.squares_remainder = total_and_remainder(
                    arm.opening_squares or 0, squares
                )
                arm.save()


class Migration(migrations.Migration):
    dependencies = [("models_app", "0003_undo_silence_and_exact_sums")]

    operations = [migrations.RunPython(recount)]
