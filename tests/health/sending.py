"""Sending outcomes, and reading what Health says of them. No worker runs."""


def findings(api, model="m"):
    return {each["code"]: each for each in api.get("health", model)["findings"]}


def send_all(api, outcomes):
    return api.send("POST", "respond/bulk", {"outcomes": list(outcomes)})[1]


def click_all(api, decisions, outcome="click"):
    send_all(api, ({"recommendationId": each["recommendationId"], "outcome": outcome} for each in decisions))


def receipts(api, model="m"):
    """The counts that are not zero."""
    return {status: count for status, count in api.get("health", model)["outcomes"].items() if count}
