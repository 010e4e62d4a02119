"""The policies, by name."""

import re
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from models_app.core.policies.base import Draw, Policy
from models_app.core.policies.epsilon_greedy import EpsilonGreedy

__all__ = ["POLICIES", "Draw", "Policy", "make_policy"]

POLICIES: dict[str, type[Policy]] = {"epsilon_greedy": EpsilonGreedy}


def make_policy(name: str, config: Mapping[str, Any] | None = None) -> Policy:
    """Builds a policy from a model's type and `config`."""
    policy = POLICIES[name]
    settings = {re.sub("([A-Z])", r"_\1", key).lower(): value for key, value in (config or {}).items()}
    return policy(**{field.name: settings[field.name] for field in fields(policy) if field.name in settings})
