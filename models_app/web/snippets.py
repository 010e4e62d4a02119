"""Code that scores and responds for one model, ready to paste."""

import json
from collections.abc import Callable
from itertools import islice
from typing import Any, NamedTuple

from django.template.loader import render_to_string

from models_app.catalog.live import read_arms
from models_app.core.accounting import BUILT_IN, IMPRESSION, REFUND, Rules
from models_app.core.audiences import MAX_CONDITIONS
from models_app.core.settings import Settings
from models_app.forms.weights import uses_weights
from models_app.models import AlgorithmModel

_EXAMPLE_AMOUNT, _EXAMPLE_MEASURE = 25, 0.9


class Success(NamedTuple):
    """An outcome that earns a reward, with the amount to send if it earns its amount."""

    name: str
    amount: int | None
    reward: float


def successes(rules: Rules) -> list[Success]:
    """The outcomes that earn under these rules. The most valuable is first, and of equals the model's own."""
    found = []
    for name in rules.names:
        if name == REFUND:
            continue
        is_sale = name == "convert" or (name not in BUILT_IN and rules.outcome_rewards.get(name, 0) > 0)
        amount = _EXAMPLE_AMOUNT if rules.continuous and is_sale else None
        found.append(Success(name, amount, rules.read(name, None, amount).value))
    earning = (each for each in found if each.reward > 0)
    return sorted(earning, key=lambda each: (-each.reward, each.name in BUILT_IN))


def main_success(rules: Rules) -> Success:
    """The outcome that snippets report. It is a click if nothing earns."""
    return next(iter(successes(rules)), Success("click", None, 0))


def _reports(settings: Settings) -> dict[str, int | None]:
    """The outcomes that the model learns from or counts, the main one first, each with its amount if any."""
    weighed = sorted(settings.objective_metrics, key=lambda pair: -pair[1])
    sought = [metric for metric, weight in weighed if weight > 0 and metric.kind != "measure"]
    metrics = [*sought, *(metric for metric, _ in weighed), *settings.declared_metrics]
    success = main_success(settings.rules())
    reports = {} if sought else {success.name: success.amount}
    for metric in metrics:
        for name in metric.outcomes:
            has_amount = metric.kind == "amount" and name in metric.sources
            needs_one = name == REFUND and settings.continuous
            reports[name] = _EXAMPLE_AMOUNT if has_amount or needs_one else reports.get(name)
    return reports


def needed_for_failures(rules: Rules) -> str | None:
    """The outcome without which the model would count only successes, if there is one."""
    if rules.wait is None:
        return "dismiss"
    return IMPRESSION if rules.require_impression else None


def literal(text: str) -> str:
    """A string in JSON, Python and JavaScript, which also ends neither a shell's quotes nor a script tag."""
    return json.dumps(text, ensure_ascii=False).replace("'", r"\u0027").replace("<", r"\u003c")


def needed_attributes(model: AlgorithmModel) -> dict[str, Any]:
    """The attributes that the offers' audiences ask for, with values that are in the first of them."""
    if not model.arms.exclude(audience="").exists():
        return {}
    found: dict[str, Any] = {}
    for row in sorted(read_arms([model.pk])[model.pk], key=lambda row: row.status != "active"):
        for name, allowed in json.loads(row.audience or "{}").items() if row.status != "ended" else ():
            found.setdefault(name, next(iter(allowed.values() if isinstance(allowed, dict) else allowed)))
    return dict(islice(found.items(), MAX_CONDITIONS))


def _object(values: dict[str, Any], write: Callable[[Any], str]) -> str:
    """An object as code, or blank if it is empty. `write` is for the values that are not text."""
    pairs = (
        f"{literal(name)}: {(literal if isinstance(each, str) else write)(each)}"
        for name, each in values.items()
    )
    return f"{{{', '.join(pairs)}}}" if values else ""


def snippets(model: AlgorithmModel, origin: str, secret: str | None = None) -> dict[str, str]:
    """Example code as plain text, keyed by language. A model's key never needs quoting in either."""
    rules = model.settings.rules()
    (outcome, amount), *others = [
        (literal(name), amount) for name, amount in _reports(model.settings).items()
    ]
    attributes = needed_attributes(model)
    context = {
        "attributes_json": _object(attributes, json.dumps),
        "attributes_python": _object(attributes, repr),
        "model": model,
        "origin": origin,
        "secret": secret,
        "names_offers": model.settings.auto_add_arms and not model.arms.filter(status="active").exists(),
        "outcome": outcome,
        "amount": amount,
        "others": others,
        "measures": ", ".join(f"{literal(name)}: {_EXAMPLE_MEASURE}" for name in rules.measures.values()),
        "keeps_customers": uses_weights(model),
        "also": needed_for_failures(rules),
    }
    return {
        language: render_to_string(f"integration/snippet_{language.lower()}.txt", context).strip()
        for language in ("Shell", "Python")
    }
