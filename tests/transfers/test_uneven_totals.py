"""Imported totals name no winner when the file shows that they are not like for like."""

import pytest

from tests.refreshing import run_worker

#: B is better in each part, and A in total.
PARADOX = [("A", 0, 9000, 900), ("B", 0, 1000, 120), ("A", 1, 1000, 20), ("B", 1, 9000, 270)]
EVEN = [("A", 0, 9000, 900), ("B", 0, 9000, 500), ("A", 1, 1000, 20), ("B", 1, 1000, 10)]


def table(rows, heading="Month", parts=("Jan", "Feb")):
    lines = (
        f"{offer},{parts[part]},{pulls},{clicks},{clicks / pulls:.4f}\n"
        for offer, part, pulls, clicks in rows
    )
    return f"Offer,{heading},Impressions,Clicks,CTR\n" + "".join(lines)


def winner(api):
    return api.get("health")["verdict"]["offerId"]


@pytest.mark.parametrize(
    "split", [("Month", ("Jan", "Feb")), ("Week", (1, 2)), ("Device", ("phone", "desk"))]
)
def test_totals_that_a_column_contradicts_name_no_winner_and_finish_nothing(api, run, split):
    assert f'"{split[0]}"' in run("import", table(PARADOX, *split))["notes"][0].replace("'", '"')
    api.patch(config={"finishWhen": {"winner": True, "expectedLoss": 0.05}})
    run_worker()

    assert (winner(api), api.get()["status"]) == (None, "active")
    assert "not like for like" in api.get("health")["verdictNote"]
    assert api.counts() == {"A": (10_000, 920), "B": (10_000, 390)}


def test_a_row_for_each_impression_is_divided_by_its_time(api, run):
    lines = (
        f"{offer},2026-0{part + 1}-05T10:{row % 60:02}:00Z,{int(row < clicks // 10)}\n"
        for offer, part, pulls, clicks in PARADOX
        for row in range(pulls // 10)
    )
    run("import", "Offer,Time,Clicked\n" + "".join(lines))

    assert winner(api) is None


def test_totals_that_hold_within_each_part_name_their_winner(api, run):
    assert run("import", table(EVEN))["notes"] == []

    assert winner(api) == "A"
    assert "has beaten" not in api.get("health")["verdictNote"]


def test_files_that_are_added_up_are_parts_too_until_one_is_undone(api, run):
    run("import", table([("A", 0, 9000, 900), ("B", 0, 1000, 40)]))
    added = run("import", table([("A", 1, 1000, 2), ("B", 1, 90_000, 900)]), "--add")
    assert winner(api) is None

    api.post(f"repairs/{added['repairId']}/undo")

    assert winner(api) == "A"
