"""Traffic with exact rates, through the real score and respond."""

import numpy as np

from models_app.models import AlgorithmModel
from models_app.schemas.traffic import ScoreRequest
from models_app.serving.score import score
from tests.refreshing import refresh_health
from tests.simulated import report
from tests.support import pass_time


def visit(count, body=lambda number: {}):
    return score("m", [ScoreRequest.parse(body(number)) for number in range(count)])


def some(decisions, offer, rate=1):
    """That share of an offer's decisions, evenly spread, and ending with the last."""
    own = [each for each in decisions if each["offerId"] == offer]
    chosen = np.diff(np.ceil(np.arange(len(own) + 1) * rate - 1e-9))
    return [each for each, is_chosen in zip(own[::-1], chosen, strict=True) if is_chosen][::-1]


def send(decisions, rates, **outcome):
    chosen = [each for offer, rate in rates.items() for each in some(decisions, offer, rate)]
    for receipt in report(chosen, **outcome) if chosen else ():
        assert isinstance(receipt, dict), receipt


def refreshed(api):
    pass_time(11)
    refresh_health(AlgorithmModel.objects.get())
    return api.get("health")


def metric(health, name):
    (found,) = (each for each in health["metrics"] if each["name"] == name)
    return found["arms"]


def by_offer(health, field):
    return {arm["offerId"]: arm[field] for arm in health["arms"]}


def findings(health):
    return {each["code"]: each for each in health["findings"]}
