"""All that a file leaves open is asked at once, and a model remembers the answers."""

import json
import shlex

import openpyxl
import pytest
from django.core.management import CommandError

from models_app.models import Decision, FileAnswers, Outcome
from tests.shop import WEEK_1, WEEK_2, shop_export
from tests.tables.test_history import saved, workbook
from tests.transfers.test_meaning import CLICK, table

LAYOUTS = {
    "commas": lambda text: text,
    "semicolons and a title": lambda text: "Report\r\n\r\n" + text.replace(",", ";").replace("\n", "\r\n"),
    "tabs in capitals": lambda text: (text.split("\n")[0].upper() + text[text.index("\n") :]).replace(
        ",", "\t"
    ),
    "workbook": lambda text: saved(workbook(Data=[line.split(",") for line in text.splitlines()])),
}


@pytest.fixture(params=LAYOUTS)
def saved_as(request):
    return lambda text: LAYOUTS[request.param](table(text))


@pytest.fixture
def refusal(run):
    def refusal(*arguments):
        with pytest.raises(CommandError) as refused:
            run(*arguments)
        return str(refused.value)

    return refusal


@pytest.fixture
def paste(printed):
    """Runs the command line that ends a refusal."""
    return lambda text: json.loads(printed(*shlex.split(text.splitlines()[-1])[1:]))


@pytest.fixture
def earned(api, run):
    api.create("a", rewardType="continuous")
    run("assign", "Email\n" + "".join(f"buyer{n}@example.com\n" for n in range(40)))
    return lambda: api.counts()["a"][1]


class TestOneRound:
    @pytest.mark.parametrize("delimiter", ",;\t")
    def test_a_shops_export_takes_one_refusal_and_next_weeks_takes_none(
        self, earned, refusal, paste, run, delimiter
    ):
        text = refusal("respond", shop_export(WEEK_1, delimiter=delimiter))
        assert all(
            name in text for name in ("'Financial Status'", "'Cancelled at'", "'Refunded Amount'", "--event")
        )
        assert not any(word in text for word in ("Tax", "Discount", "Shipping", "Billing"))
        assert (paste(text)["remembered"], earned()) == (False, 130)
        result = run("respond", shop_export(WEEK_2, first=10))
        assert (result["remembered"], earned()) == (True, 185)
        assert "Used the answers from" in result["notes"][0]

    def test_questions_of_every_kind_come_together(self, earned, refusal):
        rows = "buyer1@example.com;1.250;Ulm;01/02/2024;ok\nbuyer2@example.com;2.500;Bonn;03/02/2024;offen"
        text = refusal("respond", f"Käufer;Total;City;Date;Lage\n{rows}\n")
        assert "leaves 4 questions" in text
        assert text.endswith("--customer 'Käufer' --ignore-others --decimal comma --dates day-first")

    def test_users_text_stays_text_in_the_command_line(self, refusal, paste):
        text = refusal("import", "Ad,Sends,-n $(x) 'clicks'\nA,90,3\n")
        assert paste(text)["columns"]["reward"] == "-n $(x) 'clicks'"

    def test_one_answer_passes_over_the_other_columns_but_not_two_currencies(self, earned, refusal, run):
        orders = "Email,Total,Stage,Refunded,Currency / buyer1@,20,won,no,EUR / buyer2@,30,open,yes,"
        assert "EUR in row 2 and JPY" in refusal("respond", table(orders + "JPY"), "--ignore-others")
        run("respond", table(orders + "EUR"), "--ignore-others")
        assert earned() == 50


class TestWhatIsAsked:
    @pytest.mark.parametrize(
        ("text", "words"),
        [
            ("Ad,Impr.,Clicks (site),Clicks (all) / A,500,9,44 / B,500,21,25", "clicks (site)' could"),
            ("Ad,Impr.,Conversions,Conversions (SKAN) / A,500,0,4 / B,500,0,9", "conversions (skan)' could"),
            ("Ad,Impr.,Clicks,Kaufabschlüsse / A,500,30,4 / B,500,20,9", "kaufabschlüsse' could"),
            ("Ad,Impressions,Impressions (paid),Clicks / A,500,400,4 / B,500,100,9", "(paid)' could"),
            ("Campaign,Variant,Subject,Sends,Clicks / May,A,Hats,900,30 / June,A,Coats,700,5", "subject'"),
            ("Kampagne,Anzeigenname,Impressionen,Klicks / C,Uno,900,30 / C,Dos,800,50", "anzeigenname'"),
            ("Ad,Sends,Clicks / May,300,9 / A,100,4 / B,200,5 / June,90,3 / C,50,1 / D,40,2", "sums of"),
            ("Lv,Ad,Sends,Clicks / Set,G,30,9 / Set,H,9,3 / Ad,A,10,4 / Ad,C,9,3 / Ad,B,20,5", "lv=ad"),
        ],
    )  # fmt: skip
    def test_two_readings_of_a_report_are_never_settled_silently(self, refusal, saved_as, text, words):
        assert words in refusal("import", saved_as(text)).lower()

    def test_likely_columns_are_named_in_any_language_and_a_rate_is_not(self, refusal, paste, saved_as):
        text = refusal(
            "import", saved_as("Anuncio,Proporção,Impresiones,Fração,Conversões / A,3%,900,0.03,27")
        )
        assert not any(word in text.lower() for word in ("proporção", "fração"))
        assert paste(text)["arms"] == {"A": {"pulls": 900, "totalReward": 27}}

    def test_taxes_and_discounts_are_not_asked_about(self, earned, run, saved_as):
        text = "Email,Order ID,Total,Discount Amount,Tax 1 Value,Lineitem taxable"
        run("respond", saved_as(f"{text} / buyer1@,7,12,0,1.5,true / buyer2@,8,38,5,,false"))
        assert earned() == 50

    @pytest.mark.parametrize(
        ("column", "answer"),
        [
            ("Lage,abgeschlossen,widerrufen", "Lage=abgeschlossen"),
            ("Peruutettu,,2026-05-01", "Peruutettu=no"),
            ("Status,1,4", "Status=1"),
        ],
    )
    def test_an_orders_state_is_asked_about_in_any_words(
        self, earned, refusal, run, saved_as, column, answer
    ):
        heading, good, bad = column.split(",")
        file = saved_as(f"Email,Total,Date,{heading} / buyer1@,20,TODAY,{good} / buyer2@,30,TODAY,{bad}")
        assert f"'{heading}' is".lower() in refusal("respond", file).lower()
        run("respond", file, "--only", answer)
        assert earned() == 20

    def test_unknown_words_in_a_list_of_ids_make_nobody_a_clicker(self, sent, refusal, run, saved_as):
        rewards, file = sent(), saved_as("Email,Aktion / a@,angeklickt / b@,ungeöffnet / c@,ungeöffnet")
        assert "not every row reports click" in refusal("respond", file, *CLICK)
        run("respond", file, *CLICK, "--only", "Aktion=angeklickt")
        assert rewards() == {"a": 1}

    @pytest.mark.parametrize(("answer", "total"), [("per-row", 25), ("per-order", 15)])
    def test_equally_priced_items_of_one_order_are_asked_about(self, earned, refusal, run, answer, total):
        text = table("Email,Order ID,SKU,Amount / buyer1@,1,hat,10 / buyer1@,1,cap,10 / buyer2@,2,hat,5")
        assert "--amounts" in refusal("respond", text)
        for _ in range(2):
            run("respond", text, "--amounts", answer)
        assert earned() == total

    @pytest.mark.parametrize("dates", [("", "", ""), (",Date", ",SOON+00:00", ",SOON+00:00")])
    def test_orders_that_were_stored_without_their_ids_count_once_with_them(
        self, earned, run, refusal, dates
    ):
        first = table("Name,Email,Total{} / #1,buyer1@,20{} / #2,buyer2@,30{}".format(*dates))
        run("respond", first)
        longer = first + table(f"#3,buyer1@,20{dates[1]} / #4,buyer2@,5{dates[1]}")
        assert "--event Name" in refusal("respond", longer)
        for _ in range(2):
            run("respond", longer, "--event", "Name")
        assert earned() == 75

    @pytest.mark.parametrize(
        ("text", "guess"),
        [
            ("Email,Total,Estado / buyer1@,20,devuelto", "--only Estado=VALUE"),
            ("Email,Total,Status / buyer1@,20,Completed / buyer2@,5,Draft", "--only Status=completed"),
            ("Email,Total,Status / buyer1@,20,paid / buyer2@,5,to be paid", "--only Status=paid"),
            ("Email,Summe,MwSt / buyer1@,20,3.5", "--reward COLUMN --outcome convert"),
            ("Order Status,Email (Billing),Total / paid,buyer1@,20", "--customer 'Email (Billing)'"),
        ],
    )
    def test_a_guess_is_made_only_on_evidence(self, earned, refusal, text, guess):
        line = refusal("respond", table(text), "--outcome", "convert").splitlines()[-1]
        assert set(shlex.split(guess)) <= set(shlex.split(line))

    def test_a_tills_export_is_matched_by_address_and_its_refunds_are_negative(self, earned, run):
        text = "Customer ID,Customer Email,Event,Amount / cus_1,buyer1@,Payment,20 / cus_1,buyer1@,Refund,-5"
        run("respond", table(text), "--map", "Payment=convert")
        assert earned() == 15

    def test_an_event_logs_unknown_dates_are_asked_about(self, sent, refusal):
        sent()
        assert "--time Zeitpunkt" in refusal("respond", table("Email,Event,Zeitpunkt / a@,CLICK,2021-05-01"))

    def test_a_control_row_of_zeros_makes_no_sum(self, run):
        assert len(run("import", table("Ad,Sends,Clicks / A,900,30 / B,900,30 / Control,0,0"))["arms"]) == 3

    def test_the_list_of_a_wave_of_one_is_not_taken_for_its_click(self, api, run, refusal):
        api.create()
        run("assign", "Email\nann\n")
        assert "1 of 1 recipients" in refusal("respond", "Email\nann\n", *CLICK)
        assert run("respond", "Email,Clicked\nann,yes\n")["recorded"] == 1

    def test_a_mail_tools_events_are_understood_or_mapped(self, sent, run, saved_as):
        rewards, file = sent(), saved_as("Email,Event / a@,Clicked Email / b@,Tapped / c@,Received Email")
        assert "--map" in run("respond", file)["notes"][0]
        assert rewards() == {"a": 1}
        run("respond", file, "--map", "tapped=click")
        assert rewards() == {"a": 1, "b": 1}


class TestRemembering:
    ORDERS = "Email,Total,Status,Cancelled at / buyer1@,20,paid, / buyer2@,30,held,"

    def test_a_state_or_a_warning_that_is_new_is_asked_about(self, earned, run, refusal):
        run("respond", table(self.ORDERS), "--only", "Status=paid", "--ignore-others")
        text = refusal("respond", table(f"{self.ORDERS} / buyer3@,5,settled, / buyer4@,6,paid,2026-05-01"))
        assert all(
            words in text for words in ("'settled' for the first time", "'Cancelled at=no'", "--afresh")
        )
        assert earned() == 20

    def test_a_column_that_was_not_in_question_is_not_ignored_next_time(self, earned, run, refusal):
        orders = "Email,Total,Lage,Kanal / buyer1@,20,gut,web / buyer2@,30,{},laden"
        run("respond", table(orders.format("gut")), "--ignore-others")
        text = refusal("respond", table(orders.format("zurück")))
        assert ("'Lage'" in text, "'Kanal'" in text) == (True, False)

    def test_an_undo_forgets_the_answers_that_came_with_its_file(self, earned, run, printed, api):
        orders = table("Email,Total,Shipping / buyer1@,20,3")
        printed("respond", "--undo", run("respond", orders, "--reward", "Shipping")["listId"], "--model", "m")
        assert (run("respond", orders)["remembered"], earned()) == (False, 20)
        repair = run("import", "Ad,Sends,Sales,Cost\na,9,5,2\n", "--reward", "Cost", "--add")["repairId"]
        api.post(f"repairs/{repair}/undo")
        assert not FileAnswers.objects.exists()

    def test_erasure_forgets_answers_that_name_the_customer(self, earned, run, api):
        run("respond", table("Email,Total,Login / buyer1@,20,Ann / buyer2@,5,Bob"), "--only", "Login=Ann")
        api.ok("POST", "customers/erase", {"customerIds": ["Bob"]})
        assert not FileAnswers.objects.exists()

    def test_a_rule_that_picked_a_wave_is_not_used_for_the_next(self, api, run):
        api.create()
        run("assign", "id,Area\n1,north\n2,south\n", "--only", "Area=north")
        assert run("assign", "id,Area\n3,north\n4,south\n")["rows"] == 2

    def test_a_dry_run_leaves_no_answers_and_new_ones_overrule_the_old(self, earned, run, refusal):
        run("respond", table(self.ORDERS), "--only", "Status=paid", "--dry-run")
        assert not FileAnswers.objects.exists()
        run("respond", table(self.ORDERS), "--only", "Status=paid")
        assert "'Status'" in refusal("respond", table(self.ORDERS), "--afresh")
        assert run("respond", table(self.ORDERS), "--only", "Status=held")["only"] == ["Status=held"]

    def test_answers_hold_for_one_model_and_its_headings_in_any_order(self, run, refusal):
        run("import", "Ad,Sends,Clicks,Orders\nA,90,9,1\n", "--reward", "Orders")
        assert run("import", "ORDERS;ad;clicks;sends\n2;A;8;80\n", "--add")["arms"]["A"]["totalReward"] == 2
        assert "could each" in refusal("import", "Ad,Sends,Clicks,Orders,Day\nA,90,9,1,1\n", "--add")
        with pytest.raises(CommandError, match="could each"):
            run("import", "Ad,Sends,Clicks,Orders\nA,90,9,1\n", model="other")

    def test_an_outcome_is_remembered_only_with_a_column_for_it(self, sent, run, refusal):
        sent()
        run("respond", table("Email / a@example.com"), *CLICK)
        assert "Set --outcome" in refusal("respond", table("Email / b@example.com"))
        run("respond", table("Email,Opens,Clicks / a@,1,1"), *CLICK)
        assert run("respond", table("Email,Opens,Clicks / b@,1,0"))["outcome"] == "click"

    def test_a_rule_that_picks_a_week_or_a_customer_is_not_kept(self, sent, run):
        sent()
        rules = ["--only", "Week=1", "--only", "Email=a@example.com"]
        run("respond", table("Email,Week,Clicks / a@,1,1 / b@,2,1"), *rules)
        assert not FileAnswers.objects.exists()

    def test_a_code_page_is_not_used_for_a_file_in_utf8(self, run):
        run("import", "Ad,Sends,Clicks\nZniżka,9,1\n".encode("cp1250"), "--encoding", "cp1250")
        for encoding in ("cp1250", "utf-8"):
            assert list(run("import", "Ad,Sends,Clicks\nŁadny,9,1\n".encode(encoding), "--add")["arms"]) == [
                "Ładny"
            ]


class TestCells:
    def test_a_percentage_is_a_share_of_the_pulls_in_any_format(self, run, refusal):
        book = workbook(Data=[["Ad", "Impressions", "CTR"], ["A", 1000, 0.03]])
        book["Data"]["C2"].number_format = "0.0%"
        for file in (saved(book), "Ad,Impressions,CTR\nA,1000,3%\n", "Ad;Impressions;CTR\nA;1.000;3,0 %\n"):
            assert run("import", file, "--reward", "CTR", "--dry-run")["arms"]["A"]["totalReward"] == 30
        assert "is a rate" in refusal("import", "Ad,Impressions,CTR\nA,1000,0.03\n", "--reward", "CTR")

    @pytest.mark.parametrize("command", ["import", "assign", "respond", "evaluate"])
    def test_every_reader_asks_about_hidden_rows(self, api, folder, printed, command):
        api.create()
        rows = [[f"c{n}", "ab"[n % 2], n % 2, 0.5] for n in range(4)]
        book = workbook(Data=[["Email", "Offer", "Clicked", "Propensity"], *rows])
        book["Data"].row_dimensions[4].hidden = True
        book.save(folder / "in.xlsx")
        line = (
            ["--log", "in.xlsx", "--policy", "uniform"]
            if command == "evaluate"
            else ["in.xlsx", "--model", "m"]
        )
        with pytest.raises(CommandError, match=r"(?s)hidden rows, from row 4.*--hidden skip"):
            printed(command, *line)
        assert not Decision.objects.exists()
        for answer, skipped in (("skip", [4]), ("read", [])):
            more = {"import": ["--pulls", "none", "--replace"], "respond": ["--everyone"]}.get(command, [])
            result = json.loads(printed(command, *line, *more, "--json", "--hidden", answer))
            assert [row["row"] for row in result["skipped"]] == skipped
            if command == "assign":
                assert openpyxl.load_workbook(result["output"]).active.max_row == 5 - len(skipped)

    @pytest.mark.parametrize("encoding", ["cp1250", "cp932", "utf-8"])
    def test_a_list_goes_out_as_it_came_in_and_formulas_stay_text(self, api, run, folder, encoding):
        api.create("a")
        row = f"c1;{'太郎' if encoding == 'cp932' else 'Łukasz'};+48601234567;+1 (555) 010-2000;-"
        run("assign", f"Email;Total;Phone;Fax;x;y;z\n{row};+1+1;@a\n".encode(encoding), "--output", "out.csv")
        header, written = (folder / "out.csv").read_bytes().decode(encoding).splitlines()
        assert (header[:12], written[: len(row) + 13]) == ("Email;Total;", f"{row};'+1+1;'@a;a;")

    def test_a_label_that_the_code_page_lacks_brings_utf8(self, api, run, folder):
        api.create({"a": {"label": "送料"}})
        run("assign", "id,Name\n1,Łukasz\n".encode("cp1250"), "--encoding", "cp1250", "--output", "out.csv")
        assert all(word in (folder / "out.csv").read_text("utf-8-sig") for word in ("Łukasz", "送料"))

    def test_rows_are_numbered_as_in_a_spreadsheet(self, refusal):
        assert "Row 4, column" in refusal("import", '"A\ntitle"\nAd,Sends,Clicks\n"a\nb\nc",9,1\nd,x,1\n')
        assert not Outcome.objects.exists()
