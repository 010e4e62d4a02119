"""A service with a database and a broker of its own, and the faults that a long trial causes in it."""

import os
import random
import signal
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.durability.postgres import OwnPostgres
from tests.operations.services import redis_server
from tests.servers import Install, eventually, free_port

WORKERS = ("--workers", 2)


def family(leader):
    """The live processes of a group that we started, oldest first. It needs Linux."""
    members = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, group = stat.read_text().rpartition(")")[2].split()[:3]
            if int(group) == leader and state != "Z":
                members.append(int(stat.parent.name))
    return sorted(members)


class FaultyService:
    """Two web processes and a worker. Everything here ends with `stack`."""

    def __init__(self, stack, folder, *, postgres, seed):
        self.random, self.caused = random.Random(seed), Counter()
        self.folder, self.redis_port = folder, free_port()
        self.database = stack.enter_context(OwnPostgres()) if postgres else None
        self.redis = stack.enter_context(ExitStack())
        self._start_redis()
        settings = {
            "DATABASE_URL": self.database.url if postgres else "",
            "BROKER_URL": f"redis://127.0.0.1:{self.redis_port}/0",
        }
        self.install = stack.enter_context(Install(folder, **settings))
        self.server = self.install.serve(*WORKERS)
        self.url = self.server.url

    def plan(self, count):
        """Each kind in equal numbers, and twice as many kills of one process, in a seeded order."""
        kinds = [
            self.kill_one,
            self.kill_all,
            self.stop_broker,
            *([self.crash_database] if self.database else []),
        ]
        faults = [[*kinds, self.kill_one][number % (len(kinds) + 1)] for number in range(count)]
        self.random.shuffle(faults)
        return [(fault, self.random.random()) for fault in faults]

    def cause(self, fault, draw):
        time.sleep(self.random.uniform(0, 0.3))  # so that it meets a batch at any of its steps
        fault(draw)
        self.caused[fault.__name__.replace("_", " ")] += 1

    def kill_one(self, draw):
        """Any but the supervisor, which starts it again."""
        leader = self.server.popen.pid
        children = eventually(lambda: [pid for pid in family(leader) if pid != leader])
        with suppress(ProcessLookupError):
            os.kill(children[int(draw * len(children))], signal.SIGKILL)

    def kill_all(self, draw):
        self.server.kill()
        eventually(lambda: not family(self.server.popen.pid))
        self.server = self.install.serve(*WORKERS, port=self.server.port)

    def stop_broker(self, draw):
        """Its messages are lost. Traffic goes on meanwhile."""
        self.redis.close()
        time.sleep(0.5 + 2 * draw)
        self._start_redis()

    def crash_database(self, draw):
        self.database.crash_and_recover()

    def _start_redis(self):
        self.redis.enter_context(redis_server(self.redis_port, self.folder))
