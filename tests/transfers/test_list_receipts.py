"""What the receipts say once a list is undone."""

from tests.health.sending import receipts
from tests.support import pass_time


def test_its_outcomes_leave_the_counts_and_those_that_it_hid_are_recorded(api, run, printed):
    api.create("a")
    hidden, *_ = [api.score(customerId=f"c{n}") for n in range(5)]
    result = run("respond", "customer,outcome\nc0,not_presented\nc1,click\n")
    assert api.respond(hidden)["reason"] == "not_presented"
    assert receipts(api) == {"recorded": 2, "ignored": 1}
    pass_time(120)
    printed("respond", "--undo", result["listId"], "--model", "m")
    assert receipts(api) == {"recorded": 1}
    assert api.respond(hidden)["reason"] is None
