"""The personalising service that teams build themselves: Vowpal Wabbit behind FastAPI, storing nothing."""

import random
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from vowpalwabbit import Workspace

from benchmarks.rivals.waiting import Waiting

OFFERS = [f"offer-{n}" for n in range(10)]

app = FastAPI()
workspace = Workspace("--cb_explore_adf -q UA --squarecb --quiet")
waiting = Waiting[tuple[str, int, float]]()


class Visit(BaseModel):
    customerId: str
    attributes: dict[str, str]


class Outcome(BaseModel):
    recommendationId: str
    outcome: str


def lines(features: str, labelled: int = -1, label: str = "") -> list[str]:
    actions = (f"{label if arm == labelled else ''} |A {offer}" for arm, offer in enumerate(OFFERS))
    return [f"shared |U {features}", *actions]


def learn(features: str, arm: int, chance: float, reward: int) -> None:
    workspace.learn(lines(features, arm, f"0:{-reward}:{chance}"))


def learn_misses() -> None:
    for choice in waiting.take_misses():
        learn(*choice, 0)


@app.post("/api/v1/algorithm-models/{key}/score")
async def score(key: str, visit: Visit) -> dict[str, Any]:
    learn_misses()
    features = " ".join(f"{name}={value}" for name, value in visit.attributes.items())
    chances = workspace.predict(lines(features))
    (arm,) = random.choices(range(len(OFFERS)), chances)
    return {"recommendationId": waiting.add((features, arm, chances[arm])), "offerId": OFFERS[arm]}


@app.post("/api/v1/respond")
async def respond(outcome: Outcome) -> dict[str, Any]:
    reward = int(outcome.outcome == "click")
    if choice := waiting.answer(outcome.recommendationId, reward):
        learn(*choice, reward)
    return {"status": "recorded"}


@app.get("/healthz")
async def healthz() -> dict[str, int]:
    learn_misses()
    return waiting.totals
