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
  -d '{report}'{also}"""
_PYTHON = """\
import os
from kaireon.client import Client

client = Client("{origin}", os.environ["KAIREON_KEY"])
decision = client.score("{key}", customer_id="c-1"{offers})
print(decision.offer_id)  # show this offer

# When the customer acts:
client.respond(decision, {outcome}){also}"""
_CURL_ALSO = '\n\n# Also send "outcome": "{0}" {1}.'
_PYTHON_ALSO = '\n\n# Also, {1}:\nclient.respond(decision, "{0}")'


def snippets(model: AlgorithmModel, url: str, has_arms: bool) -> dict[str, str]:
    """By language. A model's key needs no quoting, in a shell or in Python."""
    where = {"origin": url.rstrip("/"), "key": model.key}
    request = {"customerId": "c-1", **({} if has_arms else {"offerIds": ["a", "b"]})}
    report = {"outcome": "convert", "conversionValue": 25} if model.continuous else {"outcome": "click"}
    failures = _reporting_failures(model)
    return {
        "Shell": _CURL.format(
            **where,
            request=json.dumps(request),
            report=json.dumps({"recommendationId": "ID", **report}),
            also=_CURL_ALSO.format(*failures) if failures else "",
        ),
        "Python": _PYTHON.format(
            **where,
            offers="" if has_arms else ', offer_ids=["a", "b"]',
            outcome='"convert", conversion_value=25' if model.continuous else '"click"',
            also=_PYTHON_ALSO.format(*failures) if failures else "",
        ),
    }


def _reporting_failures(model: AlgorithmModel) -> tuple[str, str] | None:
    """The outcome without which this model would count only successes, and when to send it."""
    if model.settings.reward_wait_seconds is None:
        return "dismiss", "when the customer does not act, because this model does not count silence"
    if model.settings.require_impression:
        return "impression", "as soon as the offer is shown, because silence counts only after that"
    return None
