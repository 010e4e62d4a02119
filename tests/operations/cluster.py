"""Two machines behind a load balancer. Each has its own data folder; they share PostgreSQL and Redis."""

import itertools
import threading
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3

from tests.operations.services import redis_server
from tests.servers import Http, Install, free_port


class Forwarder(BaseHTTPRequestHandler):
    """Sends each request to the next machine in turn, and adds the visitor's address as a proxy does."""

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = urllib3.HTTPHeaderDict(self.headers.items())
        headers.add("X-Forwarded-For", self.server.visitor)
        url = next(self.server.upstreams) + self.path
        with urllib3.PoolManager(retries=False, timeout=60) as pool:
            reply = pool.request(self.command, url, body=body, headers=headers)
        self.send_response_only(reply.status)
        for name, value in reply.headers.items():
            if name.lower() != "transfer-encoding":
                self.send_header(name, value)
        self.end_headers()
        with suppress(ConnectionError):  # a browser that has moved on
            self.wfile.write(reply.data)

    do_GET = do_POST = forward


class Cluster:
    def __init__(self, stack, folder, database_url):
        self.folder, self.redis_port, public_port = folder, free_port(), free_port()
        self.redis = stack.enter_context(ExitStack())
        self.start_redis()
        settings = {
            "DATABASE_URL": database_url,
            "BROKER_URL": f"redis://127.0.0.1:{self.redis_port}/0",
            "PUBLIC_URL": f"http://127.0.0.1:{public_port}",
            "SNAPSHOT_SECONDS": 1,
        }
        self.machines = [stack.enter_context(Install(folder / name, **settings)) for name in "ab"]
        self.servers = [machine.serve("--no-worker", wait=False) for machine in self.machines]
        self.url = stack.enter_context(self.balancer("9.9.9.9", public_port))
        self.workers = [machine.start("worker") for machine in self.machines]
        key = self.machines[0].key()
        self.apis = [Http(server.ready().url, key) for server in self.servers]

    def start_redis(self):
        self.redis.enter_context(redis_server(self.redis_port, self.folder))

    @contextmanager
    def balancer(self, visitor, port=0):
        """The URL of a proxy, which says that its requests come from the address `visitor`."""
        with ThreadingHTTPServer(("127.0.0.1", port), Forwarder) as proxy:
            proxy.visitor, proxy.upstreams = visitor, itertools.cycle(server.url for server in self.servers)
            threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
            try:
                yield f"http://127.0.0.1:{proxy.server_port}"
            finally:
                proxy.shutdown()
