"""A stand-in for the server, which a test can hang, fail or have refuse."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

RECEIPT = dict.fromkeys(
    ("status", "reason", "matchedBy", "interactionId", "recommendationId", "modelKey", "offerId", "reward")
)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, server = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server
        server.requests += 1
        server.awake.wait()
        if server.error:
            return self.reply(server.error[0], {"error": {"code": server.error[1], "message": "No."}})
        if "outcomes" not in body:
            offer = body.get("offerIds", ["a"])[0]
            slot = {"offerId": offer, "recommendationId": "r", "label": "A", "payload": {"title": offer}}
            return self.reply(200, {**slot, "decisions": [slot]})
        ids = [each.get("recommendationId") for each in body["outcomes"]]
        if "huge" in ids:
            return self.reply(413, "A proxy's page")
        unknown = {"code": "unknown_recommendation", "message": "No such decision.", "status": 404}
        errors = [
            {"index": index, "error": unknown} for index, id_ in enumerate(ids) if id_ in server.unknown
        ]
        server.taken += [
            each for each, id_ in zip(body["outcomes"], ids, strict=True) if id_ not in server.unknown
        ]
        return self.reply(200, {"results": [RECEIPT] * len(ids), "errors": errors})

    def reply(self, status, content):
        with suppress(OSError):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    @property
    def ids(self):
        return [each.get("recommendationId") or each["customerId"] for each in self.taken]


@contextmanager
def stand_in():
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.url, server.awake = f"http://127.0.0.1:{server.server_port}", threading.Event()
        server.requests, server.error, server.taken, server.unknown = 0, None, [], set()
        server.awake.set()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.awake.set()
            server.shutdown()
