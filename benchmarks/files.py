"""Time and memory of the file commands, each run as a user runs it, and the coverage of evaluate's interval.

python -m benchmarks.files [import] [export] [campaign] [limits] [coverage] [--large]

A child's peak memory is at least this process's, so run `coverage`, which is hungry, last.
"""

import argparse
import csv
import gzip
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from models_app.core import ArmStats, make_policy
from models_app.core.inference.evaluation import Logged, Target, evaluate

MILLION = 1_000_000


def start(folder: Path, *arguments: object) -> subprocess.Popen[bytes]:
    env = {name: value for name, value in os.environ.items() if not name.startswith("KAIREON_")}
    with (folder / "output").open("wb") as output:
        return subprocess.Popen(
            [sys.executable, "-m", "kaireon", *map(str, arguments)],
            env=env | {"KAIREON_DATA_DIR": str(folder / "data")},
            cwd=folder,
            stdout=output,
            stderr=output,
        )


def kaireon(folder: Path, *arguments: object, label: str = "", refusal: str = "") -> tuple[str, float]:
    """Runs a command, and gives its output and seconds. With a label, prints its time and peak memory."""
    began = time.perf_counter()
    process = start(folder, *arguments)
    _, status, usage = os.wait4(process.pid, 0)
    seconds, output = time.perf_counter() - began, (folder / "output").read_text()
    process.returncode = status
    assert (status != 0 and refusal in output) if refusal else status == 0, output
    if label:
        cpu = usage.ru_utime + usage.ru_stime
        print(f"{label:<48}{seconds:7.1f} s{cpu:7.1f} s of CPU{usage.ru_maxrss / 1024:6.0f} MB", flush=True)
    return output, seconds


def write(path: Path, header: str, rows: int, line: Callable[[int], str]) -> Path:
    with path.open("w") as file:
        file.write(header + "\n")
        file.writelines(line(n) + "\n" for n in range(rows))
    return path


def impressions(folder: Path, rows: int) -> Path:
    return write(
        folder / "history.csv", "user,offer,click", rows, lambda n: f"u{n},offer-{n % 10},{n % 25 == 0:d}"
    )


def ten_offers(folder: Path) -> None:
    kaireon(folder, "import", impressions(folder, 10), "--model", "m")


def database(folder: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(folder / "data" / "kaireon.sqlite3", isolation_level=None))


def measure_import(folder: Path, large: bool) -> None:
    ten_offers(folder)
    for rows in (MILLION, 10 * MILLION):
        path = impressions(folder, rows)
        output, seconds = kaireon(
            folder, "import", path, "--model", rows, "--json", label=f"import {rows:,} rows"
        )
        assert sum(arm["pulls"] for arm in json.loads(output)["arms"].values()) == rows
        began = time.perf_counter()
        with path.open(newline="") as file:
            sum(1 for _ in csv.reader(file))
        print(f"  {seconds / (time.perf_counter() - began):.1f} times a bare pass of csv.reader")
    killed = start(folder, "import", path, "--model", "killed")
    time.sleep(seconds / 2)
    killed.kill()
    assert killed.wait() == -9
    kaireon(folder, "export", "killed", refusal="No model")
    print("  an import killed halfway left no model")


def measure_export(folder: Path, large: bool) -> None:
    """The ledger is 1,000 real decisions, copied under new ids, customers and times."""
    ten_offers(folder)
    kaireon(folder, "assign", write(folder / "list.csv", "email", 1000, "c{}".format), "--model", "m")
    made = 1
    for rows in (MILLION // 10, MILLION, *([10 * MILLION] if large else [])):
        with database(folder) as db:
            db.execute("UPDATE models_app_decision SET settled = 1, due_at = NULL WHERE due_at IS NOT NULL")
            names = [column[1] for column in db.execute("PRAGMA table_info(models_app_decision)")]
            fresh = {
                "id": "printf('0f%010x', n) || substr(id, 13)",
                "customer_id": "customer_id || '-' || n || '@example.com'",
            }
            db.execute(
                "WITH RECURSIVE copies(n) AS (SELECT ? UNION ALL SELECT n + 1 FROM copies WHERE n + 1 < ?) "
                f"INSERT INTO models_app_decision SELECT "
                f"{', '.join(fresh.get(name, name) for name in names)} "
                "FROM copies CROSS JOIN models_app_decision WHERE id < '0f'",
                [made, rows // 1000],
            )
        made = rows // 1000
        for format in ("json", "csv"):
            options = ("--what", "decisions", "--format", format, "--output", "out")
            kaireon(folder, "export", "m", *options, label=f"export {rows:,} decisions as {format}")
        with (folder / "out").open() as file:
            assert sum(line.startswith("decision,") for line in file) == rows


def measure_campaign(folder: Path, large: bool) -> None:
    ten_offers(folder)
    customers = write(folder / "list.csv", "email,name", 200_000, "c{0}@example.com,Name {0}".format)
    kaireon(
        folder, "assign", customers, "--model", "m", "--output", "out.csv", label="assign 200,000 customers"
    )
    time.sleep(11)  # so that the clicks come after the wait, as a mailing's do
    clicks = write(folder / "clicks.csv", "email", 10_000, lambda n: f"c{20 * n}@example.com")
    for label in ("respond 10,000 clicks that come after the wait", "respond with the same list again"):
        kaireon(folder, "respond", clicks, "--model", "m", "--outcome", "click", label=label)
    arms = json.loads(kaireon(folder, "export", "m", "--what", "arms", "--json")[0])["arms"]
    assert (sum(arm["pulls"] for arm in arms), sum(arm["totalReward"] for arm in arms)) == (200_010, 10_001)


def measure_limits(folder: Path, large: bool) -> None:
    ten_offers(folder)
    with gzip.open(folder / "big.csv.gz", "wb", 1) as file:
        file.writelines(b"a,0\n" * 2**18 for _ in range(2100))
    label = "refuse a gzip of 2.1 GB unpacked"
    kaireon(folder, "import", "big.csv.gz", "--model", "m", label=label, refusal="once unpacked")


def simulated_logs(policy: str, rates: np.ndarray, runs: int, steps: int) -> Iterator[list[Logged]]:
    """A learning policy's logs. Each offer but the last is eligible for a random 70% of the decisions."""
    rng, chooser = np.random.default_rng(0), make_policy(policy, {})
    pulls, rewards, every = np.zeros((runs, len(rates))), np.zeros((runs, len(rates))), np.arange(runs)
    bits, columns = 2 ** np.arange(len(rates)), []
    for _ in range(steps):
        mask = rng.random(pulls.shape) < 0.7
        mask[:, -1] = True
        chances = chooser.probabilities(ArmStats(pulls, rewards), eligible=mask)
        arm = (chances.cumsum(axis=1) > rng.random((runs, 1))).argmax(axis=1)
        reward = rng.random(runs) < rates[arm]
        pulls[every, arm] += 1
        rewards[every, arm] += reward
        columns.append((arm, chances[every, arm], reward, mask @ bits))
    sets = [{str(arm) for arm, bit in enumerate(bits) if code & bit} for code in range(2 ** len(rates))]
    for log in np.array(columns).transpose(2, 0, 1):
        yield [Logged(str(int(arm)), p, reward, sets[int(code)]) for arm, p, reward, code in log.tolist()]


def measure_coverage(folder: Path, large: bool) -> None:
    rates, runs, steps = np.array([0.12, 0.08, 0.03, 0.05]), 1000, 2000
    masks = np.array([[*(bool(code >> bit & 1) for bit in range(3)), True] for code in range(8)])
    chances = np.where(masks[:, :3], 0.7, 0.3).prod(axis=1)
    truths = {
        "uniform": chances @ (masks @ rates / masks.sum(axis=1)),
        "offer:0": rates[0],
        "offer:2": rates[2],
    }
    for policy in ("epsilon_greedy", "auto"):
        results: dict[str, list[tuple[bool, bool]]] = {spec: [] for spec in truths}
        for log in simulated_logs(policy, rates, runs, steps):
            for spec, truth in truths.items():
                estimate = evaluate(log, Target.parse(spec))
                assert estimate
                low, high = estimate.interval or (np.nan, np.nan)
                results[spec].append((low <= truth <= high, estimate.reliable))
        for spec, pairs in results.items():
            covered, reliable = np.mean(pairs, axis=0)
            print(f"logged by {policy:<16}{spec:<9}covered {covered:6.1%}   called reliable {reliable:6.1%}")


PARTS = {
    "import": measure_import,
    "export": measure_export,
    "campaign": measure_campaign,
    "limits": measure_limits,
    "coverage": measure_coverage,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument(
        "--large", action="store_true", help="also export ten million decisions (8 GB of disk)"
    )
    options = parser.parse_args()
    for part in options.parts:
        with tempfile.TemporaryDirectory(prefix="kaireon-files-") as folder:
            PARTS[part](Path(folder), options.large)


if __name__ == "__main__":
    main()
