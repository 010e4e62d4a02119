"""The part of undoing a reset that concerns pruned decisions, which exist only as totals and sealed periods.

A reset raises an arm's epoch. In each function, `epochs` has each arm's epoch from before that reset.
"""

from collections.abc import Mapping
from math import sqrt

from models_app.core import clock
from models_app.core.inference.periods.decisions import arm_keys
from models_app.core.sums import add_exactly
from models_app.ledger.pruned_totals import Sums, add_to_pruned
from models_app.models import AlgorithmModel, Arm, PrunedTotal, Pruning


def count_pruned_again(arms: list[Arm], epochs: Mapping[int, int]) -> None:
    """Adds to the arms, in memory, the pruned pulls that the reset took out of their counts."""
    by_id = {arm.pk: arm for arm in arms}
    for total in _left_behind(arms, epochs):
        arm = by_id[total.arm_id]
        arm.pulls += total.pulls
        arm.total_reward, arm.reward_remainder = add_exactly(
            arm.total_reward, arm.reward_remainder, total.reward
        )
        arm.total_squares, arm.squares_remainder = add_exactly(
            arm.total_squares, arm.squares_remainder, total.squares
        )
        arm.peak_reward = max(arm.peak_reward, sqrt(total.squares))


def move_pruned(model: AlgorithmModel, arms: list[Arm], epochs: Mapping[int, int]) -> None:
    """Moves the pruned totals to the arms' current epochs. The next refresh moves the sealed periods."""
    pruning = Pruning.objects.filter(model=model).first()
    if pruning is None or not epochs:
        return
    now = {arm.pk: arm.epoch for arm in arms}
    for total in _left_behind(arms, epochs):
        add_to_pruned({(total.arm_id, now[total.arm_id]): Sums.stored(total)})
        total.delete()
    moves = {
        int(arm_keys(arm_id, epoch)): int(arm_keys(arm_id, now[arm_id]))
        for arm_id, earliest in epochs.items()
        for epoch in range(earliest, now[arm_id])
    }
    earlier = {old: moves.get(new, new) for old, new in pruning.moved_keys.items()}
    pruning.moved_keys = earlier | {str(old): new for old, new in moves.items()}
    pruning.save(update_fields=["moved_keys"])
    model.periods.filter(pruning.sealed_periods).update(stale_since=clock.now())


def _left_behind(arms: list[Arm], epochs: Mapping[int, int]) -> list[PrunedTotal]:
    """The pruned totals that the reset took out of the counts."""
    now = {arm.pk: arm.epoch for arm in arms if arm.pk in epochs}
    totals = PrunedTotal.objects.filter(arm__model=arms[0].model_id) if now else []
    return [
        each for each in totals if each.arm_id in now and epochs[each.arm_id] <= each.epoch < now[each.arm_id]
    ]
