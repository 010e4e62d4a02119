"""Users' text as labels in a chart."""

import html
from collections import Counter
from collections.abc import Sequence
from os.path import commonprefix

_SEPARATORS = " -_/.:"


def chart_text(text: str, limit: int = 40) -> str:
    """Shortens and escapes text for Plotly, which interprets HTML and `%{…}` templates in labels."""
    return html.escape(_cut(text, limit), quote=False).replace("%{", "&#37;{")


def distinct_labels(names: Sequence[str], limit: int) -> list[str]:
    """Shortens names for a legend, keeping the part in which each differs from the most similar one."""
    labels = [_shorten(name, [other for other in names if other != name], limit) for name in names]
    uses = Counter(labels)
    return [
        chart_text(label if uses[label] == 1 else f"{number}: {label}", limit)
        for number, label in enumerate(labels, 1)
    ]


def _shorten(name: str, others: list[str], limit: int) -> str:
    shared = max((len(commonprefix([name, other])) for other in others), default=0)  # noqa: RUF071 (not paths)
    if len(name) <= limit or shared < limit // 2:
        return _cut(name, limit)
    head = name[: limit // 4]
    room = limit - len(head) - 1
    # From the start of the word that differs, if that is near.
    word = max(name.rfind(separator, 0, shared) for separator in _SEPARATORS) + 1
    start = min(max(word, shared - room // 2), len(name) - room)
    return _cut(name if start <= len(head) else f"{head}…{name[start:]}", limit)


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
