"""Code that scores and responds for one model, ready to paste."""

import json

from models_app.models import AlgorithmModel

_CURL = """\
curl {origin}/api/v1/algorithm-models/{key}/score \\
  -H "Authorization: Bearer $KAIREON_KEY" \\
  -H "Content-Type: application/json" \\
  -d '{request}'

# ID is the recommendationId in that reply.
curl {origin}/api/v1/respond \\
  -H "Authorization: Bearer $KAIREON_KEY" \\
  -H "Content-Type: application/json" \\
  -d '{report}'"""
_PYTHON = """\
import os
from kaireon.client import Client

client = Client("{origin}", os.environ["KAIREON_KEY"])
decision = client.score("{key}", customer_id="c-1"{offers})
print(decision.offer_id)  # show this offer

# When the customer acts:
client.respond(decision, {outcome})"""


def snippets(model: AlgorithmModel, url: str, has_arms: bool) -> dict[str, str]:
    """By language. A model's key needs no quoting, in a shell or in Python."""
    where = {"origin": url.rstrip("/"), "key": model.key}
    request = {"customerId": "c-1", **({} if has_arms else {"offerIds": ["a", "b"]})}
    report = {"outcome": "convert", "conversionValue": 25} if model.continuous else {"outcome": "click"}
    return {
        "Shell": _CURL.format(
            **where, request=json.dumps(request), report=json.dumps({"recommendationId": "ID", **report})
        ),
        "Python": _PYTHON.format(
            **where,
            offers="" if has_arms else ', offer_ids=["a", "b"]',
            outcome='"convert", conversion_value=25' if model.continuous else '"click"',
        ),
    }
