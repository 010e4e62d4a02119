"""The demo's simulated customers. Both the history and the live traffic go through score and respond."""

import itertools
import logging
import math
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from django.db import OperationalError

from models_app.catalog.arms import add_arm
from models_app.catalog.model_queries import get_model
from models_app.catalog.models import create_model
from models_app.catalog.retiring import retire_arms
from models_app.core import clock
from models_app.demo.front_page import FRONT_PAGE
from models_app.demo.scenarios import CREDIT_CARDS, SCENARIOS, Offer, Scenario
from models_app.errors import KaireonError
from models_app.learning.fits import refit
from models_app.models import AlgorithmModel
from models_app.repairs.snapshots import snapshot_if_changed
from models_app.schemas.models import ModelBody, NewArm, RetireArms
from models_app.schemas.traffic import ScoreRequest, read_outcome
from models_app.serving.respond import respond_many
from models_app.serving.score import score
from models_app.worker.refresh import refresh

ACTOR = "demo"
_PLAYED = (*SCENARIOS, FRONT_PAGE)
_HOUR = 3600
_CUSTOMERS = 5000
_HOURS_A_FIT = 2  # no worker runs while the history is played
#: A demo that is left running slows to one decision a second for each model, to spare the disk.
_BUSY_SECONDS = 900
logger = logging.getLogger(__name__)


def create_examples() -> None:
    """Creates the models, and plays their history hour by hour on a clock that is set back."""
    rng = np.random.default_rng()
    models: dict[str, AlgorithmModel] = {}
    for ago in range(max(scenario.hours for scenario in _PLAYED), -1, -1):
        with clock.shifted(-ago * _HOUR):
            for scenario in _PLAYED:
                if ago == scenario.hours:
                    models[scenario.key] = create_model(body=ModelBody.parse(scenario.body()), actor=ACTOR)
            for model in models.values():
                snapshot_if_changed(model)
            for scenario in _PLAYED:
                if 0 < ago <= scenario.hours:
                    _play_hour(scenario, models[scenario.key], ago, rng)
    cards = create_model(body=ModelBody.parse(CREDIT_CARDS), actor=ACTOR)
    for model in (*models.values(), cards):
        refresh(model, diagnose_now=True)


def run_live_traffic() -> None:
    """Sends simulated traffic for ever, skipping any model that the user has archived or deleted."""
    rng = np.random.default_rng()
    for second in itertools.count():
        for scenario in _PLAYED:
            decisions = scenario.live if second < _BUSY_SECONDS else 1
            try:
                with suppress(KaireonError):
                    _serve(scenario, decisions, rng, typos=scenario.typos)
                    _change_offers(scenario, *scenario.turnover(second=second))
            except OperationalError as error:
                logger.warning("The simulated traffic skipped a beat: %s", error)
        time.sleep(1)


def _play_hour(scenario: Scenario, model: AlgorithmModel, ago: int, rng: np.random.Generator) -> None:
    _change_offers(scenario, *scenario.turnover(ago=ago))
    if (scenario.audiences or scenario.changed_rates) and ago % _HOURS_A_FIT == 0:
        refit(model)
    busyness = 1 + 0.3 * math.sin(2 * math.pi * ago / 24)
    _serve(scenario, round(scenario.hourly * busyness), rng, ago=ago)


def _change_offers(scenario: Scenario, added: dict[str, Offer], retired: list[str]) -> None:
    for offer_id, offer in added.items():
        body = NewArm.parse({"offerId": offer_id, **offer.content()})
        add_arm(model=get_model(scenario.key), body=body, actor=ACTOR)
    if retired:
        retire_arms(model=get_model(scenario.key), body=RetireArms.parse({"offerIds": retired}), actor=ACTOR)


def _serve(
    scenario: Scenario, decisions: int, rng: np.random.Generator, *, ago: int = 0, typos: float = 0
) -> None:
    customers = rng.integers(_CUSTOMERS, size=decisions)
    kinds: list[str | None] = [*scenario.audiences] or [None]
    audiences = [kinds[number % len(kinds)] for number in customers]
    requests = [
        ScoreRequest.parse(
            {"customerId": f"simulated-{number}", "attributes": kind and {scenario.attribute: kind}}
        )
        for number, kind in zip(customers, audiences, strict=True)
    ]
    reports = []
    for kind, decision in zip(audiences, score(scenario.key, requests), strict=True):
        offer, rate = scenario.offer(decision["offerId"]), scenario.rate(decision["offerId"], kind, ago)
        success = "clik" if rng.random() < typos else scenario.success
        for report in _outcomes(offer, rate, success, rng):
            reports.append(read_outcome({"recommendationId": decision["recommendationId"], **report}))
    if reports and ago not in scenario.outage:
        respond_many(reports)


def _outcomes(offer: Offer, rate: float, success: str, rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    """What one customer does about an offer."""
    if rng.random() < rate:
        value = {"conversionValue": round(rng.gamma(4, offer.amount / 4), 2)} if offer.amount else {}
        yield {"outcome": success, **value}
        if rng.random() < offer.refunds:
            yield {"outcome": "refund", **value}
    if rng.random() < offer.unsubscribes:
        yield {"outcome": "unsubscribe"}
