import json
from io import StringIO

import pytest
from django.core.management import CommandError, call_command


def simulate(line):
    call_command("simulate", *line.split(), stdout=(out := StringIO()))
    return out.getvalue()


@pytest.fixture
def migrated(monkeypatch):
    monkeypatch.setattr("models_app.management.commands.simulate.migrate", lambda: None)


def test_json_is_one_object_and_needs_no_database():
    report = json.loads(simulate("--policy uniform --policy ucb:c=0.5 --rates 0.1,0.9 --steps 100 --json"))
    even, ucb = report["policies"]
    assert (even["policy"], ucb["policy"]) == ("uniform", "ucb:c=0.5")
    assert {"meanReward", "finalReward", "finalOptimalShare", "regret", "gainShare", "curves"} <= set(ucb)
    assert even["meanReward"] == pytest.approx(0.5, abs=0.02)
    assert ucb["gainShare"] > 0.9
    assert len(ucb["curves"]["step"]) == len(ucb["curves"]["regretMargin"]) == 100


def test_find_best_serves_the_best_two_and_a_fixed_split_all():
    line = "--policy find_best --policy fixed_split --rates 0.1,0.5,0.6 --steps 2000 --delay 100 --runs 5"
    shares = [row["finalOptimalShare"] for row in json.loads(simulate(f"{line} --json"))["policies"]]
    assert shares == pytest.approx([1 / 2, 1 / 3], abs=0.07)


def test_the_table_says_what_was_simulated():
    text = simulate("--policy auto --testbed gaussian --arms 3 --steps 20 --runs 4 --delay 5")
    assert text.startswith("Simulated 4 runs of 20 steps on 3 arms.")
    assert "\nauto " in text


def test_a_scenario_compares_the_three_policies_unless_others_are_named(tmp_path):
    text = simulate(f"--scenario giant-order --runs 1 --json --html {tmp_path}/report.html")
    report = json.loads(text)
    assert [row["policy"] for row in report["policies"]] == ["auto", "thompson_bandit", "epsilon_greedy"]
    assert (report["steps"], report["arms"], report["delay"]) == (50_000, 3, 500)
    assert report["evenReward"] < report["policies"][0]["meanReward"] < report["bestReward"]
    assert report["scenario"]["summary"] in (tmp_path / "report.html").read_text()


def test_a_model_gives_its_active_arms_and_with_warm_its_counts(api, migrated):
    api.create({offer: {"pulls": 10_000, "totalReward": 2000 * n} for n, offer in enumerate("abc", 1)})
    api.patch("arms/c", status="retired")
    line = "--policy auto --model m --steps 1 --runs 400 --json"
    cold, warm = (json.loads(simulate(line + extra)) for extra in ("", " --warm"))
    assert cold["arms"] == 2
    assert cold["policies"][0]["meanReward"] == pytest.approx(0.3, abs=0.02)
    assert warm["policies"][0]["meanReward"] == pytest.approx(0.4, abs=0.01)


def test_a_model_that_is_unknown_or_has_one_arm_is_refused(api, migrated):
    api.create("a")
    with pytest.raises(CommandError, match="needs at least 2 active arms"):
        simulate("--policy auto --model m")
    with pytest.raises(CommandError, match="No model has the id or key 'other'"):
        simulate("--policy auto --model other")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--policy auto", "--rates --testbed --model --scenario is required"),
        ("--rates 0,1", "Name a policy"),
        ("--scenario colapse", "Did you mean collapse"),
        ("--scenario swap --steps 5", "brings its own steps"),
        ("--policy atuo --rates 0,1", "Did you mean auto"),
        ("--policy auto --rates 0,1 --arms 3", "--arms goes with --testbed"),
        ("--policy auto --rates 0,1 --warm", "--warm goes with --model"),
        ("--policy auto --rates 0,1 --seed -1", "seed must be at least 0"),
        (f"--policy auto --rates 0,1 --steps {10**400}", "steps must be between"),
        ("--policy auto --rates 0,1 --steps 1000000000 --html {missing}/r.html", "cannot be written"),
    ],
)
def test_a_mistake_is_refused_in_one_line_before_any_work(line, message, tmp_path):
    with pytest.raises(CommandError, match=message):
        simulate(line.format(missing=tmp_path / "missing"))
