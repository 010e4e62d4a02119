"""A million outcomes, each sent twice, through a hundred faults.

    python -m benchmarks.long_trial [--database sqlite|postgres] [--outcomes 1000000] [--faults 100]

All traffic is simulated. It needs Linux, redis-server and PostgreSQL's initdb, and starts its own servers. It
stops with an error if an outcome is lost or counted twice, or a limit is not met exactly, and keeps the logs.

Outcomes go to two web processes in batches of 1,000, each twice at once and again until it is acknowledged. A
few of each batch go singly, answer a ranked list or open their own decision. Two decisions in three get no
outcome. Both models are personalised `auto` models with amounts and a measure, and one keeps only
`--retention` seconds. Meanwhile retractions and resets are made and undone, customers are erased, pruned
outcomes are sent a third time, and the example warehouse follows the feed. Callers race for offers with
limits: a stock, 3 views for each of 500 customers, and 3,000 views in all.

The faults are seeded, and evenly spaced in the traffic: `kill -9` of one process or of all, Redis down for up
to 2.5 s, and an immediate shutdown of PostgreSQL. The trial fails unless the models, the warehouse and the
sender's own account have the same sums, the feed has each decision, outcome and repair once, `verify` passes,
and the log has no other error.
"""

import shutil
import sys
import tempfile
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from contextlib import ExitStack
from pathlib import Path

from tests.durability.faults import FaultyService
from tests.durability.long_trial import LongTrial


def main() -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("--database", choices=["sqlite", "postgres"], help="both, unless one is named")
    parser.add_argument("--outcomes", type=int, default=1_000_000)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument(
        "--batch", type=int, default=1000, help="outcomes in a batch, of which a few go singly"
    )
    parser.add_argument("--retention", type=int, default=60, help="seconds that one of the two models keeps")
    parser.add_argument("--seed", type=int, default=0)
    options = vars(parser.parse_args())
    chosen = options.pop("database")
    for database in [chosen] if chosen else ["sqlite", "postgres"]:
        folder = Path(tempfile.mkdtemp(prefix="kaireon-trial-"))
        print(f"The logs are in {folder}.", file=sys.stderr)
        with ExitStack() as stack:
            service = FaultyService(stack, folder, postgres=database == "postgres", seed=options["seed"])
            figures = LongTrial(service, **options, report=lambda line: print(line, file=sys.stderr)).run()
        print(f"{database:9}", ", ".join(f"{name} {value:,}" for name, value in figures.items()), flush=True)
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
