"""Ways to follow the feed in a test."""

from urllib.parse import urlencode

from kaireon.client import Client


class Reader:
    def __init__(self, api, **query):
        self.api, self.query, self.cursor = api, query, None

    @property
    def path(self):
        return "events?" + urlencode(self.query | ({"after": self.cursor} if self.cursor else {}))

    def page(self):
        reply = self.api.ok("GET", self.path)
        self.cursor, self.has_more = reply["pagination"]["cursor"], reply["pagination"]["hasMore"]
        assert self.cursor
        return reply["data"]

    def rest(self):
        events = self.page()
        while self.has_more:
            events += self.page()
        return events

    def refusal(self):
        error = self.api.error("GET", self.path)
        return error["status"], error["code"]


class InProcessClient(Client):
    """The real client, whose requests go through a test's `api`."""

    def __init__(self, api):
        super().__init__("http://testserver", "unused")
        self.request = api.ok


def ids(events):
    return [event["id"] for event in events]


def scored(api, count, model="m"):
    return [decision["recommendationId"] for decision in api.score_many(count, model)]


def actions(events):
    return [event["action"] for event in events if event["type"] == "repair"]
