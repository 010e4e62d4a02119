"""The personalising service that teams build themselves: Vowpal Wabbit behind FastAPI, storing nothing."""

import random
from typing import Any
from uuid import uuid4

from fastapi import FastAPI
from pydantic import BaseModel
from vowpalwabbit import Workspace

OFFERS = [f"offer-{n}" for n in range(10)]

app = FastAPI()
workspace = Workspace("--cb_explore_adf -q UA --squarecb --quiet")
served: dict[str, tuple[str, int, float]] = {}
totals = {"pulls": 0, "reward": 0}


class Visit(BaseModel):
    customerId: str
    attributes: dict[str, str]


class Outcome(BaseModel):
    recommendationId: str
    outcome: str


def lines(features: str, labelled: int = -1, label: str = "") -> list[str]:
    actions = (f"{label if arm == labelled else ''} |A {offer}" for arm, offer in enumerate(OFFERS))
    return [f"shared |U {features}", *actions]


@app.post("/api/v1/algorithm-models/{key}/score")
async def score(key: str, visit: Visit) -> dict[str, Any]:
    features = " ".join(f"{name}={value}" for name, value in visit.attributes.items())
    chances = workspace.predict(lines(features))
    (arm,), recommendation_id = random.choices(range(len(OFFERS)), chances), uuid4().hex
    served[recommendation_id] = features, arm, chances[arm]
    return {"recommendationId": recommendation_id, "offerId": OFFERS[arm]}


@app.post("/api/v1/respond")
async def respond(outcome: Outcome) -> dict[str, Any]:
    reward = int(outcome.outcome == "click")
    features, arm, chance = served.pop(outcome.recommendationId)
    workspace.learn(lines(features, arm, f"0:{-reward}:{chance}"))
    totals["pulls"] += 1
    totals["reward"] += reward
    return {"status": "recorded"}


@app.get("/healthz")
async def healthz() -> dict[str, int]:
    return totals
