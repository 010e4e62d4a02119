"""What every chart shares on the server's side."""

import html
from typing import Any

Figure = dict[str, Any]


def chart_text(text: str, limit: int = 40) -> str:
    """Users' text as a label. Plotly reads HTML in labels, and `%{…}` in hover templates."""
    short = text if len(text) <= limit else f"{text[: limit - 1]}…"
    return html.escape(short, quote=False).replace("%{", "&#37;{")
