"""The table of metrics, experiments and objectives on the pages, with simulated traffic."""

import csv
import io
import re
from collections import Counter

import pytest

from models_app.core import clock
from models_app.models import AlgorithmModel
from tests.logins import logged_in
from tests.refreshing import refresh_health
from tests.simulated import EVEN, decide, report, serve
from tests.web.pages import MARKUP, figure_in, link_in, text_of
from tests.web.test_health_page import admin  # noqa: F401

PAGE = "/models/m/"
MEASURES = {"quality": {"kind": "measure"}, "cost": {"kind": "measure", "better": "lower"}}


def play(count, **outcomes):
    """Each outcome comes to that share of each offer's decisions, spread evenly."""
    model, seen = AlgorithmModel.objects.get(), Counter()
    with clock.shifted(-60):
        decisions = decide(model, count)
        for decision in decisions:
            seen[decision["offerId"]] += 1
            decision["turn"] = seen[decision["offerId"]] % 10
        for name, shares in outcomes.items():
            report([each for each in decisions if each["turn"] < 10 * shares[each["offerId"]]], outcome=name)
    refresh_health(model)
    return decisions


def between(response, first, last):
    return text_of(response).partition(first)[2].partition(last)[0]


def rows_of(response):
    assert response.status_code == 200
    rows = csv.DictReader(io.StringIO(b"".join(response.streaming_content).decode("utf-8-sig")))
    return {(row["offerId"], row["metric"]): row for row in rows}


@pytest.fixture
def client(admin):  # noqa: F811
    return admin


@pytest.fixture
def shop(api):
    """`b` has more clicks and more complaints than the baseline, and `c` is past the guardrail."""
    arms = {"a": {}, "b": {"label": "=1+1", "weight": 2}, "c": {"label": MARKUP}}
    api.create(arms, modelType="fixed_split", metrics={"unsubscribe": {"guardrail": {"maxWorse": 0.5}}})
    play(
        500,
        click={"a": 0.1, "b": 0.5, "c": 0.1},
        complaint={"a": 0.1, "b": 0.5, "c": 0.1},
        unsubscribe={"a": 0.1, "b": 0.1, "c": 0.8},
        impression={"a": 0.1, "b": 0.6, "c": 0.1},
    )


def test_the_table_colours_only_what_is_clear_and_has_a_direction(api, client, shop):
    page = client.get(PAGE)
    tones = re.findall(r'<td data-label="(\w+)" class="(good|critical)"', page.text)
    assert sorted(tones) == [("click", "good"), ("complaint", "critical"), ("unsubscribe", "critical")]
    table = between(page, "Download CSV", "Over time")
    assert (table.count("% better"), len(re.findall(r"\+[\d.]+% worse", table))) == (1, 2)
    assert all(mark in table for mark in ("a Baseline", "Guardrail at most 50% worse", "Withheld for unsub"))
    assert MARKUP not in page.text
    assert link_in(page, "Release") == "/models/m/release/?offer_id=c"
    assert ">Release</a>" not in logged_in("viewer").get(PAGE).text

    row = rows_of(client.get(link_in(page, "Download CSV")))["b", "click"]
    (click,) = (each["arms"]["b"] for each in api.get("health")["metrics"] if each["name"] == "click")
    assert (row["label"], row["judgement"], row["baseline"]) == ("'=1+1", "better", "a")
    assert [float(row[end]) for end in ("differenceLow", "differenceHigh")] == click["difference"]["interval"]

    assert re.search(r"=1\+1 is [\d.]+% better than a ?: \+[\d.]+ points \(95% sure: \+", text_of(page))
    assert "The split by weight is =1+1 66.7%, a 33.3%." in text_of(page)
    assert not any(words in text_of(page) for words in ("even split", "ε"))
    assert "=1+1 over a" in text_of(client.get("/"))


def test_a_metric_is_charted_and_has_a_time_series(api, client, shop):
    page = client.get(PAGE + link_in(client.get(PAGE), "unsubscribe"))
    means = [max(line["y"]) for line in figure_in(page, "rate")["data"]]
    assert means == pytest.approx([0.1, 0.1, 0.8], abs=0.1)
    assert "<h3>Click rate</h3>" in client.get(PAGE + "?metric=gone").text

    def series(name):
        return api.ok("GET", f"algorithm-models/m/timeseries?points=1&metric={name}")["data"][0]["arms"]

    for metric in api.get("health")["metrics"]:
        sums = {
            offer: (arm["decisions"], arm["total"] / arm["decisions"])
            for offer, arm in series(metric["name"]).items()
        }
        assert sums == {offer: (arm["decisions"], arm["mean"]) for offer, arm in metric["arms"].items()}
    assert series("reward") == series("CLICK")
    assert series("convert")["a"]["total"] == 0
    error = api.error("GET", "algorithm-models/m/timeseries?metric=clik")
    assert (error["status"], "Use any of unsubscribe, click" in error["message"]) == (400, True)


def test_shipping_shows_side_effects_and_the_result_keeps_the_table(api, client, shop):
    preview = client.get(PAGE + "finish/")
    assert re.search(r"Side effect On complaint, =1\+1 has [\d.]+% against", text_of(preview))
    assert re.findall(r'<option value="(\w+)"', preview.text) == ["a", "b"]
    assert "Side effect" not in text_of(client.get(PAGE + "finish/?offer_id=a"))
    assert "is withheld" in text_of(client.get(PAGE + "finish/?offer_id=c"))
    assert client.get(PAGE + "result.csv").status_code == 404
    live = rows_of(client.get(PAGE + "metrics.csv"))

    api.post("finish")
    result = between(client.get(PAGE), " Result ", "Copy for a report")
    assert all(part in result for part in ("better than a", "% worse", "Withheld"))
    finished = api.get()
    api.patch(config={"metrics": {}, "baseline": "b"})
    api.post("reset-learning")
    refresh_health(AlgorithmModel.objects.get())
    copy = {name: finished[name] for name in ("status", "shippedOffer", "result", "report", "modelState")}
    api.ok("POST", "algorithm-models", copy | {"key": "copy"})

    for page in (PAGE, "/models/copy/"):
        assert between(client.get(page), " Result ", "Copy for a report") == result
        assert rows_of(client.get(page + "result.csv")) == live
    del copy["report"]["table"]["metrics"][0]["arms"]["b"]
    assert "the table's offers" in api.error("POST", "algorithm-models", copy | {"key": "torn"})["message"]
    added = ("table", "difference", "objective", "seeksAmounts", "policies")
    AlgorithmModel.objects.update(report={k: v for k, v in finished["report"].items() if k not in added})
    assert "By metric" not in text_of(client.get(PAGE))


def test_a_plain_model_keeps_the_table_folded_and_many_offers_are_paged(api, client):
    api.create([f"offer-{n}" for n in range(14)], **EVEN)
    assert "Download CSV" not in client.get(PAGE).text
    assert rows_of(client.get(PAGE + "metrics.csv")) == {}
    serve(model := AlgorithmModel.objects.get(), {"offer-1": 0.5}, 100)
    refresh_health(model)
    first = client.get(PAGE)
    second = client.get(PAGE + link_in(first, "Next"))
    assert ['id="metrics-fold"' in page.text for page in (first, second)] == [True, False]
    assert [len(page.context["metrics"]["grid"].rows) for page in (first, second)] == [11, 4]
    assert len(rows_of(client.get(PAGE + "metrics.csv"))) == 14


@pytest.mark.parametrize(
    ("policy", "rate", "sentence"),
    [
        ("fixed_split", 0.1, r"b is [\d.]+% worse than a ?: −.* Ship a"),
        ("fixed_split", 0.5, r"b is not clearly better or worse than a.* Difference Not clear yet"),
        ("find_best", 0.6, r"b has (\d+%) of the lead over a .* more decisions.* to a verdict \1"),
    ],
)
def test_an_experiment_answers_its_own_question(api, client, policy, rate, sentence):
    api.create(modelType=policy)
    play(300, click={"a": 0.5, "b": rate})
    text = text_of(client.get(PAGE))
    assert re.search(sentence, text)
    assert "Gain over" not in text


def test_under_an_objective_no_figure_is_the_rewards(api, client):
    objective = {"quality": 1, "cost": -100}
    api.create(modelType="auto", metrics=MEASURES, objective=objective, rewardWaitSeconds=None)
    decisions = decide(model := AlgorithmModel.objects.get(), 120)
    for offer, quality in (("a", 2), ("b", 9)):
        own = [each for each in decisions if each["offerId"] == offer]
        report(own, measures={"quality": quality, "cost": 0.02})
    refresh_health(model)
    page = client.get(PAGE)
    assert "The objective is quality − 100 × cost" in text_of(page)
    assert re.search(r"Objective so far.* b (Leader|Winner) 7\.00", text_of(page))
    assert [line["y"] for line in figure_in(page, "rate")["data"]] == [[2], [9]]
    api.post("finish")
    for text in map(text_of, (page, client.get(PAGE), client.get("/?status=all"))):
        assert not re.search(r"even split|0 successes|Success rate", text)
    assert "b (shipped) 0 7.00" in text_of(client.get(PAGE))


def test_the_page_says_whether_the_challenger_is_ahead_and_names_both_policies(api, client):
    arms = {"a": {"pulls": 10, "totalReward": 1}, "b": {"pulls": 10, "totalReward": 9}}
    rival = {"modelType": "epsilon_greedy", "epsilon": 0, "decayRate": 0}
    api.create(arms, control={"policy": rival, "share": 0.5}, **EVEN)
    assert "It is too early to compare the model's own policy" in text_of(client.get(PAGE))
    play(400, click={"a": 0.1, "b": 0.9})
    sentence = (
        r"The challenger \(Eps-greedy with epsilon \(ε\) 0\) is ahead of the model's own policy \(.* 1\)"
    )
    page = client.get(PAGE)
    assert re.search(f"{sentence}.* Gain over the challenger −", text_of(page))
    assert 'id="next-step" href="/models/m/adopt-challenger/"' in page.text
    api.post("finish")
    api.patch(config={"control": None})
    assert re.search(sentence, between(client.get(PAGE), " Result ", "Copy for a report"))
