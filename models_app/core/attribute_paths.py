"""Names such as `user.plan`, which reach into nested attributes."""

from collections.abc import Collection, Iterator
from typing import Any

Attributes = dict[str, Any]
#: `personalizeBy` takes no longer name.
LONGEST_NAME = 255


def value_at(attributes: Attributes, name: str) -> Any:
    """The value with this name or path, or None. At each depth, the longest key that fits wins.

    >>> value_at({"user": {"plan": "pro"}}, "user.plan"), value_at({"user": "ada"}, "user.plan")
    ('pro', None)
    >>> value_at({"a": {"b": 1}, "a.b": 2}, "a.b"), value_at({"a.b": {"c.d": 3}}, "a.b.c.d")
    (2, 3)
    """
    if name in attributes:
        return attributes[name]
    dot = len(name)
    while (dot := name.rfind(".", 0, dot)) >= 0:
        inner = attributes.get(name[:dot])
        if isinstance(inner, dict) and (value := value_at(inner, name[dot + 1 :])) is not None:
            return value
    return None


def leaves(attributes: Attributes, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value that is no object, with its name or path.

    >>> dict(leaves({"page": "home", "user": {"tags": [1], "address": {"zip": "10115"}}}))
    {'page': 'home', 'user.tags': [1], 'user.address.zip': '10115'}
    """
    for key, value in attributes.items():
        if len(path := prefix + key) <= LONGEST_NAME:
            if isinstance(value, dict):
                yield from leaves(value, path + ".")
            else:
                yield path, value


def with_only(attributes: Attributes, names: Collection[str]) -> Attributes:
    """What these names and paths reach, nested as it was.

    >>> with_only({"user": {"plan": "pro", "email": "a@x.example"}, "cart": {"size": 2}}, ["user.plan"])
    {'user': {'plan': 'pro'}}
    """
    kept, paths = {}, [name for name in names if name not in attributes]
    for key, value in attributes.items():
        if key in names:
            kept[key] = value
        elif isinstance(value, dict) and paths:
            within = [path[len(key) + 1 :] for path in paths if path.startswith(key + ".")]
            if inner := with_only(value, within):
                kept[key] = inner
    return kept
