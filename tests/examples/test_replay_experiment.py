import re

import pytest

from examples.replay_experiment import main
from models_app.models import AlgorithmModel


def replay(tmp_path, rows, *options):
    (tmp_path / "rows.csv").write_text("age,mail,visit\n" + rows)
    main([str(tmp_path / "rows.csv"), "--offer", "mail", "--success", "visit", *options])


def test_only_rows_that_got_the_served_offer_count(tmp_path, live_server, api, capsys):
    replay(tmp_path, "30,a,1\n41,b,0\n" * 50, "--url", live_server.url, "--key", api.key)
    kept = re.findall(r"personalizeBy: .* of (\d+) rows", capsys.readouterr().out)
    models = AlgorithmModel.objects.order_by("pk")
    assert [model.settings.personalize_by for model in models] == [[], ["age"]]
    for model, rows in zip(models, kept, strict=True):
        (pulls, successes), (others, their_successes) = (api.counts(model.key)[offer] for offer in "ab")
        assert (pulls + others, successes, their_successes) == (int(rows), pulls, 0)


@pytest.mark.parametrize(("row", "place"), [("30,a,2", "'visit'"), ("30,a,", "'visit'"), ("30,,1", "'mail'")])
def test_a_bad_row_is_refused_with_its_place(tmp_path, row, place):
    with pytest.raises(SystemExit, match=f"Row 2, column {place}"):
        replay(tmp_path, row, "--key", "unused")
