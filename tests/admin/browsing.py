"""Filling in forms as a browser would."""

import re
from html import unescape
from html.parser import HTMLParser

from django.utils.html import strip_tags

from tests.logins import logged_in


class _Fields(HTMLParser):
    def __init__(self):
        super().__init__()
        self.values, self.open = {}, None

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        name, kind = attrs.get("name"), attrs.get("type")
        if name == "arms":
            self.values.setdefault(name, []).append(attrs["value"])
        elif (
            tag == "input"
            and name
            and kind != "submit"
            and (kind not in ("checkbox", "radio") or "checked" in attrs)
        ):
            self.values[name] = attrs.get("value") or ("on" if kind == "checkbox" else "")
        elif tag in ("select", "textarea"):
            self.open = (tag, name)
        elif tag == "option" and self.open and ("selected" in attrs or self.open[1] not in self.values):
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


class Visitor:
    """A login that opens the admin's pages and presses their buttons."""

    def __init__(self, role):
        self.client = logged_in(role)

    def open(self, address, **query):
        return self._show(self.client.get(address, query or None, follow=True))

    def press(self, **changes):
        return self._show(self.client.post(self.address, {**fields_in(self.html), **changes}, follow=True))

    def confirm(self, **changes):
        return self.press(confirm=re.search(r'name="confirm" value="(\w+)"', self.html)[1], **changes)

    def act(self, address, action, *rows):
        data = {"action": action, "_selected_action": [row.pk for row in rows], "index": 0}
        return self._show(self.client.post(address, data, follow=True))

    @property
    def text(self):
        return " ".join(unescape(strip_tags(self.html.replace("</td>", " "))).split())

    @property
    def rows(self):
        return list(self.response.context["cl"].result_list)

    def _show(self, response):
        assert response.status_code == 200
        self.response, self.html = response, response.content.decode()
        self.address = response.wsgi_request.get_full_path()
        return self
