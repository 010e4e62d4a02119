"""Sends three waves of a campaign with a cap, an audience and a stock, and recounts the send files.

    python examples/limited_campaign.py FILE

FILE is a CSV, plain or gzipped, in the form of Kevin Hillstrom's MineThatData E-Mail Analytics and Data
Mining Challenge (2008): a row for each customer, with the e-mail that they got (segment), whether they came
(visit), what they had spent before (history), and where they live (zip_code).

The first wave goes to a quarter of the customers, and the others to all, through `kaireon assign` and
`kaireon respond`, in a data folder that is deleted afterwards. Nobody may get an e-mail twice. The women's
has an audience, and the men's a stock for three customers in four. A customer visits if the file says that
they did, after the same e-mail. So the visits exercise the commands, and estimate nothing.

The exit status is 1 if a row breaks a rule, or lacks an offer that the rules allow.
"""

import argparse
import csv
import gzip
import json
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

MENS, WOMENS = "Mens E-Mail", "Womens E-Mail"
AREAS, LEAST_SPENT = ("Urban", "Rural"), 100
COLUMNS = ("segment", "visit", "history", "zip_code")

Row = dict[str, str]
#: Runs a command of Kaireon's with these arguments, and gives its JSON.
Command = Callable[..., dict[str, Any]]


def read_rows(path: Path) -> list[Row]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path: Path, header: list[str], rows: Iterable[Iterable[str]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])


class Recount:
    """The rules, stated apart from Kaireon, and applied to the send files row by row."""

    def __init__(self, stock: int) -> None:
        self.stock, self.faults = stock, 0
        self._had: set[tuple[str, str]] = set()

    def add(self, row: Row) -> None:
        is_in_audience = row["zip_code"] in AREAS and float(row["history"]) >= LEAST_SPENT
        allowed = {
            offer
            for offer, is_open in ((MENS, self.stock > 0), (WOMENS, is_in_audience))
            if is_open and (row["customerId"], offer) not in self._had
        }
        self.faults += row["offerId"] not in (allowed or {""})
        self.stock -= row["offerId"] == MENS
        self._had.add((row["customerId"], row["offerId"]))


def model(stock: int) -> dict[str, Any]:
    arms = {
        MENS: {"limits": [{"of": "views", "max": stock}]},
        WOMENS: {"audience": {"zip_code": AREAS, "history": {"min": LEAST_SPENT}}},
    }
    cap = {"of": "views", "max": 1, "seconds": 7 * 86_400, "perCustomer": True}
    return {"config": {"limits": [cap]}, "modelState": {"arms": arms}}


def run_campaign(rows: list[Row], folder: Path, kaireon: Command) -> int:
    """Returns the number of faults."""
    customers = {f"c{number}": row for number, row in enumerate(rows, 1)}
    recount = Recount(stock=len(rows) * 3 // 4)
    (folder / "model.json").write_text(json.dumps(model(recount.stock)))
    kaireon("import", folder / "model.json")
    listed = [[id_, row["zip_code"], row["history"]] for id_, row in customers.items()]
    for name, size in (("pilot.csv", len(rows) // 4), ("list.csv", len(rows))):
        write_rows(folder / name, ["customerId", "zip_code", "history"], listed[:size])
    pulls: Counter[str] = Counter()
    for wave, name in enumerate(("pilot.csv", "list.csv", "list.csv"), 1):
        assign = partial(kaireon, "assign", folder / name, "--wave", f"wave-{wave}")
        preview, result = assign("--dry-run"), assign("--output", folder / "send.csv")
        sent = read_rows(folder / "send.csv")
        for row in sent:
            recount.add(row)
        offers = Counter(row["offerId"] for row in sent)
        recount.faults += offers != Counter(result["offers"] | {"": result["withoutOffer"]})
        pulls += Counter(result["offers"])
        visits = [
            [row["recommendationId"]]
            for row in sent
            if (real := customers[row["customerId"]])["segment"] == row["offerId"] and real["visit"] == "1"
        ]
        if visits:
            write_rows(folder / "visits.csv", ["recommendationId"], visits)
            reported = kaireon("respond", folder / "visits.csv", "--outcome", "click")
            recount.faults += reported["recorded"] != len(visits)
        print(
            f"Wave {wave}: {offers[MENS]:,} men's, {offers[WOMENS]:,} women's, {offers['']:,} without an "
            f"offer (preview: {preview['withoutOffer']:,}), {len(visits):,} visits."
        )
        for each in result["withoutOfferBecause"]:
            print(f"  {each['customers']:,} barred from {each['offerId']}: {each['rule']}")
    recount.faults += pulls != Counter({k: arm["after"]["pulls"] for k, arm in result["learned"].items()})
    print(f"Stock left: {recount.stock:,}. Faults in the recount: {recount.faults:,}.")
    return recount.faults


def run_command(data: Path, *arguments: str | Path) -> dict[str, Any]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("KAIREON_")}
    command = [sys.executable, "-m", "kaireon", *arguments, "--model", "campaign", "--json"]
    done = subprocess.run(command, env=environment | {"KAIREON_DATA_DIR": str(data)}, capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode(errors="replace"))
    return dict(json.loads(done.stdout))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", metavar="FILE", type=Path)
    try:
        rows = read_rows(parser.parse_args().file)
    except (OSError, UnicodeError, csv.Error) as error:
        parser.error(str(error))
    if len(rows) < 4 or not all(row.get(name) for row in rows for name in COLUMNS):
        parser.error(f"FILE needs at least four rows, each with {', '.join(COLUMNS)}")
    with TemporaryDirectory() as folder:
        sys.exit(bool(run_campaign(rows, Path(folder), partial(run_command, Path(folder, "data")))))


if __name__ == "__main__":
    main()
