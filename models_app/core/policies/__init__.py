"""The policies, by name."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from models_app.core.policies.auto import Auto
from models_app.core.policies.base import Draw, Policy
from models_app.core.policies.epsilon_greedy import EpsilonGreedy
from models_app.core.policies.find_best import FindBest
from models_app.core.policies.fixed_split import FixedSplit
from models_app.core.policies.thompson import Thompson
from models_app.core.settings import Settings, settings_of, values_for

__all__ = ["POLICIES", "Draw", "Policy", "make_policy"]

POLICIES: dict[str, type[Policy]] = {
    "epsilon_greedy": EpsilonGreedy,
    "thompson_bandit": Thompson,
    "auto": Auto,
    "find_best": FindBest,
    "fixed_split": FixedSplit,
}


def make_policy(name: str, config: Mapping[str, Any] | None = None) -> Policy:
    """Builds a policy from a model's type and `config`, which may hold the settings of any policy.

    >>> make_policy("epsilon_greedy", {"epsilom": 0.2})
    Traceback (most recent call last):
    ValueError: Unknown setting 'epsilom'. Did you mean epsilon?
    """
    if name not in POLICIES:
        raise ValueError(unknown("policy", name, list(POLICIES)))
    known = settings_of(Settings)
    for key in config or {}:
        if key not in known:
            raise ValueError(unknown("setting", key, sorted(known)))
    return build(POLICIES[name], config or {})


def build(policy: type[Policy], config: Mapping[str, Any]) -> Policy:
    """Constructs `policy` from the settings in `config` that it declares, and ignores the rest."""
    if config.get("rewardType") == "continuous":
        config = {"initialValue": None, **config}  # no number is optimistic on every scale
    return policy(**values_for(policy, config))


def unknown(kind: str, name: object, known: list[str]) -> str:
    close = get_close_matches(str(name), known, n=1)
    advice = f"Did you mean {close[0]}?" if close else f"Use one of: {', '.join(known)}."
    return f"Unknown {kind} {name!r}. {advice}"
