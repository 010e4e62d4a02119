import re
from datetime import datetime, timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from models_app.core import clock
from models_app.core.inference.lift import Lift
from models_app.health.overview import Spark
from models_app.models import AlgorithmModel, Heartbeat, Snapshot
from models_app.templatetags import ui
from models_app.web.overview import sparkline
from tests.logins import logged_in
from tests.refreshing import refresh_health
from tests.support import THREE_ARMS, wait_out_silence
from tests.web.pages import MARKUP, figure_in, link_in, offers_in, play_hours, text_of


@pytest.fixture
def admin(db, monkeypatch):
    monkeypatch.setattr("models_app.health.heartbeats.WORKER_SILENCE", timedelta(hours=1))
    Heartbeat.objects.create(sweep="refresh", at=timezone.now(), overdue_after=3600)
    return logged_in("admin")


def test_the_three_arm_example_is_in_the_first_html(api, admin):
    api.ok("POST", "algorithm-models", {**THREE_ARMS, "key": "m"})
    page = admin.get("/models/m/")
    text = text_of(page)
    assert offers_in(page) == ["off-cashback", "off-travel", "off-nofee"]
    assert "Bandit Arms — Eps-greedy" in text
    assert all(figure in text for figure in ("65.0%", "30.0%", "18.0%", "Current ε 0.0769", "94.9%"))
    assert "off-cashback is the winner" in text
    parts = ["the winner", "Chance that it is best", "Bandit Arms", "Over time"]
    assert sorted(parts, key=text.index) == parts


def test_the_under_bar_is_the_root_of_the_share_of_the_most_pulls(api, admin):
    api.create({"a": {"pulls": 400, "totalReward": 200}, "b": {"pulls": 100, "totalReward": 10}, "c": {}})
    meters = re.findall(r'role="meter"[^>]*aria-valuenow="([^"]*)"', admin.get("/models/m/").text)
    assert list(map(float, meters)) == [1, 0.5, 0]


def test_thompson_arms_show_their_prior_and_posterior(api, admin):
    arms = {"a": {"pulls": 10, "totalReward": 4, "prior": {"alpha": 2, "beta": 3}}}
    api.create(arms, modelType="thompson_bandit")
    text = text_of(admin.get("/models/m/"))
    assert "Bandit Arms — Thompson" in text
    assert "prior Beta(2, 3) · posterior Beta(6, 9)" in text


def test_a_negative_mean_runs_left_from_zero(api, admin):
    arms = {"gain": {"pulls": 1, "totalReward": 3}, "loss": {"pulls": 1, "totalReward": -1}}
    api.create(arms, modelType="auto", rewardType="continuous")
    page = admin.get("/models/m/")
    bars = re.findall(r'class="bar"[^>]*left: ([\d.]+)%; width: ([\d.]+)%', page.text)
    (gain_left, gain), (loss_left, loss) = (map(float, bar) for bar in bars)
    assert loss_left + loss == pytest.approx(gain_left, abs=0.02)
    assert gain == pytest.approx(3 * loss, abs=0.05)
    assert "−1.00" in text_of(page)


def test_500_arms_are_paged_searched_and_sorted(api, admin):
    api.create({f"offer-{n}": {"pulls": 1000 + n, "totalReward": n} for n in range(500)})
    first = admin.get("/models/m/")
    assert offers_in(first) == [f"offer-{n}" for n in range(499, 449, -1)]
    assert offers_in(admin.get("/models/m/" + link_in(first, "Next")))[0] == "offer-449"
    assert offers_in(admin.get("/models/m/?find=OFFER-33&order=pulls"))[:2] == ["offer-33", "offer-330"]
    assert "No offer matches" in text_of(admin.get("/models/m/?find=zzz"))
    assert offers_in(admin.get("/models/m/?page=x&order=y&range=z")) == offers_in(first)


def test_queries_do_not_grow_with_arms_or_models(api, admin):
    def queries(path):
        with CaptureQueriesContext(connection) as captured:
            assert admin.get(path).status_code == 200
        return len(captured)

    api.create("ab")
    play_hours(api, [2])
    few = queries("/"), queries("/models/m/")
    api.patch(modelState={"arms": {str(n): {"label": "x"} for n in range(80)}})
    for key in "xyz":
        api.create(key=key)
    play_hours(api, [5, 5])
    assert (queries("/"), queries("/models/m/")) == few


def test_the_charts_hold_the_ledgers_rates_and_mark_a_reset(api, admin):
    api.create("a")
    play_hours(api, [2, 10, 4])
    api.post("reset-offer", offerId="a")
    page = admin.get("/models/m/")
    assert figure_in(page, "rate")["data"][0]["y"] == [0.1, 0.5, 0.2]
    assert set(figure_in(page, "allocation")["data"][0]["y"]) == {1}
    assert figure_in(page, "exploration")["data"][0]["y"] == pytest.approx(
        [0.1 / 1.02, 0.1 / 1.04, 0.1 / 1.06, 0.1 / 1.06, 0.1]
    )
    for name in ("rate", "allocation", "exploration"):
        assert [mark["text"] for mark in figure_in(page, name)["layout"]["annotations"]] == ["reset"]


def test_all_time_ends_with_an_idle_models_last_event(api, admin):
    api.create("a")
    play_hours(api, [2, 10])

    def end(query):
        text = figure_in(admin.get(f"/models/m/{query}"), "rate")["layout"]["xaxis"]["range"][1]
        return datetime.fromisoformat(f"{text}Z")

    assert end("") < timezone.now() - timedelta(minutes=50)
    assert end("?range=24h") > timezone.now()


def test_one_bulk_call_has_a_visible_share_of_traffic(api, admin):
    api.create()
    play_hours(api, [2])
    figure = figure_in(admin.get("/models/m/"), "allocation")
    start, end = map(datetime.fromisoformat, figure["layout"]["xaxis"]["range"])
    first, *_, last = map(datetime.fromisoformat, figure["data"][0]["x"])
    assert start <= first < first + (end - start) / 40 < last <= end
    first, last = map(
        datetime.fromisoformat, figure_in(admin.get("/models/m/"), "exploration")["data"][0]["x"]
    )
    assert last - first > (end - start) / 10


def test_a_paused_model_names_what_it_really_serves(api, admin):
    api.ok("POST", "algorithm-models", {**THREE_ARMS, "key": "m"})
    api.patch(status="paused", config={"fallbackOffer": "off-nofee"})
    text = text_of(admin.get("/models/m/"))
    assert ("Every score gets off-nofee." in text, "Traffic now" in text) == (True, True)
    shares = {arm["offerId"]: arm["probability"] for arm in api.get("health")["arms"]}
    assert shares == {"off-nofee": 1, "off-cashback": 0, "off-travel": 0}
    api.ok("PATCH", "algorithm-models/m/arms/off-nofee", {"status": "retired"})
    assert f"Every score gets {api.score()['offerId']}" in text_of(admin.get("/models/m/"))


def test_a_long_offer_id_does_not_take_over_the_overview(api, admin):
    api.create({"x" * 255: {"pulls": 10, "totalReward": 5}})
    assert f" {'x' * 47}… leads" in text_of(admin.get("/"))


def test_a_long_history_of_snapshots_is_thinned_but_keeps_repairs(api, admin):
    api.create()
    model, now = AlgorithmModel.objects.get(), timezone.now()
    Snapshot.objects.bulk_create(
        Snapshot(
            model=model,
            taken_at=now - timedelta(minutes=n),
            reason="restore" if n == 501 else "scheduled",
            epsilon=n / 1000,
            total_pulls=0,
            stored={},
        )
        for n in range(1, 1000)
    )
    epsilons = figure_in(admin.get("/models/m/"), "exploration")["data"][0]["y"]
    assert 150 < len(epsilons) < 210
    assert (epsilons[0], 0.501 in epsilons) == (0.999, True)


def test_markup_in_an_offer_stays_text(api, admin):
    api.create({MARKUP: {"label": MARKUP}})
    api.patch(name=MARKUP, description=MARKUP)
    play_hours(api, [3])
    for path in (
        "/",
        "/models/m/",
        "/models/m/history/",
        "/models/m/receipts/?q=hour-1",
        "/models/m/settings/",
    ):
        page = admin.get(path)
        assert "onerror" in page.text
        assert "<img src=x" not in page.text
    page = admin.get("/models/m/")
    assert offers_in(page) == [MARKUP]
    assert "<" not in figure_in(page, "rate")["data"][0]["name"]


def test_empty_pages_say_what_to_do(api, admin):
    assert "No models yet" in text_of(admin.get("/"))
    api.create([])
    text = text_of(admin.get("/models/m/"))
    assert all(hint in text for hint in ("Nothing has been served yet", "No arms yet"))


def test_the_overview_puts_the_worst_first_and_warns_of_a_stopped_worker(api, admin):
    api.create(key="a-fine")
    heavy = {offer: {"pulls": 6000, "totalReward": 600} for offer in "ab"}
    api.create(heavy, key="z-sick", epsilon=0.3, decayRate=0)
    page = admin.get("/")
    assert re.findall(r'data-model="([^"]*)"', page.text) == ["z-sick", "a-fine"]
    assert "Worker running · 2 models · 1 needs attention" in text_of(page)
    Heartbeat.objects.all().delete()
    assert "<code>kaireon worker</code>" in admin.get("/").text


def test_no_model_is_called_healthy_while_nothing_checks_it(api, admin):
    api.ok("POST", "algorithm-models", THREE_ARMS)
    assert all(words in text_of(admin.get("/")) for words in ("Healthy", "no findings"))
    Heartbeat.objects.all().delete()
    text = text_of(admin.get("/"))
    assert "Not being checked" in text
    assert not any(words in text for words in ("Healthy", "no findings"))


@pytest.mark.parametrize(("pulls", "high"), [(2, 12 / 102), (50, 1)])
def test_an_hour_that_has_just_begun_does_not_spike_the_sparkline(pulls, high):
    now = timezone.now()
    assert sparkline([Spark(now, 100, 10)] * 23 + [Spark(now, pulls, pulls)]).high == high


def test_the_rate_chart_leaves_out_successes_whose_silences_are_still_to_come(api, admin):
    api.create("a")
    play_hours(api, [2, 4])
    with clock.shifted(-6):
        for decision in api.score_many(60)[:20]:
            api.respond(decision)
    refresh_health(AlgorithmModel.objects.get())
    assert figure_in(admin.get("/models/m/"), "rate")["data"][0]["y"] == [0.1, 0.2]
    wait_out_silence()
    refresh_health(AlgorithmModel.objects.get())
    assert figure_in(admin.get("/models/m/"), "rate")["data"][0]["y"] == [0.1, 0.2, 1 / 3]


def test_receipts_list_rejections_and_are_found_by_customer_or_recommendation(api, admin):
    api.create("a")
    decision = api.score(customerId="ann")
    api.error("POST", "respond", {"recommendationId": decision["recommendationId"], "outcome": "clik"})
    api.respond(decision)
    api.respond(decision)
    play_hours(api, [0])
    for each in api.score_many(10):
        api.respond(each)
    assert "does not know 'clik'" in text_of(admin.get("/models/m/receipts/"))
    for query in ("ann", decision["recommendationId"]):
        text = text_of(admin.get("/models/m/receipts/", {"q": query}))
        assert f"{decision['recommendationId']} a ann 100.0% counted 1 click recorded" in text.replace(
            "exploring ", ""
        )
        assert "duplicate click" in text
    for query in ("nobody", "\x00", "0" * 32):
        assert "Nothing found" in text_of(admin.get("/models/m/receipts/", {"q": query}))
    assert "recorded click" not in text_of(admin.get("/models/m/receipts/?status=rejected"))
    api.post("retractions", customerIds=["ann"])
    assert "recorded retracted click a ann" in text_of(admin.get("/models/m/receipts/"))


def test_no_page_shadows_a_models_key(api, admin):
    for key in ("new", "keys", "a.b:c"):
        api.create(key=key)
        assert offers_in(admin.get(f"/models/{key}/")) == ["a", "b"]


@pytest.mark.parametrize(
    ("show", "value", "text"),
    [
        (ui.mean, 0.65, "0.650"),
        (ui.mean, 0.00123456, "0.00123"),
        (ui.mean, -1234.5, "−1,234.500"),
        (ui.mean, -1e-12, "0.000000"),
        (ui.percent, 0.99999, ">99.9%"),
        (ui.percent, 1, "100.0%"),
        (ui.percent, 1e-9, "<0.1%"),
        (ui.number, 1200.0, "1,200"),
        (ui.number, None, "–"),
        (ui.relative, Lift(0.04, 0.03, 0.05, 0.1, 1000), "+40.0%"),
        (ui.relative, Lift(0.04, 0.01, 0.07, 0.04, 1000), ""),
        (ui.relative, Lift(4, -0.5, 8.6, 2, 1000), ""),
    ],
)
def test_numbers_read_without_misleading(show, value, text):
    assert show(value) == text


def test_a_model_that_was_paused_before_it_learned_anything_has_its_page(api, admin):
    api.create()
    api.patch(status="paused")
    assert "This model is paused, and counts no new decisions." in text_of(admin.get("/models/m/"))
