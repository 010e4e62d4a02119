"""The service that teams build themselves: MABWiser behind FastAPI, in memory, storing nothing."""

from typing import Any
from uuid import uuid4

from fastapi import FastAPI
from mabwiser.mab import MAB, LearningPolicy
from pydantic import BaseModel

OFFERS = [f"offer-{n}" for n in range(10)]

app = FastAPI()
bandit = MAB(OFFERS, LearningPolicy.EpsilonGreedy(epsilon=0.1))
bandit.fit(OFFERS, [0] * len(OFFERS))
served: dict[str, str] = {}
totals = {"pulls": 0, "reward": 0}


class Visit(BaseModel):
    customerId: str


class Outcome(BaseModel):
    recommendationId: str
    outcome: str


@app.post("/api/v1/algorithm-models/{key}/score")
async def score(key: str, visit: Visit) -> dict[str, Any]:
    recommendation_id = uuid4().hex
    served[recommendation_id] = bandit.predict()
    return {"recommendationId": recommendation_id, "offerId": served[recommendation_id]}


@app.post("/api/v1/respond")
async def respond(outcome: Outcome) -> dict[str, Any]:
    reward = int(outcome.outcome == "click")
    bandit.partial_fit([served.pop(outcome.recommendationId)], [reward])
    totals["pulls"] += 1
    totals["reward"] += reward
    return {"status": "recorded"}


@app.get("/healthz")
async def healthz() -> dict[str, int]:
    return totals
