import json
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from models_app.core.policies import POLICIES
from models_app.core.simulation.planning import plan


def command(line):
    call_command("plan", *line.split(), stdout=(out := StringIO()))
    return out.getvalue()


def test_every_policy_gets_decisions_and_days_without_a_database():
    report = json.loads(command("--rate 5% --lift 20% --offers 2 --per-day 1,000 --json"))
    assert report == json.loads(command("--rate 0.05 --lift 0.2 --offers 2 --per-day 1000 --json"))
    rows = {row["policy"]: row for row in report["policies"]}
    assert set(rows) == set(POLICIES)
    median, most = rows["fixed_split"]["median"], rows["fixed_split"]["fourInFive"]
    assert 14_000 < median["decisions"] < 22_000 < most["decisions"] < 40_000
    assert median["days"] == median["decisions"] / 1000
    assert rows["auto"]["median"]["decisions"] > 5 * median["decisions"]
    assert [rows[name]["practicallyNever"] for name in ("fixed_split", "epsilon_greedy")] == [False, True]


def test_the_table_says_what_it_assumes_and_when_a_policy_never_will():
    text = command("--rate 5% --lift 20% --offers 2 --per-day 1000")
    assert text.startswith("One offer succeeds at 6% and the other at 5%, with 1,000 decisions a day.")
    assert "practically never" in text.partition("\nepsilon_greedy")[2]


@pytest.mark.parametrize(("rate", "lift", "offers"), [(1e-300, 1e-300, 1000), (0.5, 1e-9, 2), (1e-9, 1, 3)])
def test_a_hopeless_test_ends_with_no_number(rate, lift, offers):
    (estimate,) = plan(rate, lift, offers, 100, ["find_best"]).estimates
    assert (estimate.median.decisions, estimate.four_in_five.days) == (None, None)
    assert estimate.sentence("It").startswith("It practically never names a winner")


@pytest.mark.parametrize(
    ("option", "error"),
    [
        ("--rate 5", "--rate: must be above 0 and below 1. Write five percent as"),
        ("--rate 0,05", "--rate: must be a number"),
        ("--rate nan", "--rate: must be a number"),
        ("--lift 0%", "--lift: must be above 0"),
        ("--lift 20", "--lift: would give the best offer a rate of 105%"),
        ("--offers 1", "--offers: must be a whole number from 2 to 1,000"),
        ("--offers 2.5", "--offers: must be a whole number"),
        ("--per-day 0", "--per-day: must be at least 1"),
        ("--per-day 5%", "--per-day: must be a number"),
    ],
)
def test_bad_input_is_refused_by_name(option, error):
    with pytest.raises(CommandError, match=error):
        command(f"--rate 5% --lift 20% --offers 2 {option}")
