import pytest

from examples.hands_off_headlines import main

pytestmark = [pytest.mark.processes, pytest.mark.always_sqlite]


def test_a_test_is_created_served_finished_and_announced(tmp_path, capsys):
    table = tmp_path / "tests.csv"
    table.write_text("test,variant,headline,impressions,clicks\nt,a,Dull,100,5\nt,b,Gripping,100,60\n")

    main([str(table)])

    printed = capsys.readouterr().out
    assert "true loss  0.0%: 'Gripping'" in printed
    assert "All 1 were created, served, finished and announced. 1 ended on their expected loss." in printed
