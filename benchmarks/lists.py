"""What a ranked list costs beside a score, in one run against a real server.

python -m benchmarks.lists [--postgres URL]

The model has ten arms, and has learned from simulated lists. CPU time is that of the web server and of the
database's connections to it, so it holds on a busy machine, where the rates do not.
"""

import statistics
from argparse import ArgumentParser
from contextlib import suppress
from pathlib import Path

from benchmarks.databases import add_database_options, chosen_databases
from benchmarks.load import Connection, Visit, customer, family
from benchmarks.stage import Service, kaireon

POLICIES = ("auto", "thompson_bandit")


async def score(connection: Connection, model: str) -> None:
    await connection.post(f"algorithm-models/{model}/score", customer())


async def five_slots(connection: Connection, model: str) -> None:
    await connection.post("recommend", {"modelKey": model, **customer()})


async def clicked_list(connection: Connection, model: str) -> None:
    ranked = await connection.post("recommend", {"modelKey": model, **customer()})
    if outcomes := connection.run.outcomes(ranked["decisions"]):
        await connection.post("respond/bulk", {"outcomes": outcomes})


def _listens(process: Path, port: int) -> bool:
    lines = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
    sockets = {f"socket:[{fields[9]}]" for fields in lines if fields[1].endswith(f":{port:04X}")}
    return any(str(each.readlink()) in sockets for each in (process / "fd").iterdir())


def cpu_seconds(service: Service) -> dict[Path, float]:
    """The CPU time so far of each thread of the web server and of its database, but not of the worker."""
    database = service.install.env["KAIREON_DATABASE_URL"].rpartition("/")[2]
    ours, seconds = set(map(str, family(service.pid))), dict[Path, float]()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            threads = list(process.glob("task/*"))
            is_web = process.name in ours and _listens(process, service.port)
            title = (process / "cmdline").read_text()
            if is_web or (database and title.startswith("postgres:") and database in title):
                seconds |= {each: int((each / "schedstat").read_text().split()[0]) / 1e9 for each in threads}
    return seconds


def measure(
    service: Service, model: str, visit: Visit, seconds: float, connections: int
) -> tuple[float, float]:
    """Milliseconds a call: of CPU, and on the clock."""
    before = cpu_seconds(service)
    run = service.drive(model, visit, seconds, connections)
    spent = sum(now - before.get(thread, 0) for thread, now in cpu_seconds(service).items())
    return 1000 * spent / len(run.latencies), 1000 * run.seconds / len(run.latencies)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--policies", nargs="+", default=POLICIES)
    add_database_options(parser)
    options = parser.parse_args()
    print("| Database | Policy | Callers | Score, CPU ms | Five slots, CPU ms | Ratio | Ratio on the clock |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for database, url in chosen_databases(options).items():
        with kaireon(url, tuple(options.policies)) as service:
            for policy in options.policies:
                service.drive(policy, clicked_list, 2)
                service.wait_for_worker()
                for callers in (1, 16):
                    rounds = [
                        [
                            measure(service, policy, each, options.seconds, callers)
                            for each in (score, five_slots)
                        ]
                        for _ in range(options.rounds)
                    ]
                    cpu = (statistics.median(pair[kind][0] for pair in rounds) for kind in (0, 1))
                    ratios = (statistics.median(five[at] / one[at] for one, five in rounds) for at in (0, 1))
                    figures = [*(f"{each:.2f}" for each in cpu), *(f"{each:.2f}×" for each in ratios)]
                    print(f"| {database} | {policy} | {callers} | {' | '.join(figures)} |", flush=True)
            service.verify()


if __name__ == "__main__":
    main()
