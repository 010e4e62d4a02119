"""Scores whose customer id is a placeholder."""

from models_app.models import AlgorithmModel, Tally
from models_app.worker.housekeeping import tidy_model
from tests.health.sending import findings
from tests.support import pass_time


def test_placeholders_are_a_finding_until_real_ids_come(api):
    api.create(stickySeconds=60)
    api.score_many(20, customerId="undefined")
    api.recommend(customerId="[object Object]")
    assert findings(api)["ids_missing"]["message"].startswith("21 scores")
    api.post("score/bulk", requests=[{"customerId": f"c{n}"} for n in range(200)])
    assert findings(api) == {}


def test_leaving_the_id_out_clears_it_too(api):
    api.create()
    api.score_many(3, customerId="null")
    pass_time(61)
    api.score_many(199)
    assert list(findings(api)) == ["ids_missing"]
    api.score()
    assert findings(api) == {}


def test_rare_ones_keep_it_raised_between_them(api):
    api.create()
    for _ in range(3):
        api.score(customerId="None")
        pass_time(600)
    api.score_many(200)
    assert list(findings(api)) == ["ids_missing"]


def test_other_scores_and_dry_runs_write_no_tally(api):
    api.create()
    api.score_many(5, customerId="undefined", dryRun=True)
    api.score_many(5)
    api.score_many(5, customerId="ada")
    assert not Tally.objects.exists()


def test_their_tallies_are_merged_into_days_with_the_others(api):
    api.create()
    api.respond(api.score(customerId="NaN"))
    pass_time(5 * 86_400)
    tidy_model(AlgorithmModel.objects.get())
    assert sum(Tally.objects.values_list("placeholder_ids", flat=True)) == 1
    assert api.get("health")["outcomes"]["recorded"] == 1
