"""A site for Gunicorn. Each page scores and tracks a click. The master tracks one before it forks."""

from kaireon.client import Client


def make(url, key, model, spool):
    client = Client(url, key, score_timeout=60, spool=spool)
    client.track(client.score(model), "click")

    def application(environ, start_response):
        client.track(client.score(model), "click")
        start_response("200 OK", [])
        return [b"shown"]

    return application
