"""Simulated traffic through the real score and respond."""

import numpy as np

from models_app.catalog.models import create_model
from models_app.core import clock
from models_app.schemas.models import ModelBody
from models_app.schemas.traffic import OutcomeRequest, ScoreRequest
from models_app.serving.respond import respond_many
from models_app.serving.score import score

HOUR = 3600
EVEN = {"epsilon": 1, "decayRate": 0}


def bandit(key="shop", arms="abc", **config):
    arms = arms if isinstance(arms, dict) else {offer: {} for offer in arms}
    body = ModelBody.parse(
        {"key": key, "modelType": "epsilon_greedy", "config": config, "modelState": {"arms": arms}}
    )
    return create_model(body=body, actor="test")


def decide(model, count, **request):
    return score(model.key, [ScoreRequest.parse(request)] * count)


def report(decisions, **outcome):
    return respond_many(
        [OutcomeRequest.parse({"recommendationId": d["recommendationId"], **outcome}) for d in decisions]
    )


def serve(model, rates, count=300, hours_ago=0):
    """Each offer is clicked at its rate, evenly spread, and silence counts for the rest."""
    with clock.shifted(-hours_ago * HOUR - 30):
        decisions, clicked = decide(model, count), []
        for offer, rate in rates.items():
            own = [decision for decision in decisions if decision["offerId"] == offer]
            clicks = np.diff(np.floor(np.arange(len(own) + 1) * rate + 0.5))
            clicked += [decision for decision, click in zip(own, clicks, strict=True) if click]
        if clicked:
            report(clicked, outcome="click")
    return decisions
