"""Exports in the manner of mail tools, shops and ad platforms: read right, or Kaireon asks."""

import csv
from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest
from django.core.management import CommandError

from models_app.core import clock
from models_app.models import Decision, Outcome

CLICK = ("--outcome", "click")


def table(text):
    """Rows are parted by " / ", "a@," is an address, and SOON and TODAY are just after the send."""
    soon = clock.utcnow() + timedelta(seconds=30)
    text = text.replace("SOON", f"{soon:%Y-%m-%d %H:%M:%S}").replace("TODAY", f"{soon:%Y-%m-%d}")
    return text.replace(" / ", "\n").replace("@,", "@example.com,") + "\n"


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Email,Link clicks / a@,1 / b@,", CLICK),
        ("Email,Clicked at / a@,SOON / b@,", CLICK),
        ("Email,Opened at,First click date / a@,SOON,SOON / b@,SOON,", CLICK),
        ("Email,Purchased / a@,TODAY / b@, / c@,2021-05-01", ()),
        ("Email,Opens,Total Clicks / a@,1,2 / b@,3,0", CLICK),
        ("Email,Clicked a link?,VIP / a@,Yes,no / b@,No,yes", CLICK),
        ("EmailAddress,uniqueClicks,Click rate / a@,1,50% / b@,0,0%", ()),
        ("E-Mail,Geklickt / a@,ja / b@,nein", CLICK),
        ("Email,Variant,Clicks / a@,Version 2,1 / b@,Version 1,0", ()),
        ("Email,Event,Bot Click / a@,click,False / b@,click,True", ("--only", "Bot Click=no")),
        ("Email,Event,URL / a@,Clicked,https://shop.example / b@,Bounced,", ()),
        ("Email,Phone,Clicks / A@EXAMPLE.com,5551234567,1 / b@,,0", ()),
        ("Email,Clicked at / a@,2021-05-01 10:00 / a@,SOON / b@,2021-05-01 10:00", CLICK),
        ("Email,Last name,Gender,Bounced / a@,,F,0", CLICK),
        ("Email,Clicks,Company,Unsubscribed / a@,1,Robot Inc,no / a@,1,Robot Inc,yes", ()),
        ("Email,Newsletter / a@,Unsubscribed", CLICK),
        ("Email,Event / a@,Clicked / a@,Unsubscribed / b@,Spam complaint / c@,Refunded", ()),
        ("Email,Clicks,Gold card / a@,1,no / a@,1,yes / b@,0,yes / c@,0,no", ()),
    ],
)
def test_only_the_customer_who_clicked_is_a_success(sent, run, text, options):
    rewards = sent()
    run("respond", table(text), *options)
    assert rewards() == {"a": 1}


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("Email,Opens,Total Clicks / a@,1,2 / b@,3,0", (), "'Opens' and 'Total Clicks' could each"),
        ("Email,Opens,Clicks on the offer / a@,1,2 / b@,3,0", (), "could each be the reward"),
        ("Email,Event,Bot Click / a@,click,True / b@,click,False", (), "'Bot Click=no'"),
        ("Email,Bot Click / a@,True / b@,False", CLICK, "'Bot Click=no'"),
        ("Email,Event,Scripted / a@,click,True / b@,click,False", (), "'Scripted' is"),
        ("Email,Clicks,Source / a@,1,human / b@,1,bot", (), "Source=human"),
        ("Email,Clicks,Verified clicks / a@,1,1 / b@,1,0", (), "'Verified clicks=yes'"),
        ("Email,No click / a@,TRUE / b@,FALSE", CLICK, "not every row reports click"),
        ("Email,Last clicked / a@,SOON / b@,Never", CLICK, "'Last clicked=yes'"),
        ("Email,Stato / a@,cliccato / b@,inviato", CLICK, "Stato=VALUE"),
        ("Email,Opens / a@,2 / b@,1", CLICK, "no column for click"),
        ("Email,Clicks,Bot / a@,1,no", ("--only", "Bot=nope"), "No row has 'Bot=nope'"),
        ("Email,Timestamp / a@,SOON / b@,", CLICK, "not every row reports click"),
        ("Email,Delivery / a@,Opened / b@,Opened", CLICK, "not every row reports click"),
        ("Email,Clicked,NHI / a@,1,0 / b@,1,1 / c@,0,0", (), "'NHI' is"),
        ("Email,Clicked at,Filtered / a@,SOON, / b@,SOON,Yes", CLICK, "'Filtered' is"),
        ("Email,Button / a@,Shop now / b@,", CLICK, "Button=shop now"),
        ("Email,Button" + "".join(f" / a@,Hat {n}" for n in range(20)) + " / b@,", CLICK, "Button=yes"),
        ("Email,Engagements / a@,0 / b@,0", CLICK, "Engagements=yes"),
        ("Email,Opened at / a@,SOON / b@,SOON", CLICK, "no column for click"),
        ("Email,Bounce reason / a@,Mailbox full / b@,Blocked", CLICK, "no column for click"),
        ("Email,Did / a@,Unsubscribed / b@,Unsubscribed", CLICK, "--outcome-column Did"),
        ("Email,Clicks,Last click / a@,1,2021-01-05 / b@,1,SOON", (), "may be the time"),
        ("Email / a@example.com / b@example.com / c@example.com / d@example.com", CLICK, "4 of 4 recipients"),
    ],
)
def test_a_list_of_clicks_with_two_readings_is_questioned(sent, run, text, options, words):
    sent()
    with pytest.raises(CommandError, match=words):
        run("respond", table(text), *options)
    assert not Outcome.objects.exists()


SHOP = (
    "Name,Email,Financial Status,Currency,Subtotal,Total,Discount Amount,Created at,Lineitem name"
    " / #1,a@,paid,USD,18,20,2,SOON +0000,Hat / #1,a@,,,,,,SOON +0000,Scarf"
    " / #2,b@,refunded,USD,28,30,0,SOON,Hat / #3,c@,voided,USD,38,40,0,SOON,Hat"
)


@pytest.mark.parametrize(
    ("text", "words", "answer"),
    [
        (SHOP, "'Financial Status=paid'", ("--only", "Financial Status=paid")),
        (
            "Email,Umsatz,Zahlstatus / a@,20,bezahlt / b@,30,storniert",
            "Zahlstatus",
            ("--only", "zahlstatus=Bezahlt"),
        ),
        (
            "Email,Amount,Amount Refunded / a@,20,0.00 / b@,30,30.00",
            "Refunded=no",
            ("--only", "Amount Refunded=no"),
        ),
        (
            "Email,Revenue,Cancelled at / a@,20, / b@,30,SOON",
            "Cancelled at=no",
            ("--only", "Cancelled at=no"),
        ),
        (
            "Email,Revenue,Unit / a@,20,usd / b@,3000,jpy",
            "USD in row 2 and JPY in row 3",
            ("--only", "Unit=USD"),
        ),
        ("Email,Revenue,Booked / a@,20,TODAY / b@,30,2021-05-01", "may be the time", ("--time", "Booked")),
        ("Email,Revenue,Captured / a@,20,true / b@,30,false", "Captured", ("--only", "Captured=true")),
        ("Name,Email,Total / #1,a@,10 / #2,a@,10", "may be the order's id", ("--event", "Name")),
        ("Email,Price,Quantity,Line / a@,10,2,20", "'Price' and 'Line'", ("--reward", "Line")),
        (
            "Email,Revenue,Stage / a@,20,Closed Won / b@,30,Closed Lost",
            "Stage",
            ("--only", "Stage=Closed Won"),
        ),
        ("Email,Total,Currency / a@,20,Euro / b@,3000,Yen", "Euro in row 2", ("--only", "Currency=Euro")),
        ("Email,Order ID,SKU,Amount / a@,1,hat,15 / a@,1,cap,5", "a second amount", ("--event", "SKU")),
        ("Email,Revenue,Order date / a@,20,SOON", "names no time zone", ("--timezone", "UTC")),
        ("Email,Erlös / a@,20", "'Erlös' may be", ("--reward", "Erlös")),
    ],
)
def test_orders_that_may_not_count_are_questioned_until_the_user_answers(sent, run, text, words, answer):
    rewards = sent(rewardType="continuous")
    with pytest.raises(CommandError, match=words):
        run("respond", table(text), "--outcome", "convert")
    run("respond", table(text), "--outcome", "convert", *answer)
    assert rewards() == {"a": 20}


def test_orders_from_before_the_send_are_early_and_listed(sent, run):
    rewards = sent(rewardType="continuous")
    result = run("respond", table("Email,Order date,Revenue / a@,TODAY,20 / b@,2021-05-01,30 / c@,TODAY,5"))
    assert (rewards(), result["ignoredBecause"]) == ({"a": 20, "c": 5}, {"early": 1})
    assert [(problem["row"], problem["status"]) for problem in result["problems"]] == [(3, "ignored")]


def test_a_time_that_is_early_by_a_zones_width_asks_for_the_zone(sent, run):
    rewards = sent()
    local = (clock.utcnow() + timedelta(minutes=1)).astimezone(ZoneInfo("America/Denver"))
    text = table(f"Email,Clicked at / a@,{local:%Y-%m-%d %H:%M}")
    with pytest.raises(CommandError, match="Set --timezone"):
        run("respond", text, *CLICK)
    assert run("respond", text, *CLICK, "--timezone", "UTC")["ignoredBecause"] == {"early": 1}
    assert run("respond", text.replace("at", "at (America/Denver)"), *CLICK, "--dry-run")["recorded"] == 1
    run("respond", text, *CLICK, "--timezone", "America/Denver")
    assert rewards() == {"a": 1}


@pytest.mark.parametrize(("hours", "waves"), [(47, 2), (7 * 24 - 1, 1)])
def test_a_time_east_of_utc_is_not_given_to_the_next_wave_or_called_late(sent, run, hours, waves):
    sent()
    first = Decision.objects.get(customer_id="a@example.com")
    local = (first.decided_at + timedelta(hours=hours)).astimezone(ZoneInfo("Asia/Tokyo"))
    text = table(f"Email,Clicked at / a@,{local:%Y-%m-%d %H:%M}")
    if waves == 2:
        with clock.shifted(2 * 86_400):
            run("assign", "Email\na@example.com\n")
    with clock.shifted(8 * 86_400):
        with pytest.raises(CommandError, match="Set --timezone"):
            run("respond", text, *CLICK)
        run("respond", text, *CLICK, "--timezone", "Asia/Tokyo")
    assert Decision.objects.get(reward=1) == first


def test_an_address_is_one_customer_in_any_letter_case_and_another_id_is_not(api, run):
    api.create()
    run("assign", "id\none@example.com\nOne@Example.com\nAB1\n")
    assert Decision.objects.count() == 2
    result = run("respond", "id\none@example.com\nab1\n", *CLICK)
    assert (result["recorded"], result["unmatched"]) == (1, 1)


def test_a_list_that_makes_every_recipient_a_success_is_questioned(api, run):
    api.create()
    waves = ["email\n" + "".join(f"{wave}{n}\n" for n in range(12)) for wave in "ab"]
    for wave in waves:
        run("assign", wave)
    for wave in waves:
        with pytest.raises(CommandError, match="12 of 12 recipients"):
            run("respond", wave, *CLICK)
    assert run("respond", waves[0], *CLICK, "--everyone")["recorded"] == 12


def test_a_preview_and_a_result_show_the_same_counts_before_and_after(api, run, printed):
    api.create({"a": {"pulls": 10, "totalReward": 1}})
    learned = run("assign", "email\n" + "".join(f"c{n}\n" for n in [*range(30), 0]), "--dry-run")["learned"]
    assert learned["a"]["after"] == {"pulls": 40, "totalReward": 1}
    run("assign", "email\n" + "".join(f"c{n}\n" for n in range(30)))
    clicks = "email,clicks\n" + "".join(f"c{n},1\n" for n in [*range(8), 0])
    expected = {"a": {"before": {"pulls": 40, "totalReward": 1}, "after": {"pulls": 40, "totalReward": 9}}}
    assert run("respond", clicks, "--dry-run")["learned"] == expected
    text = printed("respond", "in.csv", "--model", "m", "--dry-run")
    assert "2.50% → 22.50%" in text
    assert "customer from 'email', reward from 'clicks', as the outcome click, in the encoding utf-8" in text
    assert run("respond", clicks)["learned"] == expected


class TestImport:
    @pytest.mark.parametrize(
        ("text", "options", "counts"),
        [
            ("Subject,Total Recipients,Total Revenue / A,900,10 / A,100,5.5", ["--continuous"], (1000, 15.5)),
            (
                "Ad name,Impressions,Link clicks,Amount spent,Purchases conversion value / A,900,30,7,55",
                ["--continuous"],
                (900, 55),
            ),
            ("Variant,Sends,Revenue / A,1200,$850.50", ["--continuous"], (1200, 850.5)),
            ("Ad,Impr.,Conv. value,Conv. value/cost / A,9,US$5,2 / A,1,5 USD,2", ["--continuous"], (10, 10)),
            ("Day,Ad,Impressions,Clicks / 2026-03-01,,3000, / 1,A,1000,5 / 2,A,2000,7", [], (3000, 12)),
            ("Ad,Impressions,Clicks / A,100,5 / A,200,7 / ,300,12,Grand total", [], (300, 12)),
            ("Campaign name,Impressions,Unique link clicks,Cost per click / A,900,30,0.2", [], (900, 30)),
            ("Campaign,Emails sent,Open rate,Unique Clicks,Bot clicks / A,900,40%,30,8", [], (900, 30)),
            ("Betreff;Empfänger;Klicks / A;1.200;30 / Gesamt;1.200;30", [], (1200, 30)),
            ("user id,offer,age,revenue / 1,A,31,0 / 2,A,45,9.5", ["--continuous"], (2, 9.5)),
            ("Variant,Email,Clicks / A,a@,3 / A,b@,0 / A,c@,0 / A,d@,0", [], (4, 1)),
            ("offer,click,f1 / A,1,1 / A,1,0 / A,0,0 / A,0,1", [], (4, 2)),
            ("offer,clicked,price / A,1,330 / A,0,450", [], (2, 1)),
            ("test,ad,sends,clicks / 1,A,10,1 / 2,A,20,2", ["--only", "test=2"], (20, 2)),
        ],
    )
    def test_a_report_is_read_right(self, run, api, text, options, counts):
        learned = run("import", table(text), *options)["learned"]["A"]
        assert api.counts() == {"A": counts}
        assert (learned["before"]["pulls"], learned["after"]["pulls"]) == (0, counts[0])

    @pytest.mark.parametrize(
        ("text", "options", "words"),
        [
            ("Variant,Sends,Revenue / A,1200,$850.50", [], "set --continuous"),
            ("Variant,Sends,Revenue / A,1200,850", [], "set --continuous"),
            (
                'Ad,Sends,Revenue / A,9,"$2,000" / B,9,"¥30,000"',
                ["--continuous"],
                r"\$ in row 2 and ¥ in row 3",
            ),
            ("Subject,Audience,Revenue / A,900,10 / A,100,0", ["--continuous"], "--pulls Audience"),
            ("Subject,Audience,Orders / A,900,2 / A,100,0 / A,50,0", [], "--pulls Audience"),
            ("Subject,Revenue / A,900 / B,100", ["--continuous"], "look like totals"),
            ("Ad,Impressions,Clicks,Ertrag / A,900,30,55.5", ["--continuous"], "counts successes"),
            ("Ad,Impressions,Discount amount / A,900,30", ["--continuous"], "No heading is known"),
            ("Ad,Sends,Opens,Outbound clicks / A,900,300,30", [], "could each be"),
            ("Ad,Sends,Clicks / A,900,30 / B,800,20 / Yhteensä,1700,50", [], "sums of other rows"),
            (
                "Ad,Device,Impr.,Clicks / A,All devices,30,3 / A,Phone,10,1 / A,PC,20,2",
                [],
                "Device=all devices",
            ),
            ("Subject,Recipients,Views,Clicks / A,900,300,30", [], "could each be the number of pulls"),
            ("offer,click,is_bot / A,1,1 / A,1,0 / A,0,0", [], "is_bot=no"),
            ("offer,click,nhi / A,1,1 / A,1,0 / A,0,0", [], "'nhi' is"),
            ("Variant,Order ID,Revenue / A,1,20 / A,2,30", ["--continuous"], "Every row is a success"),
            ("Variant,Email,Clicked / A,a@,1 / B,b@,1", [], "Every row is a success"),
            (
                "Ad,Goal,Impr.,Conv. / A,Buy,90,5 / A,Call,90,9 / B,Buy,80,3 / B,Call,80,4",
                [],
                "the same ones",
            ),
        ],
    )
    def test_a_report_with_two_readings_is_questioned(self, run, text, options, words):
        with pytest.raises(CommandError, match=words):
            run("import", table(text), *options)

    def test_an_export_of_snapshots_is_refused(self, run, api, printed):
        api.create({"a": {"pulls": 5}})
        api.post("reset-learning")
        with pytest.raises(CommandError, match="export of snapshots"):
            run("import", printed("export", "m", "--what", "snapshots"), model="copy")

    def test_the_encoding_is_found_shown_and_can_be_named(self, run):
        text = "Ad,Sends,Clicks\n{},9,1\n"
        found = run("import", text.format("Скидка").encode("cp1251"), "--dry-run")
        assert (list(found["arms"]), found["encoding"]) == (["Скидка"], "Windows-1251")
        named = run("import", text.format("Zniżka").encode("cp1250"), "--encoding", "windows-1250")
        assert (list(named["arms"]), named["encoding"]) == (["Zniżka"], "cp1250")
        with pytest.raises(CommandError, match="not an encoding"):
            run("import", text, "--encoding", "zip")


class TestAssign:
    LIST = "email\n" + "".join(f"c{n}@example.com\n" for n in range(10))

    @pytest.mark.parametrize("row", ["c{}@example.com", "Name {0},c{0}@example.com"])
    def test_addresses_with_no_header_are_all_assigned(self, api, run, row):
        api.create()
        text = "".join(row.format(n) + "\n" for n in range(10))
        assert run("assign", text)["rows"] == Decision.objects.count() == 10
        assert run("respond", text, *CLICK, "--everyone")["recorded"] == 10

    def test_the_first_of_other_ids_is_not_taken_for_a_heading(self, api, run):
        api.create()
        with pytest.raises(CommandError, match="Add a header row"):
            run("assign", "C-101\nC-102\n", "--customer", "C-101")

    def test_the_same_file_again_says_that_it_is_a_replay(self, api, run):
        api.create(epsilon=1)
        first = run("assign", self.LIST)
        api.patch("arms/a", status="retired")
        for options in (["--dry-run"], []):
            again = run("assign", self.LIST, *options)
            assert (first["replayed"], again["replayed"], again["offers"]) == (0, 10, first["offers"])
            assert "--wave" in again["notes"][0]
            assert "'a', which is retired" in again["notes"][1]

    def test_a_replay_that_could_not_count_is_refused(self, api, run):
        api.create()
        run("assign", self.LIST)
        with clock.shifted(8 * 86_400), pytest.raises(CommandError, match="too long ago"):
            run("assign", self.LIST)
        api.post("reset-learning")
        with pytest.raises(CommandError, match=r"reset.*--wave"):
            run("assign", self.LIST, "--dry-run")
        assert run("assign", self.LIST, "--wave", "2")["replayed"] == 0

    def test_a_draft_is_refused_in_the_preview_too(self, api, run):
        api.ok("POST", "algorithm-models", {"key": "m", "status": "draft", "modelState": {"arms": {"a": {}}}})
        with pytest.raises(CommandError, match="is a draft"):
            run("assign", self.LIST, "--dry-run")

    def test_the_columns_that_personalise_are_sent_as_attributes(self, api, run):
        api.create(modelType="auto", personalizeBy=["spend", "zipCode", "sex", "vip"])
        with pytest.raises(CommandError, match="personalised by 'spend'"):
            run("assign", self.LIST)
        output = run("assign", "id;Spend;Zip code;sex;VIP;Name\na;1.200,5;01234;F;TRUE;A\nb;7;;M;false;B\n")
        assert dict(Decision.objects.values_list("customer_id", "attributes")) == {
            "a": {"spend": 1200.5, "zipCode": "01234", "sex": "F", "vip": True},
            "b": {"spend": 7, "sex": "M", "vip": False},
        }
        with open(output["output"]) as file:
            assert next(csv.DictReader(file, delimiter=";"))["Spend"] == "1.200,5"
