"""Replays recorded answers of language models against a running Kaireon, which chooses by quality and cost.

    export KAIREON_KEY=$(kaireon create_key replay --role editor)
    python examples/replay_llm_routing.py FILE --cost-weight 300 --personalize-by source

FILE is a table, plain or gzipped, with a row for each prompt and model: prompt, model, quality, cost. Every
model must have answered every prompt. Each decision is a prompt drawn at random. The chosen model's cost is
reported every time, and its quality only now and then, as ratings are.

An objective is learned by the worker, every few seconds. So the replay is paced, and takes some minutes.

One such table can be made from val_k4.jsonl in Annette Taberner-Miller's ParetoBandit, Apache-2.0, at
https://github.com/ParetoBandit/ParetoBandit. Its quality is model-judged, and its cost is in dollars.
"""

import argparse
import math
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from random import Random
from statistics import fmean
from typing import NamedTuple, TypeVar

from rich.progress import track

from kaireon.client import ApiError, Client, Outcome
from models_app.errors import KaireonError
from models_app.tables.cells import identifier, quoted, tidy
from models_app.tables.columns import ColumnRole, Tier
from models_app.tables.reading import reading
from models_app.tables.source import Source
from models_app.tables.table import Choices, Row, Table, no_rows

#: Prompts that are routed before their measures are reported.
BATCH = 50
COLUMNS = [
    ColumnRole(name, f"the {name}", (Tier(frozenset({name})),), required=True)
    for name in ("prompt", "model", "quality", "cost")
]
GROUP = ColumnRole("personalize-by", "the kind of prompt", ())
T = TypeVar("T")


class Answer(NamedTuple):
    quality: float
    cost: float


class Prompt(NamedTuple):
    group: str  # its value of the attribute to personalise by, if there is one
    answers: dict[str, Answer]  # by model


def read_prompts(path: str, choices: Choices) -> list[Prompt]:
    table = Table(Source(path), [*COLUMNS, GROUP], choices)
    with reading(table):
        return _prompts(table)


def _prompts(table: Table) -> list[Prompt]:
    amounts = {name: table.numbers(name).amount for name in Answer._fields}
    prompts: dict[str, Prompt] = {}

    def needed(role: str, parse: Callable[[str], T | None], number: int, cells: Row) -> T:
        if (value := table.read(role, parse, number, cells)) is None or value == "":
            raise table.fault(role, number, cells, f"gives no {role}. Fill it in")
        return value

    for number, cells in table.rows():
        name, model = (needed(role, identifier, number, cells) for role in ("prompt", "model"))
        group = table.read(GROUP.name, tidy, number, cells) if GROUP.name in table.columns else ""
        answers = prompts.setdefault(name, Prompt(group, {})).answers
        if model in answers:
            raise table.fault("model", number, cells, "has answered this prompt already")
        answers[model] = Answer(*(needed(role, amount, number, cells) for role, amount in amounts.items()))
    if not prompts:
        raise no_rows()
    models = {model for prompt in prompts.values() for model in prompt.answers}
    for name, prompt in prompts.items():
        if missing := models - prompt.answers.keys():
            sys.exit(
                f"Prompt {quoted(name)} has no row for {quoted(min(missing))}. Add one, or remove the prompt."
            )
    return list(prompts.values())


def create_router(client: Client, models: list[str], cost_weight: float, attribute: str | None) -> str:
    body = {
        "name": f"Replayed routing, quality − {cost_weight:g} × cost",
        "modelType": "auto",
        "config": {
            "metrics": {"quality": {"kind": "measure"}, "cost": {"kind": "measure", "better": "lower"}},
            "objective": {"quality": 1, "cost": -cost_weight},
            "personalizeBy": [attribute] if attribute else [],
        },
        "modelState": {"arms": {model: {} for model in models}},
    }
    return str(client.create_model(body)["key"])


def replay(
    client: Client, router: str, prompts: list[Prompt], options: argparse.Namespace
) -> list[tuple[Prompt, str]]:
    """Routes prompts at a steady pace, and returns each with the model that it went to."""
    rng, routed, started = Random(options.seed), [], time.monotonic()
    attribute = options.personalize_by
    for first in track(
        range(0, options.decisions, BATCH), router, transient=True, disable=not sys.stdout.isatty()
    ):
        time.sleep(max(started + first / options.per_second - time.monotonic(), 0))
        batch = rng.choices(prompts, k=min(BATCH, options.decisions - first))
        decisions = client.score_bulk(
            router, [{"attributes": {attribute: prompt.group} if attribute else None} for prompt in batch]
        )
        outcomes: list[Outcome] = []
        for prompt, decision in zip(batch, decisions, strict=True):
            quality, cost = prompt.answers[decision.offer_id]
            rating = {"quality": quality} if rng.random() < options.rated else {}
            outcomes.append({"decision": decision, "measures": {"cost": cost, **rating}})
            routed.append((prompt, decision.offer_id))
        for receipt in client.respond_bulk(outcomes):
            if isinstance(receipt, ApiError):
                raise receipt
    return routed


def worth(routed: list[tuple[Prompt, str]], cost_weight: float) -> float:
    """The mean of quality − weight × cost, with every answer's quality, reported or not."""
    answers = [prompt.answers[model] for prompt, model in routed]
    return fmean(answer.quality - cost_weight * answer.cost for answer in answers)


def best_by_group(prompts: list[Prompt], cost_weight: float) -> dict[str, str]:
    groups = defaultdict(list)
    for prompt in prompts:
        groups[prompt.group].append(prompt)
    return {
        group: max(own[0].answers, key=lambda model: worth([(each, model) for each in own], cost_weight))
        for group, own in groups.items()
    }


def print_result(
    prompts: list[Prompt], routed: list[tuple[Prompt, str]], options: argparse.Namespace
) -> None:
    weight, late = options.cost_weight, routed[len(routed) * 3 // 4 :]
    best = best_by_group(prompts, weight)
    rules = {model: dict.fromkeys(best, model) for model in prompts[0].answers}
    print(
        f"Quality − {weight:g} × cost. Late prompts are the last quarter, {len(late):,} of {len(routed):,}."
    )
    print(f"  {'':<32}{'The file':>10}{'Late':>10}{'Late share':>12}")

    def print_rule(name: str, rule: dict[str, str]) -> None:
        whole, same = (
            worth([(prompt, rule[prompt.group]) for prompt in some], weight)
            for some in (prompts, [prompt for prompt, _ in late])
        )
        share = fmean(model == rule[prompt.group] for prompt, model in late)
        print(f"  {name:<32}{whole:>10.3f}{same:>10.3f}{share:>12.1%}")

    for model, rule in rules.items():
        print_rule(quoted(model), rule)
    if options.personalize_by:
        print_rule(f"The best for each {quoted(options.personalize_by)}", best)
    print(f"  {'As Kaireon chose':<42}{worth(late, weight):>10.3f}")
    print(f"Over the whole replay, its choices were worth {worth(routed, weight):.3f}.")


def parse_options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    option, default = parser.add_argument, "(default: %(default)s)"
    option("file", metavar="FILE")
    option(
        "--cost-weight", type=float, default=100, help=f"the quality that a unit of cost is worth {default}"
    )
    option("--personalize-by", metavar="COLUMN", help="a column that is known before a prompt is answered")
    option("--decisions", type=int, default=20_000, help=default)
    option("--rated", type=float, default=0.05, help=f"the share whose quality is reported {default}")
    option("--per-second", type=float, default=100, help=f"decisions a second {default}")
    option("--url", default="http://127.0.0.1:8000", help=f"the server {default}")
    option("--key", default=os.environ.get("KAIREON_KEY"), help="an editor key (default: $KAIREON_KEY)")
    option(
        "--seed", type=int, default=0, help="for the prompts and ratings; the server's choices stay random"
    )
    for role in COLUMNS:
        option(f"--{role.name}", metavar="COLUMN", help=f"the column with {role.meaning}, if named otherwise")
    option("--hidden", choices=("skip", "read"), help="what to do with a sheet's hidden rows")
    options = parser.parse_args(arguments)
    for name in ("cost-weight", "decisions", "per-second"):
        if not 0 < getattr(options, name.replace("-", "_")) < math.inf:
            parser.error(f"--{name} must be a number above 0")
    if not 0 < options.rated <= 1:
        parser.error("--rated must be above 0, and at most 1")
    if not options.url.startswith(("http://", "https://")):
        parser.error("--url must start with http:// or https://")
    if not options.key:
        parser.error("give --key or set KAIREON_KEY. `kaireon create_key replay --role editor` makes one")
    return options


def main(arguments: list[str] | None = None) -> None:
    options = parse_options(arguments)
    named = {role.name: getattr(options, role.name.replace("-", "_")) for role in (*COLUMNS, GROUP)}
    columns = {role: name for role, name in named.items() if name}
    try:
        prompts = read_prompts(options.file, Choices(columns, hidden=options.hidden))
        with Client(options.url, options.key, timeout=60) as client:
            router = create_router(
                client, list(prompts[0].answers), options.cost_weight, options.personalize_by
            )
            print(f"{client.url.rstrip('/')}/models/{router}/", flush=True)
            print_result(prompts, replay(client, router, prompts, options), options)
    except KaireonError as error:
        sys.exit(error.worded("--{}".format))
    except ApiError as error:
        sys.exit(f"{options.url}: {error}")
    except KeyboardInterrupt:
        sys.exit("Stopped. The model stays on the server.")


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    main()
