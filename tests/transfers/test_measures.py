"""Lists of outcomes with measures, unsubscribes, complaints and a binary model's refunds."""

import csv
import json

import pytest
from django.core.management import CommandError

from models_app.models import Outcome
from tests.transfers.test_meaning import CLICK, table

METRICS = {name: {"kind": "measure"} for name in ("cost", "reply_time")}


def measures():
    """By the customer's letter, in the order of their decisions."""
    found = {}
    for outcome in Outcome.objects.filter(measures__isnull=False).order_by("decision_id"):
        found.setdefault(outcome.decision.customer_id[0], {}).setdefault(outcome.decision_id, {}).update(
            outcome.measures
        )
    return {who: list(decisions.values()) for who, decisions in found.items()}


def named(*names):
    rows = Outcome.objects.filter(name__in=names).values_list("decision__customer_id", "name")
    return sorted((who[0], name) for who, name in rows)


@pytest.fixture
def undo(printed):
    return lambda result: printed("respond", "--undo", result["listId"], "--model", "m")


@pytest.mark.parametrize("kind", ["binary", "continuous"])
def test_a_list_of_measures_alone_makes_no_pull_and_can_be_undone(api, sent, run, undo, kind):
    sent(metrics=METRICS, rewardWaitSeconds=None, rewardType=kind)
    text = table(
        "Email;Cost;Reply time (ms) / a@example.com;0,25 €;1.200,5 / b@example.com;N/A;0 / c@example.com;;"
    )
    assert (run("respond", text, "--dry-run")["recorded"], measures()) == (2, {})
    first = run("respond", text)
    expected = {"a": [{"cost": 0.25, "reply_time": 1200.5}], "b": [{"reply_time": 0}]}
    assert (first["recorded"], first["skippedCount"], measures()) == (2, 1, expected)
    assert first["columns"]["measure reply_time"] == "Reply time (ms)"
    assert (run("respond", text)["duplicate"], measures()) == (2, expected)
    assert set(api.counts().values()) == {(0, 0)}
    undo(first)
    assert not Outcome.objects.exists()


def test_an_undo_keeps_only_what_another_sender_has_too(api, sent, run, undo):
    rewards = sent(metrics=METRICS, rewardWaitSeconds=None)
    first = run("respond", table("Email,Clicked,cost,reply_time / a@,yes,1,2 / b@,no,3,4 / c@,yes,5,6"))
    run("respond", table("Email,Clicked,cost / a@,yes, / b@,no,3"))
    api.respond(
        None, None, modelKey="m", customerId="c@example.com", idempotencyKey="k", measures={"cost": 5}
    )
    undo(first)
    assert (rewards(), measures()) == ({"a": 1}, {"b": [{"cost": 3}], "c": [{"cost": 5}]})
    assert sum(pulls for pulls, _ in api.counts().values()) == 2


def test_a_row_with_another_value_is_listed_and_changes_nothing(sent, run):
    rewards = sent(metrics=METRICS)
    run("respond", table("Email,cost / a@,1"))
    (problem,) = run("respond", table("Email,reply_time,cost / a@,5,2 / b@,6,3"), *CLICK)["problems"]
    assert problem["message"].startswith("measures: this decision's cost is 1 already")
    assert (rewards(), measures()) == ({"b": 1}, {"a": [{"cost": 1}], "b": [{"cost": 3, "reply_time": 6}]})


@pytest.mark.parametrize("columns", ["cost / a@,{} / b@,{}", "Clicked,cost / a@,no,{} / b@,yes,{}"])
def test_a_list_sent_again_after_a_new_wave_changes_nothing(sent, run, columns):
    sent(metrics=METRICS)
    text = table(f"Email,{columns}")
    run("respond", text.format(1, 2))
    run("assign", "Email\na@example.com\nb@example.com\nc@example.com\n")
    assert run("respond", text.format(1, 2))["duplicate"] == 2
    assert run("respond", text.format(3, 2), "--wave", "2")["recorded"] == 2
    assert measures() == {"a": [{"cost": 1}, {"cost": 3}], "b": [{"cost": 2}, {"cost": 2}]}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Email,cost / a@,1 / b@,cheap", "Row 3, column 'cost': 'cheap' is not a number"),
        ("Email,cost / a@,2e12", "beyond 1e12"),
        ("Email,cost / a@,$1 / b@,€1", "two currencies"),
        ("Email,Cost (USD),Cost (EUR) / a@,1,1", "could each be the measure cost"),
        ("Email,opens / a@,1", "may be the reward as well"),
        ("Email,Clicked at,cost / a@,SOON,1", "does not say what these customers did"),
        ("Email,cost / a@, / b@,", "No row has a measure"),
    ],
)
def test_a_doubtful_measure_stores_nothing(sent, run, text, words):
    sent(metrics=METRICS | {"opens": {"kind": "measure"}})
    with pytest.raises(CommandError, match=words):
        run("respond", table(text))
    assert not Outcome.objects.exists()


def test_the_export_and_the_ledger_show_measures_after_an_erasure(api, sent, run, printed, folder):
    sent(metrics=METRICS)
    run("respond", table("Email,cost / a@,0.5"))
    api.ok("POST", "customers/erase", {"customerIds": ["a@example.com"]})
    printed("export", "m", "--what", "outcomes", "--output", "out.csv")
    (row,) = csv.DictReader((folder / "out.csv").read_text().splitlines())
    assert (row["customerId"], json.loads(row["measures"])) == ("", {"cost": 0.5})
    listed = [outcome["measures"] for each in api.get("decisions")["data"] for outcome in each["outcomes"]]
    assert listed == [{"cost": 0.5}]


@pytest.mark.parametrize("kind", ["binary", "continuous"])
@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("Email,Event / a@,Unsubscribed from list / b@,Marked Email as Spam", None),
        ("Email,Event,Revenue / a@,Opted out,5 / b@,SpamComplaint,", None),
        ("Email,Revenue,Unsubscribed / a@,0,yes / b@,9,no / c@,,", "unsubscribe"),
        ("Email,Clicked at,Unsubscribed at / a@,,SOON / b@,SOON,", "unsubscribe"),
        ("Email,Unsubscribe reason / a@,Too many mails", "unsubscribe"),
        ("Email,Clicks,Spam complaints / a@,1,0 / b@,0,1", "complaint"),
    ],
)
def test_opt_outs_are_read_as_mail_tools_write_them_and_earn_nothing(sent, run, kind, text, outcome):
    rewards = sent(rewardType=kind)
    run("respond", table(text), *(["--outcome", outcome] if outcome else []))
    both = [("a", "unsubscribe"), ("b", "complaint")]
    assert named("unsubscribe", "complaint") == [each for each in both if outcome in (None, each[1])]
    assert rewards() == {}


@pytest.mark.parametrize("outcome", ["unsubscribe", "refund"])
def test_a_list_of_everyone_is_not_taken_for_a_list_of_harms(sent, run, outcome):
    sent()
    with pytest.raises(CommandError, match="Left=yes"):
        run("respond", table("Email,Left / a@,yes / b@,no"), "--outcome", outcome)


def test_an_unread_column_of_unsubscribes_is_pointed_out(sent, run):
    rewards, text = sent(), table("Email,Clicks,Unsubscribed / a@,1,yes / b@,0,yes / c@,0,no")
    assert "'Unsubscribed' was not read" in " ".join(run("respond", text)["notes"])
    run("respond", text, "--outcome", "unsubscribe")
    assert (rewards(), named("unsubscribe")) == ({"a": 1}, [("a", "unsubscribe"), ("b", "unsubscribe")])


def test_a_binary_models_refund_goes_to_the_wave_with_the_purchase(sent, run):
    rewards = sent()
    run("respond", table("Email,Event / a@,convert"))
    run("assign", "Email\na@example.com\nb@example.com\nc@example.com\n")
    text = table("Email,Event / a@,Refunded / a@,click / b@,refund")
    result = run("respond", text, "--wave", "newest")
    assert (result["recorded"], result["unmatched"], rewards()) == (2, 1, {"a": 1})
    assert Outcome.objects.get(name="refund").decision == Outcome.objects.get(name="convert").decision
    assert run("respond", text, "--wave", "newest")["duplicate"] == 2
