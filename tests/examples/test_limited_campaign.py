import io
import json

from django.core.management import call_command

from examples.limited_campaign import MENS, WOMENS, Recount, run_campaign

ROWS = [
    {"segment": offer, "visit": visit, "history": spent, "zip_code": area}
    for spent in ("29.99", "100")
    for area in ("Urban", "Surburban")
    for offer, visit in ((MENS, "1"), (WOMENS, "0"), (MENS, "0"), (WOMENS, "0"))
] * 2


def test_three_waves_use_the_stock_and_agree_with_the_recount(db, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("models_app.management.base.migrate", lambda say: None)

    def kaireon(*arguments):
        call_command(*map(str, arguments), "--model", "m", "--json", stdout=(printed := io.StringIO()))
        return json.loads(printed.getvalue())

    assert run_campaign(ROWS, tmp_path, kaireon) == 0
    assert "Stock left: 0." in capsys.readouterr().out


def test_the_recount_finds_each_kind_of_fault():
    recount = Recount(stock=2)
    for customer, offer in (("a", MENS), ("b", ""), ("a", MENS), ("c", MENS), ("d", WOMENS)):
        recount.add(ROWS[0] | {"customerId": customer, "offerId": offer})
    assert recount.faults == 4
