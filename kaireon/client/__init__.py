"""A client for Kaireon's API. It needs only urllib3, and this folder can be copied under any name.

client = Client("http://127.0.0.1:8000", key)
decision = client.score("headline", customer_id="c-17", fallback="control")
show(decision.offer_id)
client.track(decision, "click")
"""

from .async_calls import AsyncClient
from .calls import Client
from .shapes import ApiError, Decision, EventPage, Outcome, RankedList, Receipt, ScoreRequest, Unavailable

__all__ = [
    "ApiError",
    "AsyncClient",
    "Client",
    "Decision",
    "EventPage",
    "Outcome",
    "RankedList",
    "Receipt",
    "ScoreRequest",
    "Unavailable",
]
