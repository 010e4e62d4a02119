"""Which models a key may reach."""

from typing import NamedTuple

from models_app.errors import Forbidden


class Scope(NamedTuple):
    """The models that an API key may use: model keys, or prefixes that end in `*`. Empty means all.

    >>> shop = Scope(("banner", "shop-*"))
    >>> [shop.covers(key) for key in ("banner", "banner-2", "shop-eu", "Shop-eu")]
    [True, False, True, False]
    """

    patterns: tuple[str, ...] = ()
    #: True for a browser key, which is public. It cannot add arms, and reports only `beaconOutcomes`.
    published: bool = False

    def covers(self, key: str) -> bool:
        return not self.patterns or any(
            key.startswith(pattern[:-1]) if pattern.endswith("*") else key == pattern
            for pattern in self.patterns
        )

    def check_name(self, key: str | None) -> None:
        """Refuses to name a model outside this scope. A limited scope also refuses None, a generated key."""
        if self.patterns and not (key and self.covers(key)):
            names = ", ".join(self.patterns)
            raise Forbidden("forbidden", f"send one that your API key is limited to: {names}.", field="key")


EVERY_MODEL = Scope()
