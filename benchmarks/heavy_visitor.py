"""One visitor floods a quiet model, through the service's own score, respond and refresh.

    python -m benchmarks.heavy_visitor [--runs 5] [CASE ...]

A model has 300 honest visits, and then one a second, of which only the clicks are reported. For 150 s one
address adds five calls a second. It prints the worst offer's share of traffic at the end, what a rule
shipped, and how often the flood raised a finding. The `honest-` cases have no flood. They print how often
that finding is a false alarm, and the share of decisions that were set aside.

The clock is shifted, and the offers earn 0.12, 0.06 and 0.03. `finishWhen` is a winner, or an expected loss
of 0.001. Without a flood, the worst offer ends with under 1% of the traffic.
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any
from unittest.mock import patch

import numpy as np
from numpy.random import Generator

import benchmarks.scratch  # noqa: F401
from models_app.catalog.models import create_model
from models_app.core import clock
from models_app.health.assessments import assess
from models_app.models import AlgorithmModel
from models_app.schemas.models import ModelBody
from models_app.schemas.traffic import OutcomeRequest, ScoreRequest
from models_app.serving.calls import ScoreCall
from models_app.serving.respond import respond_many
from models_app.serving.score import score_many
from models_app.worker.refresh import refresh

RATES = {"best": 0.12, "middle": 0.06, "worst": 0.03}
SECONDS, SECONDS_A_REFRESH, CALLS_A_SECOND = 150, 3, 5
FLOODER = 1  # its address

#: The request of the flood's nth call, and the offers that it clicks.
FLOODS: dict[str, tuple[Callable[[int], dict[str, Any]], set[str]] | None] = {
    "no-flood": None,
    "one-id": (lambda _: {"customerId": "bot"}, {"worst"}),
    "new-ids": (lambda n: {"customerId": f"bot-{n}"}, {"worst"}),
    "no-id": (lambda _: {}, {"worst"}),
    "offer-ids": (lambda _: {"offerIds": ["middle", "worst"]}, {"worst"}),
    "never-clicks": (lambda _: {"offerIds": ["best", "middle"]}, set()),
}
#: The customer of each of n honest visits.
CROWDS: dict[str, Callable[[Generator, int], Any]] = {
    "honest-once": lambda _, n: np.arange(n),
    "honest-regulars": lambda rng, n: np.where(
        rng.random(n) < 0.5, rng.integers(10, size=n), 10 + np.arange(n)
    ),
    "honest-lognormal": lambda rng, n: _drawn(rng, n, rng.lognormal(0, 1.5, 1000)),
    "honest-zipf": lambda rng, n: _drawn(rng, n, 1 / np.arange(1, 1001)),
    "honest-alone": lambda _, n: np.zeros(n, int),
}
_keys = count()


def _drawn(rng: Generator, count: int, weights: Any) -> Any:
    return rng.choice(len(weights), count, p=weights / weights.sum())


def new_model(**config: Any) -> AlgorithmModel:
    body = {"key": f"m{next(_keys)}", "config": config, "modelState": {"arms": {name: {} for name in RATES}}}
    return create_model(body=ModelBody.parse(body), actor="benchmark")


def visit(model: AlgorithmModel, visits: list[tuple[int, dict]], clicks: Callable[[str], bool]) -> None:
    """Scores each pair of an address and a request, and reports the clicks."""
    calls = [ScoreCall(model.key, [ScoreRequest.parse(body)], browser_address=at) for at, body in visits]
    decisions = [each[0] for each in score_many(calls) if isinstance(each, list)]
    clicked = [each["recommendationId"] for each in decisions if clicks(each["offerId"])]
    if clicked:
        respond_many([OutcomeRequest.parse({"recommendationId": id_, "outcome": "click"}) for id_ in clicked])


def visit_honestly(model: AlgorithmModel, rng: Generator, customers: Any) -> None:
    visits = [(FLOODER + 1 + int(who), {"customerId": f"c{who}"}) for who in customers]
    visit(model, visits, lambda offer: rng.random() < RATES[offer])


def has_finding(model: AlgorithmModel) -> bool:
    (assessment,) = assess([model])
    return any(finding.code == "heavy_visitor" for finding in assessment.findings)


def flood(case: str, rng: Generator) -> tuple[float, str, bool]:
    """Returns the worst offer's share at the end, the offer that was shipped, and whether it was noticed."""
    model, people, calls = new_model(), count(), count()

    def take(numbers: Iterator[int], how_many: int) -> list[int]:
        return [next(numbers) for _ in range(how_many)]

    visit_honestly(model, rng, take(people, 300))
    model.config["finishWhen"] = {"expectedLoss": 0.001, "winner": True}
    model.save()
    for second in range(20, 20 + SECONDS, SECONDS_A_REFRESH):
        with clock.shifted(second):
            refresh(AlgorithmModel.objects.get(pk=model.pk))
            visit_honestly(model, rng, take(people, SECONDS_A_REFRESH))
            if flooder := FLOODS[case]:
                request, clicked = flooder
                numbers = take(calls, CALLS_A_SECOND * SECONDS_A_REFRESH)
                visit(model, [(FLOODER, request(n)) for n in numbers], clicked.__contains__)
    with clock.shifted(20 + SECONDS):
        (drawn,) = score_many([ScoreCall(model.key, [ScoreRequest.parse({"dryRun": True})] * 1000)])
        assert isinstance(drawn, list)
        model.refresh_from_db()
        refresh(model, diagnose_now=True)
        share = sum(each["offerId"] == "worst" for each in drawn) / len(drawn)
        return share, model.shipped_offer or "nothing", has_finding(model)


def honest(case: str, rng: Generator) -> tuple[bool, float, float]:
    """Returns whether the finding was ever raised, the share set aside, and a refresh's processor time."""
    model, alarmed, spent = new_model(), False, []
    for minute, customers in enumerate(np.split(CROWDS[case](rng, 5000), [100, 200, *range(500, 5000, 500)])):
        with clock.shifted(60 * minute):
            visit_honestly(model, rng, customers)
        with clock.shifted(60 * minute + 30):
            started = time.process_time()
            refresh(model, diagnose_now=True)
            spent.append(time.process_time() - started)
            alarmed |= has_finding(model)
    aside = np.mean([getattr(each, "set_aside", None) is not None for each in model.decisions.all()])
    return alarmed, float(aside), float(np.median(spent))


def seeded(play: Callable[[str, Generator], tuple], case: str, runs: int) -> Iterator[tuple]:
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        with patch("models_app.serving.score._generator", return_value=rng):
            yield play(case, rng)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join([*FLOODS, *CROWDS]))
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    for case in options.cases or [*FLOODS, *CROWDS]:
        if case in FLOODS:
            shares, shipped, found = zip(*seeded(flood, case, options.runs), strict=True)
            line = f"worst {' '.join(f'{share:.0%}' for share in shares)}, shipped {dict(Counter(shipped))}"
        else:
            found, aside, spent = zip(*seeded(honest, case, options.runs), strict=True)
            line = f"set aside {np.mean(aside):.1%}, a refresh {1000 * np.median(spent):.0f} ms"
        print(f"{case:<17} {line}, finding in {sum(found)} of {options.runs}", flush=True)


if __name__ == "__main__":
    main()
