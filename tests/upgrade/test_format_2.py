"""A database that release 0.2.0 wrote opens whole, and its work carries on as it did in that release.

history_2.py wrote the database. Today's code upgrades it once and goes through carry_on.py, in a process of
its own. The tests compare those answers, `new`, with the ones that the release gave, `OLD`.
"""

import json
import re
import sys
from collections import Counter
from datetime import datetime
from pathlib import Path

import pytest

from tests.servers import Install, new_database
from tests.upgrade.carry_on import DUMPED_AT, PRUNED_MODELS
from tests.upgrade.fixtures import assert_kept, load, recorded

pytestmark = pytest.mark.processes

OLD = recorded(2)
FACTS = OLD["facts"]
DUMPED_MILLISECOND = datetime.fromisoformat(DUMPED_AT).timestamp() * 1000
#: These were dumped in the middle of a long change. An upgrade may finish it, or leave it to the worker.
HALF_DONE = ("backlog", "half-retracted", "half-unretracted", "half-unreset", "half-unlisted")
AT_REST = [model for model in FACTS["models"] if model not in HALF_DONE]
#: These had no decision that was waiting or overdue.
IDLE = ("control", "personal", "revenue", "finished", "shipped", "mailing", "thinned", "wide")
#: After the upgrade, a repair changes what counts in these. Their receipts follow it, unlike the release's.
RESTATED = ("half-unlisted", "mailing")
AFTER_THE_WORKER = ("caught up", "waits over", "period pruned", "all pruned")
#: A fit depends a little on how long rewards took, and so on the speed of the machine.
FIT_TOLERANCE = 0.01
#: The release read the order of a bulk call as time, and let a step's level drift where arms were far apart.
#: That moved the fits of all but these models.
FITTED_ALIKE = ("pruned", "wide")


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    folder = tmp_path_factory.mktemp("upgrade")
    facts, answers = folder / "facts.json", folder / "answers.json"
    facts.write_text(json.dumps(FACTS))
    with new_database() as url, Install(folder, DATABASE_URL=url) as install:
        load(2, url, folder / "data")
        install.program = [sys.executable, "-m", "tests.upgrade.carry_on"]
        install.env |= {
            "DJANGO_SETTINGS_MODULE": "kaireon.settings",
            "PYTHONPATH": str(Path(__file__).parents[2]),
        }
        ran = install.run(facts, answers)
    assert ran.returncode == 0, ran.stderr
    assert '"level": "error"' not in ran.stdout + ran.stderr, ran.stdout + ran.stderr
    return json.loads(answers.read_text())


def repeatable(value):
    """Replaces the times and ids that were made after the dump, which differ in each run."""
    if isinstance(value, dict):
        return {name: repeatable(each) for name, each in value.items()}
    if isinstance(value, list):
        return [repeatable(each) for each in value]
    if isinstance(value, str) and re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+Z", value):
        return "a later time" if value[:19] >= DUMPED_AT[:19] else value
    if isinstance(value, str) and re.fullmatch("[0-9a-f]{12}7[0-9a-f]{19}", value):
        return "a later id" if int(value[:12], 16) >= DUMPED_MILLISECOND else value
    return value


def without(document, *names):
    return {name: value for name, value in document.items() if name not in names}


def only(document, *names):
    return {name: document[name] for name in names}


def assert_same(new, stage, models, part):
    """`part` picks what to compare from one model's answers at that stage."""
    for model in models:
        old_part, new_part = (repeatable(part(run["stages"][stage]["models"][model])) for run in (OLD, new))
        assert_kept(old_part, new_part, f"{stage}: {model}", tolerance=1e-6)


def assert_same_reply(new, name, part=lambda reply: reply):
    assert_kept(*(repeatable(part(run["replies"][name])) for run in (OLD, new)), name)


def models_at(stage):
    return list(OLD["stages"][stage]["models"])


def pulls(run, stage, model):
    arms = run["stages"][stage]["models"][model]["model"]["modelState"]["arms"]
    return {offer: arm["pulls"] for offer, arm in arms.items()}


def results(answers):
    """What the ledger and the periods add up to."""
    health, periods = answers["health"], answers["timeseries"]["data"]
    counts = ("status", "pulls", "totalReward", "mean", "awaiting")
    return only(health, "totalPulls", "verdict", "control") | {
        "decisions in the lift": health["lift"] and health["lift"]["decisions"],
        "outcomes": only(health["outcomes"], "recorded", "duplicate", "ignored"),
        "arms": {arm["offerId"]: only(arm, *counts) for arm in health["arms"]},
        "timeseries": by_hour(periods) if answers["model"]["config"]["retentionSeconds"] else periods,
    }


def by_hour(periods):
    """The upgrade splits the period that was half pruned, and retention may split others."""
    sums = Counter()
    for period in periods:
        for offer, counts in period["arms"].items():
            sums.update({f"{period['start'][:13]} {offer} {name}": count for name, count in counts.items()})
    return sorted(map(list, sums.items()))


def fitted(answers):
    health = answers["health"]
    figures = {f"slot {slot['rank']}": slot["visibility"] for slot in health["slots"]}
    for arm in health["arms"]:
        figures |= {f"{arm['offerId']} {name}": arm[name] for name in ("estimate", "probabilityBest")}
    for segments in health["segments"]:
        for value in segments["values"]:
            figures |= {f"{value['value']} {offer}": each for offer, each in value["estimates"].items()}
    return {name: figure for name, figure in figures.items() if figure is not None}


def assert_same_lifts(new, stage, models):
    """A period's share of the lift is centred on the mean reward at the time when the period is built."""
    for model in models:
        old, now = (run["stages"][stage]["models"][model]["health"]["lift"] for run in (OLD, new))
        if old:
            leeway = (old["interval"][1] - old["interval"][0]) / 10
            assert [now["value"], *now["interval"]] == pytest.approx(
                [old["value"], *old["interval"]], abs=leeway
            ), model


def assert_same_fits(new, stage, models):
    for model in models:
        old_fit, new_fit = (fitted(run["stages"][stage]["models"][model]) for run in (OLD, new))
        assert new_fit == pytest.approx(old_fit, rel=FIT_TOLERANCE, abs=FIT_TOLERANCE), f"{stage}: {model}"


def distance_from_the_means(arms):
    """Summed over all pulls, since a fit rightly draws an arm with few of them towards the others."""
    return sum(arm["pulls"] * abs(arm["estimate"] - arm["mean"]) for arm in arms if arm["pulls"])


def as_a_reader_sees(item):
    """A feed's decision is a pull if it is settled or overdue. Which of the two is no matter to a reader."""
    if "state" not in item:
        return item
    state = item["state"]
    is_pull = state["settled"] or (state["dueAt"] is not None and state["dueAt"] < DUMPED_AT)
    return item | {"state": state | {"settled": is_pull, "dueAt": None if is_pull else state["dueAt"]}}


@pytest.mark.parametrize("stage", OLD["stages"])
def test_the_arms_agree_with_the_ledger(new, stage):
    assert re.match(r"All \d+ arms agree", new["stages"][stage]["verify"])


def test_models_open_with_their_settings_arms_and_rewards(new):
    def part(answers):
        state = answers["model"]["modelState"]
        arms = {offer: without(arm, "pulls", "beta") for offer, arm in state["arms"].items()}
        return answers["model"] | {"modelState": without(state, "totalPulls") | {"arms": arms}}

    assert_same(new, "opened", AT_REST, part)


def test_before_the_worker_runs_the_pulls_hold_every_overdue_decision(new):
    assert pulls(OLD, "opened", "overdue") != pulls(OLD, "caught up", "overdue")
    for model in AT_REST:
        assert pulls(new, "opened", model) == pulls(OLD, "caught up", model), model


def test_decisions_open_with_their_outcomes(new):
    assert_same(new, "opened", AT_REST, lambda of: [without(each, "counted") for each in of["decisions"]])
    for model in AT_REST:
        counted = [each["counted"] for each in new["stages"]["opened"]["models"][model]["decisions"]]
        assert counted == OLD["replies"]["counted"][model], model
    assert new["replies"]["counted"] == OLD["replies"]["counted"]


def test_snapshots_and_repairs_open_as_they_were(new):
    assert_same(new, "opened", FACTS["models"], lambda answers: answers["snapshots"])
    assert_same(new, "opened", AT_REST, lambda answers: only(answers, "repairs", "retractions"))


def test_an_idle_model_has_its_charts_and_fit_before_the_worker_runs(new):
    assert_same(new, "opened", IDLE, results)
    assert_same_lifts(new, "opened", IDLE)
    assert_same_fits(new, "opened", IDLE)


def test_score_uses_the_personalised_fit_before_the_worker_runs(new):
    for device, best in (("phone", "a"), ("desktop", "b")):
        shares = new["replies"]["shares by device"][device]
        assert shares == pytest.approx(OLD["replies"]["shares by device"][device], abs=FIT_TOLERANCE)
        assert max(shares, key=shares.get) == best


@pytest.mark.parametrize("stage", AFTER_THE_WORKER)
def test_after_the_worker_each_arm_has_the_counts_that_the_release_reached(new, stage):
    assert_same(new, stage, models_at(stage), lambda answers: without(answers["model"], "updatedAt"))


@pytest.mark.parametrize("stage", AFTER_THE_WORKER)
def test_after_the_worker_the_charts_verdict_lift_and_control_are_the_releases(new, stage):
    for model in models_at(stage):
        left_out = ["outcomes"] if model in RESTATED else []
        assert_same(new, stage, [model], lambda of, names=left_out: without(results(of), *names))
    assert_same_lifts(new, stage, models_at(stage))


@pytest.mark.parametrize("stage", AFTER_THE_WORKER)
def test_after_the_worker_the_fits_are_the_releases_or_nearer_the_means(new, stage):
    assert_same_fits(new, stage, [model for model in models_at(stage) if model in FITTED_ALIKE])
    for model in models_at(stage):
        old, now = (run["stages"][stage]["models"][model]["health"]["arms"] for run in (OLD, new))
        estimates = [[arm["estimate"] for arm in arms] for arms in (now, old)]
        if estimates[0] != pytest.approx(estimates[1], abs=0.05):
            assert distance_from_the_means(now) < distance_from_the_means(old), model


def test_half_done_repairs_finish_with_the_releases_results(new):
    assert_same(new, "caught up", HALF_DONE, lambda answers: only(answers, "repairs", "retractions"))
    assert_same(new, "caught up", HALF_DONE, lambda answers: answers["model"]["modelState"])


def test_the_receipts_follow_a_repair_that_ends_after_the_upgrade(new):
    def counts(model):
        outcomes = new["stages"]["period pruned"]["models"][model]["health"]["outcomes"]
        return outcomes["recorded"], outcomes["ignored"]

    assert list(map(counts, RESTATED)) == [(10, 0), (0, 0)]


def test_a_watched_model_starts_to_count_silence_and_one_that_chose_not_to_never_does(new):
    def wait(stage, model):
        return new["stages"][stage]["models"][model]["model"]["config"]["rewardWaitSeconds"]

    assert (wait("caught up", "watched"), wait("waits over", "watched")) == (None, 10)
    assert wait("period pruned", "never") is None


def test_exports_are_the_releases(new):
    def part(exports):
        return {key: each | {"model": without(each["model"], "updatedAt")} for key, each in exports.items()}

    assert_same_reply(new, "exports", part)


def test_a_click_on_a_waiting_or_overdue_decision_counts_once(new):
    for model, click in new["replies"]["waiting clicks"].items():
        assert click["statuses"] == ["recorded", "duplicate"], model
        assert click["counts"] == [count + 1 for count in click["before"]], model
    assert new["replies"]["overdue click"]["statuses"] == ["recorded", "duplicate"]


def test_retries_sticky_customers_the_control_group_and_a_shipped_offer_stay(new):
    assert new["replies"]["retries"] == FACTS["retries"]
    assert new["replies"]["held out"] == FACTS["held out"]
    assert_same_reply(new, "shipped")


@pytest.mark.parametrize("when", FACTS["undo"])
def test_a_standing_reset_and_retraction_are_undone(new, when):
    assert [status for status, _ in new["replies"][f"undo {when}"].values()] == [200, 200]
    assert_same_reply(new, f"undo {when}")


def test_old_lists_are_known_again_and_can_be_undone(new):
    assert new["replies"]["assigned again"] == FACTS["mailing"]["assigned"]
    assert_same_reply(
        new, "uploaded again", lambda of: only(of, "listId", "recorded", "duplicate", "learned")
    )
    assert_same_reply(new, "list undone")


def test_a_cursor_goes_on_with_the_events_that_the_release_gave(new):
    def part(event):
        return without(event, "state") if event["modelKey"] in HALF_DONE else as_a_reader_sees(event)

    old_events, new_events = (list(map(part, run["stages"]["opened"]["events"])) for run in (OLD, new))
    assert FACTS["clicked late"] in [event.get("recommendationId") for event in old_events]
    assert_kept(old_events, new_events[: len(old_events)], "events")
    old_ids, new_ids = (run["replies"]["first pass"] for run in (OLD, new))
    assert new_ids[: len(old_ids)] == old_ids


def test_the_cursor_then_gets_each_later_event_once(new):
    def events(run):
        return [event for stage in run["stages"].values() for event in stage["events"]]

    def summary(event):
        names = ("modelKey", "type", "action", "subjectId", "decisions", "recommendationId", "outcome")
        return tuple(repeatable(event.get(name)) for name in names)

    assert len({event["id"] for event in events(new)}) == len(events(new))
    assert Counter(map(summary, events(new))) == Counter(map(summary, events(OLD)))


def test_an_old_repair_event_still_lists_its_decisions(new):
    for event_id, old in OLD["replies"]["repaired decisions"].items():
        listed = new["replies"]["repaired decisions"][event_id]
        assert [without(each, "state") for each in listed] == [without(each, "state") for each in old]


@pytest.mark.parametrize("name", ["resends", "resends at the end"])
def test_outcomes_for_pruned_decisions_are_still_refused(new, name):
    for how, (status, reply) in new["replies"][name]["errors"].items():
        assert status == 404, (how, reply)
        assert reply["error"]["code"] == "unknown_recommendation", how
        assert "pruned" in reply["error"]["message"], how
    before, after = new["replies"][name]["rewards"]
    assert after == before


def test_a_pruned_list_does_not_count_for_the_next_wave(new):
    assert only(new["replies"]["resends"]["list"], "recorded", "problemCount") == {
        "recorded": 0,
        "problemCount": 4,
    }


def test_pruning_goes_on_from_the_middle_of_a_period_and_loses_nothing(new):
    def pruned(answers):
        return answers["health"]["storage"]["prunedDecisions"]

    for stage in ("opened", "period pruned", "all pruned"):
        assert_same(new, stage, PRUNED_MODELS, pruned)
    for model in PRUNED_MODELS:
        first, last = (new["stages"][stage]["models"][model] for stage in ("waits over", "all pruned"))
        assert last["decisions"] == []
        assert_kept(results(first), results(last), model, tolerance=1e-6)
    assert new["stages"]["all pruned"]["models"]["pruned"]["health"]["verdict"]["state"] == "winner"


def test_keys_keep_their_limits_and_the_browser_key_works(new):
    assert new["replies"]["keys"] == {
        "browser scores": 200,
        "browser clicks": 200,
        "browser on another site": 403,
        "browser on another model": 403,
        "limited on its model": 200,
        "limited on another model": 404,
    }
    assert_same_reply(new, "browser decision")


def test_the_queued_alert_is_sent_once_and_nothing_is_announced_again(new):
    alerts, queued = new["replies"]["alerts"], OLD["replies"]["alerts"][0]
    assert queued["event"] == "finished"
    assert_kept([queued], [alert for alert in alerts if alert["event"] == "finished"], "alerts")
    # Before the dump, the webhook was told of a finding of the first, and of the second's winner.
    assert [alert for alert in alerts if alert["modelKey"] in ("unrewarded", "pruned")] == []


def test_the_worker_runs_the_queued_import(new):
    assert_same_reply(new, "imported", lambda reply: reply[1].get("modelState"))
