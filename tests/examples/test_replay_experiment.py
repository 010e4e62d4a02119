import re

import pytest

from examples.replay_experiment import main
from models_app.models import AlgorithmModel
from models_app.worker.refresh import refresh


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


def test_a_split_uses_every_row_and_gives_the_files_difference(
    tmp_path, live_server, api, capsys, monkeypatch
):
    # The worker's part, done while the example waits for it.
    monkeypatch.setattr("examples.replay_experiment.sleep", lambda _: refresh(AlgorithmModel.objects.get()))
    rows = "30,a,1\n30,a,0\n30,a,0\n30,a,0\n30,b,1\n30,b,1\n30,b,1\n30,b,0\n" * 15
    replay(tmp_path, rows, "--split", "a", "--url", live_server.url, "--key", api.key)
    printed = capsys.readouterr().out
    assert "The file: +50.00 points (+34.50 to +65.50)" in printed
    assert float(re.search(r"Kaireon: +(\S+) points", printed)[1]) == pytest.approx(50, abs=10)
    assert api.counts(AlgorithmModel.objects.get().key) == {"a": (60, 15), "b": (60, 45)}


def test_a_baseline_that_is_no_offer_is_refused(tmp_path):
    with pytest.raises(SystemExit, match="'c' is none of them"):
        replay(tmp_path, "30,a,1\n30,b,0", "--split", "c", "--key", "unused")


@pytest.mark.parametrize(("row", "place"), [("30,a,2", "'visit'"), ("30,a,", "'visit'"), ("30,,1", "'mail'")])
def test_a_bad_row_is_refused_with_its_place(tmp_path, row, place):
    with pytest.raises(SystemExit, match=f"Row 2, column {place}"):
        replay(tmp_path, row, "--key", "unused")
