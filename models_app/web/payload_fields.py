"""The fields of offers' payloads, and a guess at where each belongs in a web page."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

PLACES = {
    "text": "Text",
    "image": "Image",
    "alt": "Image's description",
    "link": "Link's address",
    "link_text": "Link's text",
    "variant": "Variant, for your CSS",
    "unused": "Unused",
}
_MOST_FIELDS = 24
_ADDRESS = re.compile(r"(https?://|\.{0,2}/|mailto:|tel:|data:image/)\S*", re.IGNORECASE)
_RELATIVE = re.compile(r"[^\s:]*([\w-]/|\.[a-z]|[?#])\S+", re.IGNORECASE)
_IMAGE_FILE = re.compile(r"data:image/.*|\S+\.(png|jpe?g|gif|webp|avif|svg)([?#]\S*)?", re.IGNORECASE)
_IMAGE_WORDS = {"image", "img", "photo", "picture", "src", "icon", "logo", "thumbnail"}
_STYLE_WORDS = {"color", "colour", "theme", "style", "position", "alignment", "variant"}
_LINK_WORDS = {"url", "uri", "link", "href"}


class PayloadField(NamedTuple):
    path: str  # as the script reads it, such as price.now. "" is a whole payload, or a label.
    example: str
    place: str


def payload_fields(payloads: Iterable[Any]) -> list[PayloadField]:
    """The fields that the script can show, in the order in which these payloads have them."""
    values: dict[str, list[str]] = {}
    for payload in payloads:
        for path, value in _leaves(payload):
            values.setdefault(path, []).append(value)
    if len(values) > 1:
        values.pop("", None)
    fields = list(values.items())[:_MOST_FIELDS]
    return [PayloadField(path, found[0], guess_place(path, found)) for path, found in fields]


def _leaves(value: Any, *path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            # Unless it is the whole path, the script reads a dot in a name as a step.
            if name and ("." not in name or not (path or isinstance(inner, dict))):
                yield from _leaves(inner, *path, name)
    elif isinstance(value, str | int | float) and not isinstance(value, bool) and value != "":
        yield ".".join(path), str(value)


def guess_place(path: str, values: list[str]) -> str:
    """Only a field whose values all look like addresses becomes one. Its name decides the rest.

    >>> guess_place("linkText", ["Shop now"]), guess_place("imageAlt", ["Tea"]), guess_place("link", ["Tea"])
    ('link_text', 'alt', 'text')
    >>> guess_place("hero", ["a.png"]), guess_place("photo", ["https://cdn.example/1"])
    ('image', 'image')
    >>> guess_place("buttonColour", ["red", "green"]), guess_place("badge", ["true", "false"])
    ('variant', 'variant')
    >>> guess_place("to", ["/sale"]), guess_place("url", ["sale.html"]), guess_place("size", ["S/M"])
    ('link', 'link', 'text')
    """
    *before, last = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", path) or [""]
    words, last = {word.lower() for word in (*before, last)}, last.lower()
    if all(map(_IMAGE_FILE.fullmatch, values)):
        return "image"
    may_be_relative = last in _LINK_WORDS | _IMAGE_WORDS
    if all(_ADDRESS.fullmatch(each) or (may_be_relative and _RELATIVE.fullmatch(each)) for each in values):
        return "image" if words & _IMAGE_WORDS and last not in ("link", "href") else "link"
    is_style = last in _STYLE_WORDS and not any(" " in each for each in values)
    if is_style or set(values) <= {"true", "false"}:
        return "variant"
    if "alt" in words:
        return "alt"
    if words & {"cta", "button", "link"} and last in ("cta", "button", "text", "label"):
        return "link_text"
    return "text"
