"""Features in imported and exported tables."""

import pytest
from django.core.management import CommandError

RESULTS = "Offer,Topic,Sends,Clicks\na,sport,60,3\nb,sport,50,2\nc,food,40,1\na,,40,1\nTotal,,190,7\n"


def features(api, model="m"):
    return {offer: arm["features"] for offer, arm in api.get(model=model)["modelState"]["arms"].items()}


def test_a_column_of_results_is_a_feature_only_when_chosen_and_that_adds_no_count_twice(api, run):
    assert "'Topic'. To learn from them, set --feature" in run("import", RESULTS)["notes"][0]
    assert features(api) == dict.fromkeys("abc")

    result = run("import", RESULTS, "--feature", "topic")
    assert (result["status"], api.counts()["a"]) == ("described", (100, 4))
    assert features(api) == {"a": {"Topic": "sport"}, "b": {"Topic": "sport"}, "c": {"Topic": "food"}}
    assert run("import", RESULTS)["status"] == "unchanged"
    with pytest.raises(CommandError, match=r"Row 5, column 'Topic': 'food' differs from 'sport'"):
        run("import", RESULTS.replace("a,,", "a,food,"), "--add")


def test_a_table_of_offers_adds_and_describes_them_and_can_be_undone(api, run):
    api.create({"a": {"pulls": 9, "features": {"topic": "news", "by": "desk", "video": True}}})
    before, table = features(api), "Offer;Title;Topic;Video;Price\na;A;sport;;1.234,50\nb;B;food;WAHR;9\n"
    with pytest.raises(CommandError, match="none if the table only lists offers"):
        run("import", table)
    result = run("import", table, "--reward", "none", "--replace")
    after = {
        "a": {"topic": "sport", "by": "desk", "Price": 1234.5},
        "b": {"topic": "food", "video": True, "Price": 9},
    }
    assert features(api) == result["features"] == after
    assert api.counts() == {"a": (9, 0), "b": (0, 0)}

    api.post(f"repairs/{result['repairId']}/undo")
    assert (features(api)["a"], api.score(dryRun=True)["offerId"]) == (before["a"], "a")
    run("import", table, "--reward", "none")
    assert (features(api), api.get()["modelState"]["arms"]["b"]["status"]) == (after, "active")


def test_a_table_of_nothing_but_texts_needs_no_choices(api, run):
    assert run("import", "offer,topic,format\na,sport,video\nb,food,\n")["status"] == "created"
    assert features(api) == {"a": {"topic": "sport", "format": "video"}, "b": {"topic": "food"}}
    assert "features" not in run("import", "offer,published\na,46357\n", "--reward", "none")


def test_a_list_of_articles_goes_by_its_ids_and_says_what_was_not_read(api, run):
    table = "Article ID;Headline;Topic;Length;URL\n11;Cup final;sport;458;/cup\n12;Soup;food;900;/soup\n"
    with pytest.raises(CommandError, match=r"1 question(?s:.*)--reward none$"):
        run("import", table)
    [note] = run("import", table, "--reward", "none")["notes"]
    assert "Not read: 'Headline' and 'URL'" in note
    assert features(api) == {"11": {"Topic": "sport", "Length": 458}, "12": {"Topic": "food", "Length": 900}}
    with pytest.raises(CommandError, match="'SKU', 'Slug' and 'Headline' could each be the offer"):
        run("import", "Headline,SKU,Slug,Topic\nA,1,a,sport\nB,2,b,food\n")
    with pytest.raises(CommandError, match="a header and no rows"):
        run("import", "Slug,Title,Topic\n")
    results = "Article ID,Headline,Views,Clicks\n11,Soup,90,4\n"
    assert list(run("import", results, model="other")["arms"]) == ["Soup"]


@pytest.mark.parametrize("what", ["arms", "model"])
def test_an_export_brings_its_features(api, run, printed, what):
    a = {"clicks": 1.234, "code": "007", "says": "=1+1", "mixed": -2, "new": False, "answer": "no"}
    api.create(
        {"a": {"features": a, "pulls": 9}, "b": {"features": {"mixed": "Total", "clicks": 5}}, "c": {}}
    )
    format = "csv" if what == "arms" else "json"
    run("import", printed("export", "m", "--what", what, "--format", format), model="copy")
    assert (features(api, "copy"), api.counts("copy")) == (features(api), api.counts())
