"""Which models a key may reach."""

from typing import NamedTuple

from models_app.errors import Forbidden


class Scope(NamedTuple):
    """Model keys, and prefixes that end in `*`. With none, it is every model.

    >>> shop = Scope(("banner", "shop-*"))
    >>> [shop.covers(key) for key in ("banner", "banner-2", "shop-eu", "Shop-eu")]
    [True, False, True, False]
    """

    patterns: tuple[str, ...] = ()
    #: Anyone can read the key in a web page. It adds no arm, and reports only a model's beaconOutcomes.
    published: bool = False

    def covers(self, key: str) -> bool:
        return not self.patterns or any(
            key.startswith(pattern[:-1]) if pattern.endswith("*") else key == pattern
            for pattern in self.patterns
        )

    def check_name(self, key: str | None) -> None:
        """Refuses to give a model a key that would put it out of reach. None is a key made up for it."""
        if self.patterns and not (key and self.covers(key)):
            names = ", ".join(self.patterns)
            raise Forbidden("forbidden", f"send one that your API key is limited to: {names}.", field="key")


EVERY_MODEL = Scope()
