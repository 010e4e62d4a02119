import pytest

from tests.support import THREE_ARMS


def test_a_snapshot_holds_the_counts_and_the_decayed_epsilon(api):
    api.ok("POST", "algorithm-models", {**THREE_ARMS, "key": "m"})
    snapshot = api.post("snapshots")
    assert set(snapshot) == {"id", "takenAt", "reason", "epsilon", "totalPulls", "arms"}
    assert (snapshot["epsilon"], snapshot["totalPulls"]) == (pytest.approx(0.1 / 1.3), 300)
    assert snapshot["arms"] == THREE_ARMS["modelState"]["arms"]
    assert api.get("snapshots")["data"] == [snapshot]


def test_history_is_newest_first_and_paged(api):
    api.create()
    api.post("snapshots")
    api.post("reset-offer", offerId="a")
    api.post("reset-learning")
    first = api.get("snapshots?limit=2")
    rest = api.get(f"snapshots?limit=2&cursor={first['pagination']['cursor']}")
    assert [row["reason"] for row in first["data"] + rest["data"]] == [
        "reset-learning",
        "reset-offer",
        "manual",
    ]
    assert not rest["pagination"]["hasMore"]
