"""Builds the state that a model's choices depend on, and keeps it while rebuilding would change little.

For a lone caller, working out the belief takes longer than the rest of a score. Yet one more decision among
thousands hardly moves it. So a policy that follows a fit may go on with the same counts for a few decisions.
Its propensities stay exact, since they come from the state that was used. Any other change counts at once.
"""

import threading
from operator import attrgetter
from typing import NamedTuple

from models_app.catalog.decision_counts import other_decisions
from models_app.catalog.live import LiveModel
from models_app.core import clock
from models_app.core.arm_rows import ArmRow, arm_stats, decisions_served
from models_app.core.deciding import ServingState
from models_app.core.learned import Learned

#: A state is kept until decisions and rewards have grown by a thousandth, or by this much, or it is this old.
_MOST_GROWTH, _LONGEST_KEPT = 100, clock.SECOND
_MOST_MODELS = 32
_COUNTS = {"pulls", "waiting", "first_due", "total_reward", "total_squares", "last_learned_at"}
_all_but_counts = attrgetter(*(name for name in ArmRow.__struct_fields__ if name not in _COUNTS))


class _Inputs(NamedTuple):
    """What a state was built from."""

    set_up: object
    decisions: int
    reward: float
    at: int

    def still_serve(self, now: "_Inputs", requests: int) -> bool:
        growth = abs(now.decisions - self.decisions) + abs(now.reward - self.reward) + requests
        is_recent = 0 <= now.at - self.at < _LONGEST_KEPT
        return is_recent and growth <= min(self.decisions / 1000, _MOST_GROWTH) and now.set_up == self.set_up


class _Kept(threading.local):
    def __init__(self) -> None:
        self.by_model: dict[str, tuple[_Inputs, ServingState]] = {}  # the least recently used first


_kept = _Kept()


def new_state(model: LiveModel, arms: list[ArmRow]) -> ServingState:
    counted_twice = sum(arm.pulls for arm in arms if arm.status == "retired")
    stats = arm_stats(arms, max(model.excess_pulls - counted_twice, 0))
    learned = Learned(model.policy, model.config, arms, stats, model.fit, other_decisions(model, arms))
    return ServingState(learned, model.uid, model.paused, model.shipped_offer, model.ships_by_segment)


def recent_state(model: LiveModel, arms: list[ArmRow], requests: int) -> ServingState:
    """A state for this many requests, which this thread may have used before."""
    if not (model.policy.reads_belief and model.fit) or model.config.challenger:
        return new_state(model, arms)
    set_up, by_model = (model, list(map(_all_but_counts, arms))), _kept.by_model
    now = _Inputs(set_up, decisions_served(arms), sum(arm.total_reward for arm in arms), clock.now())
    kept = by_model.pop(model.uid, None)
    if kept is None or not kept[0].still_serve(now, requests):
        kept = now, new_state(model, arms)
    for uid, (inputs, _) in list(by_model.items()):  # each state holds a fit, which can be large
        if len(by_model) >= _MOST_MODELS or now.at - inputs.at >= _LONGEST_KEPT:
            del by_model[uid]
    by_model[model.uid] = kept
    return kept[1]
