"""The OpenID Connect provider as the operator has set it up, and the role that its claims give.

Django's settings import this module, so it must import no table.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

#: The roles that groups can give. A user gets the first that any of their groups gives.
ROLES = ("admin", "editor", "viewer", "client")

Claims = Mapping[str, Any]


@dataclass(frozen=True)
class Provider:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    groups: Mapping[str, frozenset[str]]  # by role
    groups_claim: str = "groups"
    scopes: tuple[str, ...] = ()  # empty for the default

    def groups_in(self, claims: Claims) -> list[str] | None:
        """The user's groups, or None if the claim is missing.

        Auth0 names claims by URLs, which have dots. Keycloak nests them, as in `realm_access.roles`.
        """
        value: Any = claims.get(self.groups_claim)
        if value is None:
            value = claims
            for part in self.groups_claim.split("."):
                value = value.get(part) if isinstance(value, Mapping) else None
        if value is None:
            return None
        return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)]

    def role_for(self, claims: Claims) -> str | None:
        theirs = set(self.groups_in(claims) or ())
        return next((role for role in ROLES if theirs.intersection(self.groups.get(role, ()))), None)
