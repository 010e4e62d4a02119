"""Bytes on disk for a decision with a customer id: `python -m benchmarks.disk`.

One decision in twenty gets a click, and the others no outcome. The outcomes, indexes, feed and periods are
included, and the empty database is not. PostgreSQL is never vacuumed.
"""

from argparse import ArgumentParser
from pathlib import Path

import psycopg

from benchmarks.checkouts import ROOT
from benchmarks.databases import add_database_options, chosen_databases, stored_bytes
from benchmarks.load import CONNECTIONS, bulk_calls, single_calls
from benchmarks.stage import Service, add_traffic_option, kaireon

MODEL, DECISIONS = "auto", 200_000


def _vacuum(service: Service) -> None:
    with psycopg.connect(service.install.env["KAIREON_DATABASE_URL"], autocommit=True) as connection:
        connection.execute("VACUUM")


def bytes_a_decision(
    postgres: str,
    decisions: int = DECISIONS,
    checkout: Path = ROOT,
    *,
    singly: bool = False,
    vacuum: bool = False,
    answer_all: bool = False,
) -> float:
    """The traffic is bulk calls, or with `singly` single calls on many connections."""
    visit, connections = (single_calls, CONNECTIONS) if singly else (bulk_calls, 3)
    with kaireon(postgres, (MODEL,), checkout, answer_all=answer_all) as service:
        empty = stored_bytes(service.install)
        while not service.sent or service.totals(MODEL)[0] < decisions:
            service.drive(MODEL, visit, 1, connections)
            if vacuum and postgres:
                _vacuum(service)
        service.check(MODEL)
        service.wait_for_worker()
        return (stored_bytes(service.install) - empty) / service.totals(MODEL)[0]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--decisions", type=int, default=DECISIONS)
    parser.add_argument("--singly", action="store_true", help="send single calls instead of bulk calls")
    parser.add_argument("--vacuum", action="store_true", help="vacuum PostgreSQL after each second of calls")
    add_traffic_option(parser)
    add_database_options(parser)
    options = parser.parse_args()
    flags = {name: getattr(options, name) for name in ("singly", "vacuum", "answer_all")}
    for name, postgres in chosen_databases(options).items():
        size = bytes_a_decision(postgres, options.decisions, **flags)
        print(f"{name}: {size:.0f} bytes a decision", flush=True)


if __name__ == "__main__":
    main()
