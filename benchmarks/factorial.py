"""Replays a factorial experiment on a running Kaireon, as a layout and as the same arms without features.

    export KAIREON_KEY=$(kaireon create_key replay --role editor)
    python -m benchmarks.factorial tax_plans.csv.gz chose_plan [--runs 10]

The file is a gzipped CSV with a column for each factor, and one for the success (1 or 0). Each decision is
answered by a row drawn from its combination, and only successes are reported. The runs go side by side, and
pause after each batch so that the worker can fit them. The first run's effects are printed beside the file's.

The tax plans are those of Ballard-Rosa, Martin and Scheve (2016). How far a shown effect is shrunk toward
zero was chosen after trying that file, so it is no independent test of the intervals.
"""

import argparse
import csv
import gzip
import os
import time
from collections import defaultdict

import numpy as np

from kaireon.client import Client, Outcome
from models_app.core.simulation.runs import mean_and_margin

BATCH = 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("path")
    parser.add_argument("success", help="its column")
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--decisions", type=int, default=10_000)
    parser.add_argument("--pause", type=float, default=3, help="in seconds")
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    options = parser.parse_args()
    with gzip.open(options.path, "rt", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    factors = {name: sorted({row[name] for row in rows}) for name in rows[0] if name != options.success}
    answers = defaultdict(list)
    for row in rows:
        answers["|".join(row[name] for name in factors)].append(int(row[options.success]))
    rates, rng = {offer: sum(own) / len(own) for offer, own in answers.items()}, np.random.default_rng(0)
    bodies: dict[str, dict] = {
        "layout": {"factors": factors},
        "plain": {"modelState": {"arms": {each: {} for each in rates}}},
    }
    with Client(options.url, os.environ["KAIREON_KEY"], timeout=60) as client:
        models = {
            kind: [client.create_model(bodies[kind])["key"] for _ in range(options.runs)] for kind in bodies
        }
        served: dict[str, list[float]] = defaultdict(list)
        for _ in range(options.decisions // BATCH):
            for model in (*models["layout"], *models["plain"]):
                decisions = client.score_bulk(model, [{}] * BATCH)
                served[model] += [rates[each.offer_id] for each in decisions]
                chosen = (each for each in decisions if rng.choice(answers[each.offer_id]))
                client.respond_bulk(Outcome(decision=each, outcome="click") for each in chosen)
            time.sleep(options.pause)
        features = client.health(models["layout"][0])["features"]
    even, best = np.mean(list(rates.values())), max(rates.values())
    for kind, keys in models.items():
        earned = np.array([np.mean(served[key]) for key in keys])
        share, margin = mean_and_margin((earned - even) / (best - even))
        print(f"{kind:<7} gain share {share:.3f} ± {margin:.3f}")
    overall = np.mean([int(row[options.success]) for row in rows])
    for feature in features:
        for value in feature["values"]:
            own = [int(row[options.success]) for row in rows if row[feature["name"]] == value["value"]]
            ours = "{:+.1%} ({:+.1%} to {:+.1%})".format(value["effect"], *value["interval"])
            print(f"{value['value']:<16} {ours}  file {np.mean(own) / overall - 1:+.1%}")


if __name__ == "__main__":
    main()
