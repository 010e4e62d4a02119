import threading

from models_app.api import fast_path
from tests.support import on_a_loop


def test_the_health_check_answers_503_while_the_database_hangs(monkeypatch):
    free, sent = threading.Event(), []
    monkeypatch.setattr(fast_path, "MAX_WAIT_SECONDS", 0.05)
    monkeypatch.setattr(fast_path, "check_health", lambda: free.wait(10))

    async def send(message):
        sent.append(message)

    on_a_loop(fast_path.FastPath(None)({"path": "/healthz", "method": "GET"}, None, send))
    free.set()
    assert sent[0]["status"] == 503
