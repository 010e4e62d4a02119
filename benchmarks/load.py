"""A load generator light enough to share the cores with what it measures. It only ever calls loopback."""

import asyncio
import math
import os
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import uvloop
from pydantic_core import from_json, to_json

OFFERS = {f"offer-{n}": 0.02 + 0.01 * n for n in range(10)}
SUCCESS_RATE = 1 / 20
CONNECTIONS, BULK_SIZE = 16, 1000
ATTRIBUTES = {
    name: [f"{name}-{n}" for n in range(3)] for name in ("device", "plan", "region", "source", "age")
}


@dataclass
class Run:
    """What was sent, and how long each call took. Only clicks are reported, unless `answer_all` is set."""

    answer_all: bool = False
    decisions: int = 0
    clicks: int = 0
    seconds: float = 0
    processor_seconds: float = 0  # the service's, where a benchmark measures it
    latencies: list[float] = field(default_factory=list)
    _sum_of_rates: float = 0

    @property
    def rate(self) -> float:
        return self.decisions / self.seconds

    def milliseconds(self, percentile: float) -> float:
        return float(np.percentile(self.latencies, percentile)) * 1000

    def outcomes(self, decisions: list[dict[str, Any]], *, is_contrary: bool = False) -> list[dict[str, str]]:
        """What simulated visitors report. A contrary one likes best what the others like least."""
        outcomes = []
        for decision in decisions:
            rate = 0.13 - OFFERS[decision["offerId"]] if is_contrary else OFFERS[decision["offerId"]]
            self.decisions += 1
            self._sum_of_rates += rate
            if not self.answer_all:
                # Scaled by the mean so far, so that a service that learns sooner does not get more calls.
                rate *= SUCCESS_RATE * self.decisions / self._sum_of_rates
            clicked = random.random() < rate
            self.clicks += clicked
            if clicked or self.answer_all:
                name = "click" if clicked else "dismiss"
                outcomes.append({"recommendationId": decision["recommendationId"], "outcome": name})
        return outcomes


class Connection(asyncio.Protocol):
    """One kept-alive HTTP/1.1 connection, for replies that state their length."""

    def __init__(self, key: str, run: Run) -> None:
        self.head = f" HTTP/1.1\r\nHost: localhost\r\nX-API-Key: {key}\r\nContent-Type: application/json\r\n"
        self.run = run
        self.buffer = bytearray()
        self.reply: asyncio.Future[tuple[bytes, bytes]] = asyncio.get_running_loop().create_future()

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def connection_lost(self, exc: Exception | None) -> None:
        self.reply.cancel()

    def data_received(self, data: bytes) -> None:
        self.buffer += data
        end = self.buffer.find(b"\r\n\r\n")
        if end > 0:
            head = bytes(self.buffer[:end]).lower()
            if len(self.buffer) - end - 4 == int(head.partition(b"content-length:")[2].split()[0]):
                self.reply.set_result((head[9:12], bytes(self.buffer[end + 4 :])))
                self.buffer.clear()

    async def post(self, path: str, body: Any) -> Any:
        data, started = to_json(body), time.perf_counter()
        self.reply = asyncio.get_running_loop().create_future()
        self.transport.write(
            f"POST /api/v1/{path}{self.head}Content-Length: {len(data)}\r\n\r\n".encode() + data
        )
        status, content = await self.reply
        self.run.latencies.append(time.perf_counter() - started)
        if status != b"200":
            raise RuntimeError(f"{path} answered {status.decode()}: {content[:300].decode()}")
        return from_json(content)


Visit = Callable[[Connection, str], Awaitable[None]]


def customer() -> dict[str, str]:
    return {"customerId": f"customer-{random.getrandbits(32)}"}


async def single_calls(connection: Connection, model: str) -> None:
    decision = await connection.post(f"algorithm-models/{model}/score", customer())
    for outcome in connection.run.outcomes([decision]):
        await connection.post("respond", outcome)


async def personalised_calls(connection: Connection, model: str) -> None:
    attributes = {name: random.choice(values) for name, values in ATTRIBUTES.items()}
    decision = await connection.post(
        f"algorithm-models/{model}/score", {**customer(), "attributes": attributes}
    )
    for outcome in connection.run.outcomes([decision], is_contrary=attributes["device"] == "device-0"):
        await connection.post("respond", outcome)


async def bulk_calls(connection: Connection, model: str) -> None:
    requests = [customer() for _ in range(BULK_SIZE)]
    reply = await connection.post(f"algorithm-models/{model}/score/bulk", {"requests": requests})
    if outcomes := connection.run.outcomes(reply["decisions"]):
        await connection.post("respond/bulk", {"outcomes": outcomes})


def drive(
    run: Run,
    port: int,
    key: str,
    model: str,
    visit: Visit,
    seconds: float,
    connections: int,
    pace: float | None,
) -> None:
    """Each connection makes one visit after another until the time is up.

    With a `pace`, in visits a second, they make `pace * seconds` visits in all, however long that takes.
    """
    starts = (number / pace for number in range(math.ceil(pace * seconds))) if pace else ()

    async def visitor() -> None:
        loop = asyncio.get_running_loop()
        transport, connection = await loop.create_connection(lambda: Connection(key, run), "127.0.0.1", port)
        for start in starts:
            await asyncio.sleep(started + start - time.perf_counter())
            await visit(connection, model)
        while not pace and time.perf_counter() - started < seconds:
            await visit(connection, model)
        transport.close()

    async def everyone() -> None:
        await asyncio.gather(*(visitor() for _ in range(connections)))

    started = time.perf_counter()
    uvloop.run(everyone())
    run.seconds = time.perf_counter() - started


def family(pid: int) -> list[int]:
    """A process and all its descendants. It reads /proc, so it needs Linux."""
    children = [
        int(child)
        for task in Path(f"/proc/{pid}/task").glob("*/children")
        for child in task.read_text().split()
    ]
    return [pid, *(descendant for child in children for descendant in family(child))]


def processor_seconds(pids: list[int]) -> float:
    """The CPU time that these processes and their descendants have used so far."""
    stats = (Path(f"/proc/{member}/stat").read_text() for pid in pids for member in family(pid))
    ticks = sum(int(field) for stat in stats for field in stat.rpartition(")")[2].split()[11:13])
    return ticks / os.sysconf("SC_CLK_TCK")


def megabytes(pid: int) -> float:
    """The proportional set size of a process and its descendants."""
    rollups = (Path(f"/proc/{member}/smaps_rollup").read_text() for member in family(pid))
    return sum(int(text.partition("\nPss:")[2].split()[0]) for text in rollups) / 1024
