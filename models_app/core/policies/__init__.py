"""The policies, by name."""

import re
from collections.abc import Mapping
from dataclasses import fields
from difflib import get_close_matches
from functools import cache
from typing import Any

from models_app.core.policies.auto import Auto
from models_app.core.policies.base import Draw, Policy
from models_app.core.policies.epsilon_greedy import EpsilonGreedy
from models_app.core.policies.thompson import Thompson

__all__ = ["POLICIES", "Draw", "Policy", "make_policy"]

POLICIES: dict[str, type[Policy]] = {
    "epsilon_greedy": EpsilonGreedy,
    "thompson_bandit": Thompson,
    "auto": Auto,
}

# The part of a model's `config` that says how outcomes are counted. No policy reads it.
SERVICE_SETTINGS = frozenset(
    {
        "attributionSeconds",
        "autoAddArms",
        "beaconOutcomes",
        "fallbackOffer",
        "outcomeRewards",
        "requireImpression",
        "rewardWaitSeconds",
        "stickySeconds",
    }
)


def make_policy(name: str, config: Mapping[str, Any] | None = None) -> Policy:
    """Builds a policy from a model's type and `config`, which may hold the settings of any policy.

    >>> make_policy("epsilon_greedy", {"epsilom": 0.2})
    Traceback (most recent call last):
    ValueError: Unknown setting 'epsilom'. Did you mean epsilon?
    """
    if name not in POLICIES:
        raise ValueError(unknown("policy", name, list(POLICIES)))
    known = SERVICE_SETTINGS.union(*(settings_of(policy) for policy in POLICIES.values()))
    for key in config or {}:
        if key not in known:
            raise ValueError(unknown("setting", key, sorted(known)))
    return build(POLICIES[name], config or {})


def build(policy: type[Policy], config: Mapping[str, Any]) -> Policy:
    """The policy, with those settings of `config` that it has."""
    if config.get("rewardType") == "continuous":
        config = {"initialValue": None, **config}  # no number is optimistic on every scale
    return policy(**{field: config[key] for key, field in settings_of(policy).items() if key in config})


@cache
def settings_of(policy: type[Policy]) -> dict[str, str]:
    """A policy's field names, by their names in `config`."""
    return {re.sub("_(.)", lambda match: match[1].upper(), f.name): f.name for f in fields(policy)}


def unknown(kind: str, name: object, known: list[str]) -> str:
    close = get_close_matches(str(name), known, n=1)
    advice = f"Did you mean {close[0]}?" if close else f"Use one of: {', '.join(known)}."
    return f"Unknown {kind} {name!r}. {advice}"
