"""Filling in forms as a browser would."""

from html.parser import HTMLParser


class _Fields(HTMLParser):
    def __init__(self):
        super().__init__()
        self.values, self.open = {}, None

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        name, kind = attrs.get("name"), attrs.get("type")
        if tag == "input" and name and kind != "submit" and (kind != "checkbox" or "checked" in attrs):
            self.values[name] = attrs.get("value") or ("on" if kind == "checkbox" else "")
        elif tag in ("select", "textarea"):
            self.open = (tag, name)
        elif tag == "option" and ("selected" in attrs or self.open[1] not in self.values):
            self.values[self.open[1]] = attrs["value"]

    def handle_data(self, data):
        if self.open and self.open[0] == "textarea":
            self.values[self.open[1]] = data.removeprefix("\n")

    def handle_endtag(self, tag):
        if tag in ("select", "textarea"):
            self.open = None


def fields_in(html):
    """What submitting the page's fields, untouched, would send."""
    parser = _Fields()
    parser.feed(html)
    return parser.values
