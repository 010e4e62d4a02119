"""Imported totals name no winner when the file shows that they are not like for like."""

import json
import random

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
    "split", [("Month", ("Jan", "Feb")), ("Week", (1, 2)), ("KW", (51, 52)), ("Device", ("phone", "desk"))]
)
def test_totals_that_a_column_contradicts_name_no_winner_and_finish_nothing(api, run, split):
    assert f'"{split[0]}"' in run("import", table(PARADOX, *split))["notes"][0].replace("'", '"')
    api.patch(config={"finishWhen": {"winner": True, "expectedLoss": 0.05}})
    run_worker()

    assert (winner(api), api.get()["status"]) == (None, "active")
    assert "not like for like" in api.get("health")["verdictNote"]
    assert api.counts() == {"A": (10_000, 920), "B": (10_000, 390)}


@pytest.mark.parametrize(("rows", "is_sure"), [(PARADOX, False), (EVEN, True)])
def test_only_totals_that_are_like_for_like_make_a_shipment_look_safe(api, run, rows, is_sure):
    run("import", table(rows))
    for loss in (api.get("health")["best"]["expectedLoss"], api.post("finish")["result"]["expectedLoss"]):
        assert loss < 0.001 if is_sure else loss > 0.1


def test_offers_that_ran_in_different_months_name_no_winner(api, run):
    run("import", table([PARADOX[0], PARADOX[3]]))

    assert winner(api) is None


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


def test_the_mark_is_restored_and_undone_with_its_balance(api, run):
    run("import", table(EVEN))
    even = api.post("snapshots")
    run("import", table(PARADOX), "--replace")
    uneven = api.post("snapshots")
    api.post("restore", snapshotId=even["id"])
    assert winner(api) == "A"

    run("import", table(EVEN), "--replace")
    api.post("restore", snapshotId=uneven["id"])
    assert winner(api) is None

    api.post(f"repairs/{api.get('repairs')['data'][0]['id']}/undo")
    assert winner(api) == "A"


@pytest.mark.parametrize("reset", [("reset-learning", {}), ("reset-offer", {"offerId": "B"})])
def test_a_reset_clears_the_mark_until_it_is_undone(api, run, reset):
    run("import", table(PARADOX))
    assert "openingIsUneven" not in api.post(reset[0], **reset[1])["modelState"]

    api.post(f"repairs/{api.get('repairs')['data'][0]['id']}/undo")
    assert (winner(api), api.get()["modelState"]["openingIsUneven"]) == (None, True)


@pytest.mark.parametrize("how", ["post", "patch", "import", "add"])
def test_a_models_json_carries_the_mark(api, run, how):
    run("import", table(PARADOX))
    model = api.get()
    if how in ("patch", "add"):
        api.create({}, key="copy")
    if how == "post":
        api.ok("POST", "algorithm-models", model | {"key": "copy"})
    elif how == "patch":
        api.patch(model="copy", modelState=model["modelState"])
    else:
        run("import", json.dumps(model), model="copy")

    assert "not like for like" in api.get("health", model="copy")["verdictNote"]


def test_an_offer_that_had_a_month_to_itself_is_uneven(api, run):
    run("import", table([row for row in PARADOX if row[:2] != ("B", 0)]))

    assert winner(api) is None


def test_unequal_shares_do_no_harm_where_the_parts_are_alike(api, run):
    run("import", table([("A", 0, 9000, 900), ("B", 0, 1000, 50), ("A", 1, 1000, 100), ("B", 1, 9000, 450)]))

    assert winner(api) == "A"


def moment(rng):
    return f"2026-0{rng.randint(1, 3)}-{rng.randint(10, 28)}T{rng.randint(10, 23)}:00:00Z"


#: A cell, from a random generator and whether the row's mail was opened and clicked.
FAIR_COLUMNS = {
    "Email": lambda rng, *_: f"p{rng.random()}@example.com",
    "City": lambda rng, *_: f"town {rng.randrange(1500)}x",
    "Sent at": lambda rng, *_: moment(rng),
    "Clicked at": lambda rng, opened, clicked: moment(rng) if clicked else "",
    "Opened": lambda rng, opened, clicked: "yes" if opened else "no",
    "Engagement": lambda rng, opened, clicked: "read" if opened else "unread",
    "Mail app": lambda rng, opened, clicked: rng.choice(["web", "phone"]) if opened else "",
    "Landing page": lambda rng, opened, clicked: "/sale" if clicked and rng.random() < 0.8 else "",
    "Reply date": lambda rng, opened, clicked: moment(rng) if clicked else "",
}


@pytest.mark.parametrize("heading", FAIR_COLUMNS)
def test_a_fairly_randomised_file_names_its_winner_whatever_else_it_holds(api, run, heading):
    rng, lines = random.Random(1), [f"Offer,Clicked,{heading}"]
    for offer in rng.choices("AB", k=4000):
        opened = rng.random() < (0.5 if offer == "A" else 0.25)
        clicked = opened and rng.random() < 0.4
        lines.append(f"{offer},{int(clicked)},{FAIR_COLUMNS[heading](rng, opened, clicked)}")

    assert run("import", "\n".join(lines), "--reward", "Clicked")["notes"] == []
    assert winner(api) == "A"


def test_the_column_waiting_of_another_table_is_not_read(api, run):
    run("import", "Offer,Pulls,Clicks,waiting\nA,100,5,30\nB,100,9,0\n")

    assert api.counts() == {"A": (100, 5), "B": (100, 9)}
