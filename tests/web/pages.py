"""Reading pages in tests."""

import html
import json
import re

from django.utils.html import strip_tags

from models_app.core import clock
from models_app.models import AlgorithmModel
from models_app.repairs.snapshots import snapshot_if_changed
from tests.refreshing import refresh_health

MARKUP = '<img src=x onerror="alert(1)"><b>&amp;%{y}'


def text_of(response):
    assert response.status_code == 200
    page = re.sub(r'<span class="offer"[^>]*>([^<]*)</span>', r"\1", response.text)
    return " ".join(html.unescape(strip_tags(page.replace("<", " <"))).split())


def figure_in(response, name):
    return json.loads(re.search(rf'<script id="{name}-figure"[^>]*>(.*?)</script>', response.text)[1])


def offers_in(response):
    return [html.unescape(offer) for offer in re.findall(r'data-offer="([^"]*)"', response.text)]


def link_in(response, label):
    return html.unescape(re.search(rf'href="([^"]*)"[^>]*>{label}</a>', response.text)[1])


def play_hours(api, clicks, decisions=20):
    """For each of the last hours, serves that many decisions of model m, and reports that many clicks."""
    for ago, count in zip(range(len(clicks), 0, -1), clicks, strict=True):
        with clock.shifted(-3600 * ago):
            served = api.score_many(decisions, customerId=f"hour-{ago}")[:count]
            if served:
                outcomes = [
                    {"recommendationId": each["recommendationId"], "outcome": "click"} for each in served
                ]
                api.ok("POST", "respond/bulk", {"outcomes": outcomes})
            with clock.shifted(11):
                snapshot_if_changed(AlgorithmModel.objects.get(key="m"))
    refresh_health(AlgorithmModel.objects.get(key="m"))
