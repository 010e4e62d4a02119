"""Policies written on one line, such as `epsilon_greedy:epsilon=0.2,decayRate=0`."""

from typing import Any

from models_app.core.policies import POLICIES, build, unknown
from models_app.core.policies.base import Policy
from models_app.core.policies.baselines import Staged, Uniform, Unpersonalized, UpperConfidenceBound
from models_app.core.policies.epsilon_greedy import EpsilonGreedy
from models_app.core.settings import settings_of

_TEXTBOOK = {"decayRate": 0, "initialValue": 0}

# Each name's policy, and the settings in which it departs from that policy's defaults.
SIMULATED: dict[str, tuple[type[Policy], dict[str, Any]]] = {
    **{name: (policy, {}) for name, policy in POLICIES.items()},
    "unpersonalized": (Unpersonalized, {}),
    "uniform": (Uniform, {}),
    "ucb": (UpperConfidenceBound, {}),
    "textbook": (EpsilonGreedy, _TEXTBOOK),
    "staged": (Staged, _TEXTBOOK),
}


def parse_policy(spec: str, reward_type: str = "binary") -> Policy:
    """The policy that a spec names, for an environment that pays `reward_type` rewards.

    >>> parse_policy("textbook:epsilon=0.3").epsilon
    0.3
    """
    name, _, settings = (part.strip() for part in spec.partition(":"))
    if name not in SIMULATED:
        raise ValueError(unknown("policy", name, list(SIMULATED)))
    policy, preset = SIMULATED[name]
    given: dict[str, Any] = {}
    for setting in settings.split(",") if settings else []:
        key, equals, text = (part.strip() for part in setting.partition("="))
        if not equals:
            raise ValueError(f"Write each setting of {name} as name=value, not {setting!r}.")
        if key not in settings_of(policy):
            raise ValueError(unknown(f"{name} setting", key, list(settings_of(policy))))
        if key in given:
            raise ValueError(f"{key} is set twice in {spec!r}.")
        given[key] = _value(text)
    if reward_type == "continuous" and given.get("rewardType") == "binary":
        raise ValueError("This environment pays continuous rewards. Leave rewardType out.")
    return build(policy, {"rewardType": reward_type, **preset, **given})


def _value(text: str) -> float | str | None:
    try:
        return float(text)
    except ValueError:
        return None if text == "null" else text
