import csv
from collections import Counter

import pytest
from django.core.management import CommandError

from models_app.models import Arm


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


def assigned(run, text, *options):
    result = run("assign", text, *options)
    with open(result["output"], encoding="utf-8-sig") as file:
        return list(csv.DictReader(file)), " ".join(result["notes"])


def test_a_fixed_split_keeps_each_customers_offer_in_every_wave_until_it_is_withheld(api, run):
    guarded = {"unsubscribe": {"guardrail": {"limit": 0.01}}}
    api.create({"a": {}, "b": {}, "c": {}, "d": {"weight": 0}}, modelType="fixed_split", metrics=guarded)
    text = "Email\n" + "".join(f"c{n}\n" for n in range(60))

    def offers(wave):
        return [row["offerId"] for row in assigned(run, text, "--wave", wave)[0]]

    preview, first = run("assign", text, "--dry-run")["offers"], offers("1")
    assert (set(first), Counter(first), offers("2")) == (set("abc"), preview, first)
    Arm.objects.filter(offer_id="c").update(withheld_by="unsubscribe")
    assert {old for old, new in zip(first, offers("3"), strict=True) if old != new} == {"c"}
    assert "'c', which is withheld" in assigned(run, text, "--wave", "1")[1]


@pytest.mark.parametrize("policy", ["find_best", "fixed_split"])
def test_assign_sends_the_attributes_that_only_a_challenger_reads(api, run, policy):
    challenger = {"modelType": "auto", "personalizeBy": ["user.plan"]}
    api.create(modelType=policy, control={"policy": challenger, "share": 0.5})
    with pytest.raises(CommandError, match="needs one column of that name"):
        run("assign", "Email\nc1\n")
    rows, _ = assigned(run, "Email,User plan\n" + "".join(f"c{n},gold\n" for n in range(80)))
    assert len({(row["holdout"], row["offerId"]) for row in rows}) == 4
    assert [each["attributes"] for each in api.get("decisions?limit=100")["data"]] == [
        {"user.plan": "gold"}
    ] * 80
