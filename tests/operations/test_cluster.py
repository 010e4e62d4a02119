"""Several machines, each with a data folder of its own, that share only PostgreSQL and Redis."""

import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.operations.services import redis_server
from tests.operations.visitors import Visitor
from tests.servers import Http, Install, eventually, free_port

pytestmark = pytest.mark.processes


class Cluster:
    def __init__(self, stack, folder, **settings):
        self.machines = [stack.enter_context(Install(folder / name, **settings)) for name in "ab"]
        self.servers = [machine.serve("--no-worker", wait=False) for machine in self.machines]
        self.workers = [machine.start("worker") for machine in self.machines]
        key = self.machines[0].key()
        self.apis = [Http(server.ready().url, key) for server in self.servers]
        self.apis[0].create("abc", rewardWaitSeconds=0.5, epsilon=0.5)
        self.pulls, self.clicks = Counter(), Counter()

    def visit(self, n):
        """Every other visitor clicks, and the click reaches both instances."""
        decision = self.apis[n % 2].score()
        if n % 4 >= 2:
            return decision["offerId"], 0
        with ThreadPoolExecutor() as pool:
            receipts = pool.map(lambda api: api.respond(decision)["status"], self.apis)
        assert sorted(receipts) == ["duplicate", "recorded"]
        return decision["offerId"], 1

    def send_traffic(self, visitors):
        with ThreadPoolExecutor(8) as pool:
            for offer, clicks in pool.map(self.visit, range(visitors)):
                self.pulls[offer] += 1
                self.clicks[offer] += clicks

    def is_exact(self):
        return self.apis[1].counts() == {offer: (self.pulls[offer], self.clicks[offer]) for offer in "abc"}

    def seconds_overdue(self):
        """How long ago the oldest silence that is still uncounted fell due."""
        _, metrics = self.apis[0].request("GET", "/metrics", b"", {})
        return float(re.search(rb"^kaireon_sweep_lag_seconds (.+)", metrics, re.MULTILINE)[1])

    def snapshots(self):
        return self.apis[0].get("snapshots?limit=100")["data"]

    def catch_up(self):
        eventually(self.is_exact, 60)
        eventually(lambda: [s["totalPulls"] for s in self.snapshots()[:1]] == [self.pulls.total()])


def test_a_cluster_starts_at_once_stays_exact_and_outlives_its_broker(postgres, tmp_path):
    port = free_port()
    with ExitStack() as stack:
        with redis_server(port, tmp_path):
            settings = {"BROKER_URL": f"redis://127.0.0.1:{port}/0", "SNAPSHOT_SECONDS": 1}
            cluster = Cluster(stack, tmp_path, DATABASE_URL=postgres, **settings)
            cluster.send_traffic(300)
            cluster.catch_up()

            processes = cluster.servers + cluster.workers
            output = "".join(process.output for process in processes)
            assert output.count("Created the user admin") == 1
            assert '"level"' not in output
            visitor = Visitor()
            visitor.log_in(cluster.servers[0].url)
            assert visitor.send(f"{cluster.servers[1].url}/").status == 200

        eventually(lambda: all("broker" in worker.output for worker in cluster.workers))
        cluster.send_traffic(100)
        eventually(lambda: cluster.seconds_overdue() > 1)
        assert not cluster.is_exact(), "silence cannot be counted without the broker"
        with redis_server(port, tmp_path):
            cluster.catch_up()

            assert cluster.workers[0].stop() == 0
            cluster.send_traffic(40)
            cluster.catch_up()

        totals = [snapshot["totalPulls"] for snapshot in cluster.snapshots()]
        assert len(set(totals)) == len(totals), "two workers took the same snapshot"
        assert cluster.machines[1].run("verify").returncode == 0
        assert [process.stop() for process in processes] == [0] * 4
        assert all("broker" in worker.output for worker in cluster.workers)
