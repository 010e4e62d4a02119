import gzip
import re

import pytest

from examples import replay_headlines
from examples.replay_headlines import Variant, main, read_tests
from models_app.models import AlgorithmModel
from models_app.tables.table import Choices

HEADER = "test,variant,headline,impressions,clicks\n"
ROWS = 't1,a,"Always, [bold]works\x1b[2J",150,150\nt1,b,Never works,200,0\nt2,a,Other,10,1\n'


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "tests.csv.gz").write_bytes(gzip.compress(text.encode()))
        return str(tmp_path / "tests.csv.gz")

    return write


@pytest.fixture
def replay(file, live_server, api, monkeypatch):
    monkeypatch.setenv("KAIREON_KEY", api.key)
    return lambda *options: main([file(HEADER + ROWS), "--url", live_server.url, "--tests", "1", *options])


def test_the_server_learns_and_counts_exactly_what_was_sent(replay, api, capsys):
    replay("--policy", "thompson_bandit")

    printed, model = capsys.readouterr().out, AlgorithmModel.objects.get()
    counts = api.counts(model.key)
    won = int(re.search(r"thompson_bandit won (\d+) clicks against 175 ", printed)[1])
    assert counts == {"a": (won, won), "b": (350 - won, 0)}
    assert won > 250
    assert "equal what was sent: 350 outcomes" in printed
    assert "\x1b" not in printed


def test_counts_that_differ_fail_the_run(replay, api, monkeypatch):
    def replay_and_reset(client, model, *rest, real=replay_headlines.replay):
        real(client, model, *rest)
        api.post("reset-offer", model, offerId="a")

    monkeypatch.setattr(replay_headlines, "replay", replay_and_reset)

    with pytest.raises(SystemExit, match=r"'a': sent \d+ clicks .* counts 0 in 0"):
        replay()


def test_a_refused_key_is_one_line(replay):
    with pytest.raises(SystemExit, match=r"^http://\S+: \w+: .*key"):
        replay("--key", "krn_wrong")


def test_the_archive_is_read_with_its_own_column_names(file):
    text = ",clickability_test_id,headline,impressions,clicks\n0,t,One,10,1\n1,u,Two,5,0\n2,t,One,20,4\n"

    assert read_tests(file(text), Choices()) == {
        "t": {"v1": Variant("One", 10, 1), "v2": Variant("One", 20, 4)},
        "u": {"v1": Variant("Two", 5, 0)},
    }


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("t,a,H,8,10\n", "Row 2, column 'clicks'"),
        ("t,a,H,8,\n", "Row 2, column 'clicks'"),
        ("t,a,H,0,0\n", "Row 2, column 'impressions'"),
        ("t,a,H,many,0\n", "Row 2, column 'impressions'"),
        (",a,H,8,1\n", "Row 2, column 'test'"),
        ("t,a,H,8,1\nt,a,H,8,1\n", "Row 3, column 'variant'"),
        ("", "no rows"),
    ],
)
def test_a_bad_table_is_refused_with_its_place(file, rows, message):
    with pytest.raises(SystemExit, match=message):
        main([file(HEADER + rows), "--dry-run"])
