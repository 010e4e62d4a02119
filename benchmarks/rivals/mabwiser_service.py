"""The service that teams build themselves: MABWiser behind FastAPI, in memory, storing nothing."""

from typing import Any

from fastapi import FastAPI
from mabwiser.mab import MAB, LearningPolicy
from pydantic import BaseModel

from benchmarks.rivals.waiting import Waiting

OFFERS = [f"offer-{n}" for n in range(10)]

app = FastAPI()
bandit = MAB(OFFERS, LearningPolicy.EpsilonGreedy(epsilon=0.1))
bandit.fit(OFFERS, [0] * len(OFFERS))
waiting = Waiting[str]()


class Visit(BaseModel):
    customerId: str


class Outcome(BaseModel):
    recommendationId: str
    outcome: str


def learn_misses() -> None:
    if offers := waiting.take_misses():
        bandit.partial_fit(offers, [0] * len(offers))


@app.post("/api/v1/algorithm-models/{key}/score")
async def score(key: str, visit: Visit) -> dict[str, Any]:
    learn_misses()
    offer = bandit.predict()
    return {"recommendationId": waiting.add(offer), "offerId": offer}


@app.post("/api/v1/respond")
async def respond(outcome: Outcome) -> dict[str, Any]:
    reward = int(outcome.outcome == "click")
    if offer := waiting.answer(outcome.recommendationId, reward):
        bandit.partial_fit([offer], [reward])
    return {"status": "recorded"}


@app.get("/healthz")
async def healthz() -> dict[str, int]:
    learn_misses()
    return waiting.totals
