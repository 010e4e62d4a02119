import csv

import pytest
from django.core.management import CommandError


def test_assign_marks_the_control_group_and_keeps_each_customers_side_in_every_wave(api, run):
    api.create("ab", control={"offerId": "a", "share": 0.5})
    text, held_out = "Email\n" + "".join(f"c{n}\n" for n in range(30)), []
    for wave in "12":
        with open(run("assign", text, "--wave", wave)["output"], encoding="utf-8-sig") as file:
            rows = [row for row in csv.DictReader(file) if row["holdout"] == "true"]
        assert {row["offerId"] for row in rows} == {"a"}
        held_out.append([row["Email"] for row in rows])
    assert (
        held_out[0] == held_out[1] == [f"c{n}" for n in range(30) if api.score(customerId=f"c{n}")["holdout"]]
    )


@pytest.mark.parametrize("column", ["holdout", "offerLabel"])
def test_a_column_left_from_an_earlier_wave_is_not_written_twice(api, run, column):
    api.create({"a": {"label": "A"}}, control={"offerId": "a"})
    with pytest.raises(CommandError, match=f"{column}.*Remove or rename"):
        run("assign", f"Email,{column}\nc1,old\n")
    assert api.get("decisions")["data"] == []
