"""Each test here that calls the API runs twice: through the fast path, and through the DRF views."""

import asyncio
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from queue import SimpleQueue

import pytest
from django.http import HttpResponse
from django.test import Client

from models_app.api import fast_path
from models_app.api.route_table import find_route
from models_app.serving import group_commit
from tests.support import Api


class InProcessServer(Executor):
    """Runs the fast path, with its real commit queues, on an event loop in another thread.

    Only the test's own thread can see the test's transaction. So this also stands in for the fast path's
    thread pools, and does their work in the test's thread while that waits for the reply.
    """

    def __init__(self, monkeypatch):
        for module in (fast_path, group_commit):
            monkeypatch.setattr(module, "ThreadPoolExecutor", lambda *_, **__: self)
            monkeypatch.setattr(module, "close_old_connections", lambda: None)
        # A loaded machine must not turn a slow test into a 503.
        monkeypatch.setattr(fast_path, "MAX_WAIT_SECONDS", 60)
        self.application = fast_path.FastPath(site=None)
        self.jobs, self.runner, self.loop_thread = SimpleQueue(), asyncio.Runner(), ThreadPoolExecutor(1)

    def submit(self, function, *arguments):
        self.jobs.put((future := Future(), function, arguments))
        return future

    def post(self, url, body, headers):
        path, _, query = url.partition("?")
        pairs = [(name.lower().encode(), value.encode("latin-1")) for name, value in headers.items()]
        scope = {
            "method": "POST",
            "path": path,
            "query_string": query.encode(),
            "headers": pairs,
            "client": ("127.0.0.1", 50000),
        }
        messages = []

        async def receive():
            return {"type": "http.request", "body": body}

        async def send(message):
            messages.append(message)

        self._run(self.application(scope, receive, send))
        start, content = messages
        reply_headers = {name.decode(): value.decode("latin-1") for name, value in start["headers"]}
        return HttpResponse(content["body"], status=start["status"], headers=reply_headers)

    def _run(self, coroutine):
        running = self.loop_thread.submit(self.runner.run, coroutine)
        running.add_done_callback(lambda _: self.jobs.put(None))
        for future, function, arguments in iter(self.jobs.get, None):
            try:
                future.set_result(function(*arguments))
            except Exception as error:
                future.set_exception(error)
        running.result()

    def close(self):
        self.loop_thread.submit(self.runner.close).result()
        self.loop_thread.shutdown()


class FastPathApi(Api):
    """Score, respond and beacon go to the fast path. Other calls go to Django, as they do in production."""

    def __init__(self, server, key=None):
        super().__init__(key)
        self.server = server

    def request(self, method, path, data, headers):
        route, _ = find_route(path.partition("?")[0])
        if method != "POST" or route is None:
            return super().request(method, path, data, headers)
        headers = {"Authorization": f"Bearer {self.key}", **headers} if self.key else headers
        self.last = self.server.post(path, data, headers)
        return self.last.status_code, self.last.content


@pytest.fixture(params=["fast_path", "drf"])
def client_with(request, monkeypatch):
    """Gives a client with a key, or with none."""
    if request.param == "drf":
        yield Api
    else:
        server = InProcessServer(monkeypatch)
        yield lambda key: FastPathApi(server, key)
        server.close()


@pytest.fixture
def api(api, client_with):
    return client_with(api.key)


@pytest.fixture
def browser(db, client_with):
    """A visitor's browser, which has no key and no CSRF token."""
    caller = client_with(None)
    caller.client = Client(enforce_csrf_checks=True)
    return caller
