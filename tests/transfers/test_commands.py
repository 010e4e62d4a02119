"""import, assign, respond, export and evaluate, as they are typed."""

import csv
import gzip
import json
from collections import Counter
from datetime import timedelta

import openpyxl
import pytest
from django.core.management import CommandError

from models_app.core import clock
from models_app.models import AlgorithmModel, Decision, Outcome
from models_app.serving.score import score
from tests.support import pass_time, wait_out_silence

TOTALS = "Variant,Sends,Clicks\na,100,30\nb,100,5\n"
DAY = 86_400


@pytest.fixture
def assign(run):
    def assign(count, *options):
        text = "Email,Name\n" + "".join(f"c{n},Name {n}\n" for n in range(count))
        return rows_of(run("assign", text, *options)["output"])

    return assign


def rows_of(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def listing(*numbers):
    return "email\n" + "".join(f"c{n}\n" for n in numbers)


def totals(api, model="m"):
    return tuple(map(sum, zip(*api.counts(model).values(), strict=True)))


class TestImport:
    def test_it_creates_a_binary_model_that_counts_silence(self, run, api):
        result = run("import", "Report\n" + TOTALS + "Total,200,35\n")
        assert result["arms"] == {
            "a": {"pulls": 100, "totalReward": 30},
            "b": {"pulls": 100, "totalReward": 5},
        }
        assert [row["reason"] for row in result["skipped"]] == ["title", "total"]
        assert api.counts() == {"a": (100, 30), "b": (100, 5)}
        assert api.get()["config"]["rewardWaitSeconds"] == 10

    def test_the_same_file_twice_changes_nothing_until_a_reset(self, run, api):
        run("import", TOTALS)
        for options in ([], ["--add"], ["--replace"]):
            assert run("import", TOTALS, *options)["status"] == "unchanged"
        assert totals(api) == (200, 35)
        api.post("reset-learning")
        assert run("import", TOTALS)["status"] == "added"
        assert totals(api) == (200, 35)

    def test_another_file_must_be_added_or_replace_and_keeps_live_pulls(self, run, api):
        run("import", TOTALS)
        api.respond(api.score(offerIds=["b"]))
        other = "Variant,Sends,Clicks\na,10,1\nc,10,2\n"
        with pytest.raises(CommandError, match=r"--add.*--replace"):
            run("import", other)
        run("import", other, "--add")
        assert api.counts() == {"a": (110, 31), "b": (101, 6), "c": (10, 2)}
        run("import", other, "--replace")
        assert api.counts() == {"a": (10, 1), "b": (1, 1), "c": (10, 2)}
        run("import", TOTALS, "--add")
        assert totals(api) == (221, 39)

    def test_its_snapshot_undoes_it(self, run, api):
        api.create({"a": {"pulls": 5, "totalReward": 1}})
        api.post("restore", snapshotId=run("import", TOTALS, "--add")["snapshotId"])
        assert api.counts() == {"a": (5, 1), "b": (0, 0)}

    def test_a_dry_run_a_bad_row_or_a_crash_leaves_nothing(self, run, monkeypatch):
        assert run("import", TOTALS, "--dry-run")["arms"]["a"]["pulls"] == 100
        with pytest.raises(CommandError, match="Row 4"):
            run("import", TOTALS + "c,x,1\n")
        monkeypatch.setattr("models_app.transfers.imports.Recording.finish", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            run("import", TOTALS)
        assert not AlgorithmModel.objects.exists()

    def test_notes_name_options_and_errors_in_json_name_its_keys(self, run):
        assert run("import", "ad,click\na,1\n")["notes"][0].endswith("set --pulls.")
        with pytest.raises(CommandError, match=r"modelState\.arms\.reward\.pulls"):
            run("import", json.dumps({"modelState": {"arms": {"reward": {"pulls": -1}}}}))

    def test_amounts_keep_their_spread(self, run, api):
        run("import", "offer,clicks,revenue\na,1,3\na,1,$4.00\na,0,\n", "--continuous")
        arm = api.get()["modelState"]["arms"]["a"]
        assert (arm["pulls"], arm["totalReward"], arm["totalSquaredReward"]) == (3, 7, 25)

    def test_a_terminal_gets_names_as_text(self, folder, printed):
        (folder / "in.csv").write_text("ad,sends,clicks\n[/bold]\x1b[31m,9,1\n" + "b,1\n" * 50)
        assert "[/bold]\\x1b[31m" in printed("import", "in.csv", "--model", "m")


class TestCampaign:
    def test_assigning_today_and_uploading_clicks_tomorrow_needs_no_worker(self, assign, run, api):
        api.create()
        rows = assign(40)
        assert list(rows[0]) == ["Email", "Name", "offerId", "recommendationId"]
        pass_time(DAY)
        result = run("respond", listing(0, 1, 2, 2, 99), "--outcome", "click")
        assert (result["recorded"], result["duplicate"], result["unmatched"]) == (3, 1, 1)
        assert [(problem["row"], problem["id"]) for problem in result["problems"]] == [(6, "c99")]
        sent, clicked = (Counter(row["offerId"] for row in part) for part in (rows, rows[:3]))
        assert api.counts() == {offer: (sent[offer], clicked[offer]) for offer in "ab"}

    def test_the_same_list_gets_the_same_answers_unless_it_is_a_new_wave(self, assign, api):
        api.create()
        assert assign(20) == assign(20)
        assert Decision.objects.count() == 20
        assign(20, "--wave", "2")
        assert Decision.objects.count() == 40

    def test_a_wave_is_not_swayed_by_its_own_silence(self, assign, api, monkeypatch):
        def score_slowly(*arguments, **options):
            wait_out_silence()
            return score(*arguments, **options)

        api.create({"a": {"pulls": 10, "totalReward": 5}, "b": {"pulls": 10, "totalReward": 4}}, epsilon=0)
        monkeypatch.setattr("models_app.transfers.assign.score", score_slowly)
        assert {row["offerId"] for row in assign(30)} == {"a"}
        assert api.counts()["a"][0] > 30

    def test_auto_holds_an_unreported_wave_against_no_offer_even_without_a_worker(self, assign, api):
        arms = {"a": {"pulls": 200, "totalReward": 40}, "b": {"pulls": 200, "totalReward": 10}}
        api.create(arms, modelType="auto")
        assign(1500)
        pass_time(DAY)
        offers = [row["offerId"] for row in assign(100, "--wave", "2")]
        assert api.counts()["a"][0] > 1500
        assert offers.count("a") > 85

    def test_overlapping_lists_count_once_however_they_name_the_decision(self, assign, run, api):
        api.create(rewardType="continuous")
        rows = assign(10)
        assert run("respond", "email,revenue\n,$\nc0,10\nc1,5.5\n")["rows"] == 2
        by_id = (
            f"recommendationId,value\n{rows[1]['recommendationId']},5.5\n{rows[2]['recommendationId']},2\n"
        )
        pass_time(DAY)
        assert run("respond", by_id, "--outcome", "convert")["duplicate"] == 1
        assert totals(api) == (10, 17.5)

    def test_order_ids_tell_a_second_purchase_from_a_repeated_row(self, assign, run, api):
        api.create(rewardType="continuous")
        assign(2)
        orders = "email,Order ID,revenue\nc0,1,10\nc0,2,10\n"
        run("respond", orders)
        assign(1, "--wave", "2")
        assert run("respond", orders + "c0,3,1\n", "--wave", "2")["recorded"] == 1
        assert totals(api)[1] == 21

    def test_a_second_amount_with_no_order_id_is_refused_in_a_tables_words(self, assign, run, api):
        api.create(rewardType="continuous")
        assign(1)
        (problem,) = run("respond", "email,revenue\nc0,10\nc0,20\n")["problems"]
        assert problem["message"].endswith("give it its own order id.")

    @pytest.mark.parametrize(
        ("second", "options", "clicks"),
        [
            ((0, 1, 2), [], 3),  # the first list again
            ((0, 1), [], 3),  # a part of it
            ((0, 1, 2, 5), ["--repeats", "old"], 4),  # cumulative
            ((0, 5, 6), [], 6),  # about the second wave alone
            ((0, 1, 2), ["--repeats", "new"], 6),
            ((0, 5, 6), ["--repeats", "old"], 5),
        ],
    )
    def test_a_list_after_a_second_wave_does_not_recount_the_first(
        self, assign, run, api, second, options, clicks
    ):
        api.create()
        assign(10)
        run("respond", listing(0, 1, 2), "--outcome", "click")
        assign(11)
        pass_time(DAY)
        result = run("respond", listing(*second), "--outcome", "click", *options)
        assert run("respond", listing(*second), "--outcome", "click", *options)["recorded"] == 0
        assert totals(api) == (21, clicks)
        assert bool(result["notes"]) != bool(options)

    def test_a_time_picks_the_wave_and_beats_a_late_upload(self, assign, run, api):
        api.create()
        (first,) = assign(1)
        clicked = clock.iso(clock.utcnow() + timedelta(hours=1))
        with clock.shifted(DAY):
            assign(1, "--wave", "2")
        with clock.shifted(30 * DAY):
            assert run("respond", f"email,Clicked at\nc0,{clicked}\n", "--outcome", "click")["recorded"] == 1
            assert run("respond", listing(0), "--outcome", "convert", "--everyone", "--wave", "2")[
                "ignoredBecause"
            ] == {"late": 1}
        assert Outcome.objects.get(name="click").decision_id.hex == first["recommendationId"]

    @pytest.mark.parametrize("heading", ["Clicked", "Clicks", "reward", "Opens"])
    def test_a_report_of_every_recipient_counts_only_those_who_did(self, assign, run, api, heading):
        api.create(rewardWaitSeconds=None)
        assign(3)
        run("respond", f"email,{heading}\nc0,yes\nc1,0\nc2,\n")
        assert totals(api) == (3, 1)
        run("respond", f"email,{heading}\nc0,yes\nc1,1\nc2,\n")
        assert totals(api) == (3, 2)

    def test_the_named_outcome_picks_its_column_and_rows_keep_their_own_names(self, assign, run, api):
        api.create()
        assign(4)
        run("respond", "email,Opens,Clicks\nc0,2,3\nc1,1,0\n", "--outcome", "click")
        result = run("respond", "email,Event\nc2,Clicked\nc3,Bounced\n", "--outcome", "click")
        assert result["rejected"] == 1
        assert totals(api)[1] == 2

    @pytest.mark.parametrize(
        ("heading", "cells", "outcome", "option"),
        [
            ("Outbound clicks", ("2", "0"), "click", "--reward"),
            ("Clicked URL", ("https://shop.example/a", ""), "click", "--reward"),
            ("Engaged", ("1", ""), "click", "--reward"),
            ("Hat reagiert", ("ja", "nein"), "click", "--reward"),
            ("Visited the shop", ("x", ""), "click", "--reward"),
            ("Gekauft am", ("14.03.2099", ""), "accept", "--reward"),
            ("Stage", ("Clicked", "Sent"), "click", "--outcome-column"),
            ("Status", ("Clicked", "Opened"), "click", "--outcome-column"),
        ],
    )
    def test_a_column_that_says_who_did_not_is_never_passed_over(
        self, assign, run, api, heading, cells, outcome, option
    ):
        api.create()
        assign(3)
        text = f"email,{heading}\nc0,{cells[0]}\nc1,{cells[1]}\n"
        with pytest.raises(CommandError, match=f"not every row reports .*{heading}"):
            run("respond", text, "--outcome", outcome)
        assert run("respond", text, "--outcome", outcome, option, "none", "--dry-run")["recorded"] == 2
        run("respond", text, "--outcome", outcome, option, heading)
        assert totals(api)[1] == 1

    def test_a_list_of_clickers_may_have_other_columns(self, assign, run, api):
        api.create()
        assign(3)
        text = "email,Clicked URL,Status,VIP\nc0,/a,Subscribed,no\nc1,/b,Cleaned,yes\n"
        assert run("respond", text, "--outcome", "click")["recorded"] == 2

    def test_a_tab_separated_list_named_csv_gets_commas(self, run, api):
        api.create()
        assert rows_of(run("assign", "email\tname\nann\tAnn, A\n")["output"])[0]["name"] == "Ann, A"

    def test_a_dry_run_or_a_bad_row_stores_nothing(self, assign, run, api):
        api.create()
        assert run("assign", listing(*range(9)), "--dry-run")["rows"] == 9
        with pytest.raises(CommandError, match="Row 11, column 'email'"):
            run("assign", listing(*range(9), "x" * 300))
        assert not Decision.objects.exists()
        assign(9)
        result = run("respond", listing(*range(9), 0), "--outcome", "click", "--everyone", "--dry-run")
        assert (result["recorded"], result["duplicate"]) == (9, 1)
        with pytest.raises(CommandError, match="Row 11"):
            run("respond", "email,clicked\n" + "c0,1\n" * 9 + "c1,maybe\n")
        with pytest.raises(CommandError, match="Set --outcome"):
            run("respond", listing(0))
        assert not Outcome.objects.exists()

    def test_cells_go_back_as_text_and_ids_survive(self, run, api):
        api.create({"=offer": {"label": "Hello"}})
        text = "id;note\n007;=1+1\n+4470;-5\n"
        with open(run("assign", text)["output"]) as file:
            written = file.read()
        assert [line.split(";")[:3] for line in written.splitlines()[1:]] == [
            ["007", "'=1+1", "'=offer"],
            ["+4470", "-5", "'=offer"],
        ]
        with pytest.raises(CommandError, match="looks assigned"):
            run("assign", written)
        by_customer = written.replace("recommendationId", "other")
        assert (
            run("respond", by_customer, "--outcome", "click", "--everyone", "--ignore-others")["recorded"]
            == 2
        )
        run("assign", text, "--output", "out.xlsx")
        row = openpyxl.load_workbook("out.xlsx").active[2]
        assert [(cell.value, cell.data_type) for cell in row[:3]] == [
            ("007", "s"),
            ("=1+1", "s"),
            ("=offer", "s"),
        ]
        assert row[4].value == "Hello"


class TestExport:
    @pytest.fixture
    def busy(self, api):
        """A model with an opening balance, and a decision of every fate."""
        arms = {
            "=a": {"pulls": 9, "totalReward": 1.234, "label": "Ä"},
            "b": {"prior": {"alpha": 2, "beta": 3}},
        }
        api.create(arms | {"c": {}}, modelType="thompson_bandit", rewardWaitSeconds=None, stickySeconds=5)
        for decision in api.score_many(12, offerIds=["=a", "b"], attributes={"n": [1]}):
            api.respond(decision)
        api.respond(api.score(offerIds=["c"]))
        api.post("reset-offer", offerId="c")
        api.respond(api.score(), "not_presented")
        api.respond(api.score(customerId="@bot"))
        api.post("retractions", customerIds=["@bot"])
        api.score()
        api.respond(customerId="walk-in", offerId="c", idempotencyKey="k", modelKey="m", outcome="dismiss")
        api.score()
        api.patch("arms/c", status="retired")

    def test_a_model_imports_unchanged(self, busy, run, printed, api):
        exported = printed("export", "m")
        run("import", exported, model="copy")
        assert run("import", exported, model="copy")["status"] == "unchanged"
        for field in ("modelType", "status", "config", "modelState"):
            assert api.get(model="copy")[field] == api.get()[field]

    @pytest.mark.parametrize("what", ["arms", "decisions"])
    def test_a_table_imports_to_the_same_counts(self, busy, run, printed, api, what):
        run("import", printed("export", "m", "--what", what), model="copy")
        assert api.counts("copy") == {offer: pytest.approx(counts) for offer, counts in api.counts().items()}

    def test_decisions_hold_what_recomputes_the_counts(self, busy, printed, api):
        export = json.loads(printed("export", "m", "--what", "decisions", "--json"))
        rows = export["openingBalances"] + export["decisions"]
        for offer, counts in api.counts().items():
            sums = [sum(row[name] for row in rows if row["offerId"] == offer) for name in ("pulls", "reward")]
            assert sums == pytest.approx(counts)
        first = export["decisions"][0]
        assert (first["eligibleOffers"], first["attributes"]) == (["=a", "b"], {"n": [1]})
        assert first["decidedAt"] == clock.iso(Decision.objects.get(pk=first["recommendationId"]).decided_at)
        assert {row["leftOut"] for row in export["decisions"]} == {
            None,
            "reset",
            "not_presented",
            "retracted",
            "awaiting",
        }

    def test_decisions_hold_the_pulls_that_belong_to_no_offer(self, run, printed, api):
        run("import", json.dumps({"modelState": {"arms": {"a": {"pulls": 4}}, "totalPulls": 10}}))
        assert json.loads(printed("export", "m", "--what", "decisions", "--json"))["excessPulls"] == 6
        table = printed("export", "m", "--what", "decisions")
        rows = csv.DictReader(table.splitlines())
        assert [(row["kind"], row["excessPulls"]) for row in rows] == [("opening", ""), ("excess", "6")]
        assert run("import", table, model="copy")["arms"] == {"a": {"pulls": 4, "totalReward": 0}}

    def test_snapshots_can_be_gzipped(self, busy, printed):
        printed("export", "m", "--what", "snapshots", "--output", "s.csv.gz")
        with gzip.open("s.csv.gz", "rt") as file:
            first = next(csv.DictReader(file))
        assert (first["reason"], first["offerId"]) == ("reset-offer", "'=a")


class TestEvaluate:
    def test_the_ledger_and_its_export_give_the_same_estimate(self, api, printed):
        api.create("abc", epsilon=0.9, decayRate=0)
        for decision in api.score_many(150) + api.score_many(150, offerIds=["a", "b"]):
            if decision["offerId"] == "a":
                api.respond(decision)
        assert "not counted yet" in printed("evaluate", "--model", "m", "--policy", "uniform")
        wait_out_silence()
        ledger = json.loads(printed("evaluate", "--model", "m", "--policy", "uniform", "--json"))
        printed("export", "m", "--what", "decisions", "--output", "log.csv")
        log = json.loads(printed("evaluate", "--log", "log.csv", "--policy", "uniform", "--json"))
        assert (ledger["rows"], ledger["reliable"]) == (300, True)
        assert ledger["interval"][0] < (1 / 3 + 1 / 2) / 2 < ledger["interval"][1]
        assert all(log[name] == ledger[name] for name in ("rows", "ips", "snips", "interval"))

    def test_another_systems_log_has_every_offer_eligible(self, folder, printed):
        (folder / "log.csv").write_text(
            "item_id;click;propensity_score\n1;1;0,8\n1;0;0,8\n2;1;0,2\nTotal;2;1,8\n"
        )
        result = json.loads(printed("evaluate", "--log", "log.csv", "--policy", "uniform", "--json"))
        assert (result["rows"], result["ips"]) == (3, pytest.approx(3.125 / 3))
        assert "cannot be trusted" in printed("evaluate", "--log", "log.csv", "--policy", "offer:2")
        with pytest.raises(CommandError, match="'9' was eligible"):
            printed("evaluate", "--log", "log.csv", "--policy", "offer:9")

    def test_a_propensity_of_zero_is_refused_by_row(self, folder, printed):
        (folder / "log.csv").write_text("offer,reward,propensity\na,1,0\n")
        with pytest.raises(CommandError, match="Row 2, column 'propensity'"):
            printed("evaluate", "--log", "log.csv", "--policy", "uniform")
