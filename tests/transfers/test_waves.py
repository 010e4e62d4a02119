"""Several waves to the same people."""

import json

import pytest
from django.core.management import CommandError

from models_app.lab.plans import plan_advice, unreported_notes
from models_app.ledger.waves import read_waves
from models_app.models import AlgorithmModel, Decision
from tests.support import pass_time

PEOPLE = "Email\n" + "".join(f"c{n}\n" for n in range(20))
CLICK = ("--outcome", "click")


def clickers(*numbers):
    return "Email\n" + "".join(f"c{n}\n" for n in numbers)


@pytest.fixture
def send(api, run):
    """Gives each wave an offer of its own."""
    api.create({offer: {"pulls": 1} for offer in "abc"})

    def send(offer, people=PEOPLE):
        for each in "abc":
            api.patch(f"arms/{each}", status="active" if each == offer else "retired")
        return run("assign", people, "--wave", offer)

    return send


def rewards(api):
    return [reward for _, reward in api.counts().values()]


@pytest.mark.parametrize(("wave", "earned"), [("1", [2, 0, 0]), ("a", [2, 0, 0]), ("newest", [0, 2, 0])])
def test_a_list_that_may_be_an_unreported_waves_asks_which(send, run, api, wave, earned):
    send("a")
    send("b")
    with pytest.raises(CommandError, match=r"(?s)wave 1 \(a\).*wave 2 \(b\).*--wave 1"):
        run("respond", clickers(1, 2), *CLICK)
    run("respond", clickers(1, 2), *CLICK, "--wave", wave)
    assert rewards(api) == earned


def test_a_longer_report_of_a_reported_wave_asks_and_the_next_waves_own_does_not(send, run, api):
    send("a")
    run("respond", clickers(1, 2), *CLICK)
    send("b")
    with pytest.raises(CommandError, match="--wave 1"):
        run("respond", clickers(1, 2, 3), *CLICK)
    run("respond", clickers(1, 2, 3), *CLICK, "--wave", "1")
    run("respond", clickers(1, 7), *CLICK)
    assert rewards(api) == [3, 2, 0]


def test_an_unreported_wave_between_two_others_is_asked_about(send, run):
    send("a")
    run("respond", clickers(1), *CLICK)
    send("b")
    send("c")
    with pytest.raises(CommandError, match="--wave 2"):
        run("respond", clickers(5, 6), *CLICK)


def test_a_customer_outside_the_named_wave_is_listed_and_an_unknown_wave_is_refused(send, run):
    send("a", clickers(*range(10)))
    send("b")
    result = run("respond", clickers(1, 15), *CLICK, "--wave", "1")
    assert (result["recorded"], result["problems"][0]["message"][:27]) == (1, "They were not in wave 1 (a)")
    with pytest.raises(CommandError, match=r"The latest are: wave 1 \(a\)"):
        run("respond", clickers(1), *CLICK, "--wave", "9")


def test_the_same_people_in_a_file_saved_again_are_said_to_have_just_been_assigned(api, run):
    api.create()
    assert run("assign", PEOPLE)["notes"] == []
    pass_time(300)
    for options in (["--dry-run"], []):
        (note,) = run("assign", PEOPLE.replace("\n", "\r\n"), *options)["notes"]
        assert "20 of these customers were assigned already, in wave 1 (in.csv), from 5 minutes ago" in note
    assert Decision.objects.count() == 40


def test_evaluate_and_the_advisor_leave_out_a_wave_until_it_is_reported(api, run, printed):
    def figures():
        pass_time(60)
        model = AlgorithmModel.objects.get()
        result = json.loads(printed("evaluate", "--model", "m", "--policy", "uniform", "--json"))
        notes = [note for note in [*result["warnings"], *unreported_notes(model)] if "wave 2" in note]
        return result["rows"], plan_advice(model, decisions=9, delay=1).stats.pulls.sum(), len(notes)

    api.create()
    run("assign", PEOPLE)
    run("respond", clickers(1, 2), *CLICK)
    run("assign", clickers(*range(100, 160)))
    assert figures() == (20, 20, 2)
    listed = run("respond", clickers(101), *CLICK)["listId"]
    assert figures() == (80, 80, 0)
    printed("respond", "--undo", listed, "--model", "m")
    assert figures() == (20, 20, 2)


def test_the_rest_of_a_list_that_is_assigned_after_another_is_a_wave_of_its_own(api, run):
    api.create()
    people = "Email,Area\n" + "".join(f"c{n},{'north' if n < 10 else 'south'}\n" for n in range(20))
    run("assign", people, "--only", "Area=north")
    run("assign", clickers(50, 51))
    run("assign", people)
    assert [wave.decisions().count() for wave in read_waves(AlgorithmModel.objects.get())] == [10, 2, 10]


def test_impressions_alone_do_not_report_a_wave(api, run):
    api.create()
    run("assign", PEOPLE)
    run("respond", clickers(1), "--outcome", "impression")
    assert len(unreported_notes(AlgorithmModel.objects.get())) == 1
