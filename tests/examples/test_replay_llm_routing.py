import re

import pytest

from examples.replay_llm_routing import main
from models_app.models import AlgorithmModel
from models_app.worker.refresh import refresh

#: Made up. At 100 × cost, the large model is worth its price for code only.
ROWS = "1,code,small,0.2,0.001\n1,code,large,1,0.004\n2,chat,small,0.9,0.001\n2,chat,large,1,0.004\n"


def replay(tmp_path, rows, *options):
    (tmp_path / "rows.csv").write_text("prompt,source,model,quality,cost\n" + rows)
    main([str(tmp_path / "rows.csv"), *options])


def test_every_cost_and_some_ratings_reach_the_server(tmp_path, live_server, api, capsys):
    options = ["--decisions", "120", "--rated", "0.25", "--per-second", "1e6", "--personalize-by", "source"]
    replay(tmp_path, ROWS, *options, "--url", live_server.url, "--key", api.key)
    whole_file = re.findall(r"'(small|large|source)' +(\S+)", capsys.readouterr().out)
    assert whole_file == [("small", "0.450"), ("large", "0.600"), ("source", "0.700")]

    model = AlgorithmModel.objects.get()
    assert (model.settings.objective, model.settings.personalize_by) == (
        {"quality": 1, "cost": -100},
        ["source"],
    )
    refresh(model)
    arms = {each["name"]: each["arms"] for each in api.get("health", model.key)["metrics"]}
    costs, ratings = (sum(arm["decisions"] for arm in arms[name].values()) for name in ("cost", "quality"))
    assert costs == 120
    assert 15 < ratings < 45
    assert (arms["cost"]["large"]["mean"], arms["quality"]["large"]["mean"]) == pytest.approx((0.004, 1))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("3,chat,small,,0.001", "Row 6, column 'quality'"),
        ("3,chat,small,0.5,free", "Row 6, column 'cost'"),
        ("2,chat,small,0.5,0.001", "Row 6, column 'model'.*already"),
        ("3,chat,small,0.5,0.001", "Prompt '3' has no row for 'large'"),
    ],
)
def test_a_bad_row_is_refused_with_its_place(tmp_path, row, message):
    with pytest.raises(SystemExit, match=message):
        replay(tmp_path, ROWS + row, "--key", "unused")
