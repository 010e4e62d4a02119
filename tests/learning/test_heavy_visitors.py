"""One customer or browser address cannot outweigh the others, and a model with only one still learns."""

from itertools import count

import pytest

from models_app.core.evidence.cells import MOST_CELLS, SET_ASIDE, Cells
from models_app.core.heavy_visitors import Seen, SetAside, newly_set_aside
from models_app.core.inference.findings import Repair
from models_app.models import AlgorithmModel, Decision
from models_app.schemas.traffic import RecommendRequest, ScoreRequest
from models_app.serving.calls import ScoreCall
from models_app.serving.score import score_many
from models_app.web.repair_links import repair_link
from tests.logins import logged_in
from tests.refreshing import rebuild_everything, refresh_health
from tests.simulated import EVEN, report
from tests.support import pass_time

BOT, BOT_NAME = 0xB07, "000000000b07"
_people = count()


@pytest.fixture(autouse=True)
def own_strangers(monkeypatch):
    """A test's customers are the same whichever tests ran before it. The parameters have the lower ids."""
    monkeypatch.setitem(globals(), "_people", count(10_000))


def visit(bodies, address=None, kind=ScoreRequest):
    (replies,) = score_many([ScoreCall("m", list(map(kind.parse, bodies)), browser_address=address)])
    return [each for reply in replies for each in reply.get("decisions", [reply])]


def click(decisions, offer, every=1):
    if own := [each for each in decisions if each["offerId"] == offer][::every]:
        report(own, outcome="click")


def strangers(how_many):
    return [{"customerId": f"c{next(_people)}"} for _ in range(how_many)]


def crowd(bodies=None, address=None):
    """Visitors who click `good` a third of the time, and `bad` a tenth."""
    decisions = visit(bodies or strangers(300), address)
    click(decisions, "good", 3)
    click(decisions, "bad", 10)


def flood(bodies, address=BOT, kind=ScoreRequest):
    click(visit(bodies, address, kind), "bad")


def refreshed(api):
    pass_time(11)
    refresh_health(AlgorithmModel.objects.get())
    return api.get("health")


def estimates(health):
    return {arm["offerId"]: arm["estimate"] for arm in health["arms"]}


def findings(health):
    return [each for each in health["findings"] if each["code"] == "heavy_visitor"]


def set_aside():
    return Decision.objects.exclude(set_aside=None).count()


def assert_unmoved(health):
    assert estimates(health) == {"good": pytest.approx(0.32, abs=0.05), "bad": pytest.approx(0.12, abs=0.05)}
    assert health["verdict"]["offerId"] == "good", health["verdict"]


@pytest.fixture
def quiet(api):
    """A model that splits its traffic evenly, after 300 honest visits."""
    api.create(["good", "bad"], **EVEN)
    crowd()


@pytest.mark.parametrize(
    ("bodies", "address", "kind", "named"),
    [
        ([{"customerId": "bot"}] * 300, BOT, ScoreRequest, {"browserAddresses": [BOT_NAME]}),
        ([{"customerId": "bot"}] * 300, None, ScoreRequest, {"customerIds": ["bot"]}),
        ([{}] * 300, BOT, ScoreRequest, {"browserAddresses": [BOT_NAME]}),
        (strangers(300), BOT, ScoreRequest, {"browserAddresses": [BOT_NAME]}),
        ([{"offerIds": ["bad"]}] * 300, BOT, ScoreRequest, {"browserAddresses": [BOT_NAME]}),
        ([{"limit": 2}] * 150, BOT, RecommendRequest, {"browserAddresses": [BOT_NAME]}),
    ],
    ids=["one id", "through a server", "no id", "new ids", "offerIds", "lists"],
)
def test_a_flood_counts_but_does_not_teach_and_its_finding_offers_the_retraction(
    api, quiet, bodies, address, kind, named
):
    pass_time(11)
    honest = api.counts()
    flood(bodies, address, kind)
    health = refreshed(api)
    assert_unmoved(health)
    assert sum(pulls for pulls, _ in api.counts().values()) == 600
    (finding,) = findings(health)
    assert (finding["repair"]["action"], finding["repair"]["values"]) == ("retract", named)
    assert api.post("retractions", **named)["decisions"] == 300
    assert api.counts() == honest
    assert findings(refreshed(api)) == []


def test_auto_serves_and_ships_the_best_offer_even_between_fits(api, quiet):
    api.patch(modelType="auto", config={"minEpsilon": 0.2})
    flood([{}] * 300)
    assert refreshed(api)["lift"]["value"] == 0  # the honest visitors had an even split
    flood([{"offerIds": ["bad"]}] * 100)
    visit([{"offerIds": ["good"]}] * 100, BOT)
    assert sum(each["offerId"] == "good" for each in api.score_many(200, dryRun=True)) > 160
    assert api.post("finish")["shippedOffer"] == "good"


def test_epsilon_greedy_goes_by_the_counts_and_its_finding_is_critical(api, quiet):
    flood([{}] * 300)
    (finding,) = findings(refreshed(api))
    api.patch(config={"epsilon": 0, "minEpsilon": 0})
    assert (api.score(dryRun=True)["offerId"], finding["severity"]) == ("bad", "critical")


def test_a_long_flood_is_followed_to_its_end_after_the_worker_was_away(api, quiet, monkeypatch):
    monkeypatch.setattr("models_app.learning.screening.WINDOW", 150)
    for _ in range(3):  # the newest hour is summed first, and has nobody else in its window
        flood([{}] * 200)
        pass_time(3600)
    assert_unmoved(refreshed(api))
    assert set_aside() == 600


def test_a_visitor_who_came_before_the_others_is_set_aside_when_they_come(api):
    api.create(["good", "bad"], **EVEN)
    flood([{}] * 200)
    assert refreshed(api)["verdict"]["offerId"] == "bad"
    pass_time(3600)
    crowd()
    assert_unmoved(refreshed(api))


def test_clicks_teach_nothing_when_only_the_heavy_visitor_has_any(api):
    api.create(["good", "bad"], **EVEN)
    visit(strangers(100))
    flood([{}] * 100)
    assert max(estimates(refreshed(api)).values()) < 0.05


def test_erasing_a_heavy_visitor_gives_them_no_weight(api, quiet):
    flood([{"customerId": "bot"}] * 300, None)
    refreshed(api)
    api.ok("POST", "customers/erase", {"customerIds": ["bot"]})
    rebuild_everything(AlgorithmModel.objects.get())
    health = refreshed(api)
    assert_unmoved(health)
    assert findings(health) == []


@pytest.mark.parametrize(
    ("bodies", "address"),
    [
        ([{"customerId": "script"}] * 300, None),
        ([{"customerId": "script"}] * 300, BOT),
        (strangers(300), BOT),
        ([{"customerId": "kim"}] * 280 + [{"customerId": "lee"}] * 20, None),
        ([{"customerId": f"regular-{n % 3}"} for n in range(300)], None),
        ([{"customerId": f"regular-{n % 5}"} for n in range(400)] + strangers(200), None),
    ],
    ids=["one customer", "one browser", "one proxy", "two customers", "three customers", "regulars"],
)
def test_visitors_who_outweigh_nobody_teach_in_full(api, bodies, address):
    api.create(["good", "bad"], **EVEN)
    crowd(bodies, address)
    health = refreshed(api)
    assert_unmoved(health)
    assert (set_aside(), findings(health)) == (0, [])


def test_behind_one_proxy_only_the_heavy_customer_is_set_aside(api):
    api.create(["good", "bad"], **EVEN)
    crowd(address=BOT)
    flood([{"customerId": "bot"}] * 300)
    refreshed(api)
    crowd(address=BOT)
    (finding,) = findings(refreshed(api))
    assert (set_aside(), finding["repair"]["values"]) == (300, {"customerIds": ["bot"]})


def test_the_listing_shows_and_filters_by_address(api, quiet):
    flood([{}] * 30)
    refreshed(api)
    listed = api.ok("GET", f"algorithm-models/m/decisions/?limit=31&browserAddress={BOT_NAME}")["data"]
    assert [(each["browserAddress"], each["setAside"]) for each in listed] == [(BOT_NAME, True)] * 30


@pytest.mark.parametrize("name", ["203.0.113.7", "000000000000", "b07"])
def test_an_address_is_named_by_its_hash(api, name):
    api.create()
    error = api.error("POST", "algorithm-models/m/retractions", {"browserAddresses": [name]})
    assert (error["status"], "12 hexadecimal digits" in error["message"]) == (400, True)


@pytest.mark.parametrize(("visits", "rewards", "is_heavy"), [(20, 5, False), (21, 0, True), (6, 6, True)])
def test_among_strangers_a_visitor_may_have_twenty_visits_and_five_rewards(visits, rewards, is_heavy):
    others = [Seen(f"other-{n}", None, None, None, 0, True, None) for n in range(10)]
    own = [Seen(f"own-{n}", "kim", None, None, float(n < rewards), True, None) for n in range(visits)]
    assert newly_set_aside(others + own, lambda _: False) == {
        each.id: SetAside.CUSTOMER for each in own if is_heavy
    }


def test_a_rollup_that_pools_rare_strata_keeps_what_is_set_aside_apart():
    strata = [SET_ASIDE, *range(10, 11 + MOST_CELLS)]
    cells = Cells.of(arm=[1] * len(strata), stratum=strata, pulls=[1] + [2] * (len(strata) - 1))
    total = Cells.total([cells])
    assert (len(total) < MOST_CELLS, total.pulls[~total.teaching].sum()) == (True, 1)


def test_what_was_set_aside_stays_so_when_it_is_pruned(api, quiet):
    flood([{}] * 300)
    api.patch(config={"attributionSeconds": 3600, "retentionSeconds": 3600})
    pass_time(3 * 3600)
    for _ in range(2):
        health = refreshed(api)
    assert not Decision.objects.exists()
    assert_unmoved(health)


def test_amounts_are_set_aside_in_a_sticky_model_with_a_control(api):
    control = {"offerId": "good", "share": 0.1}
    api.create(["good", "bad"], rewardType="continuous", stickySeconds=3600, control=control, **EVEN)
    honest, flooded = visit(strangers(300)), visit(strangers(300), BOT)
    for decisions, offer, every in ((honest, "good", 3), (honest, "bad", 10), (flooded, "bad", 1)):
        report([each for each in decisions if each["offerId"] == offer][::every], reward=50)
    health = refreshed(api)
    assert estimates(health) == {"good": pytest.approx(16, abs=3), "bad": pytest.approx(6, abs=3)}
    assert len(findings(health)) == 1


def test_a_flood_does_not_use_up_a_tests_length(api, quiet):
    api.patch(config={"finishWhen": {"decisions": 500}})
    flood([{}] * 300)
    refreshed(api)
    assert api.get()["status"] == "active"
    crowd()
    refreshed(api)
    assert api.get()["shippedOffer"] == "good"


def test_a_rule_ships_by_the_other_visitors(api, quiet):
    api.patch(config={"finishWhen": {"winner": True}})
    flood([{}] * 300)
    refreshed(api)
    assert api.get()["shippedOffer"] == "good"


def test_a_floods_clicks_alone_name_no_best_offer(api):
    api.create(["good", "bad"], **EVEN)
    visit(strangers(100))
    flood([{}] * 100)
    assert refreshed(api)["best"] is None


@pytest.mark.parametrize("address", [BOT, None])
def test_the_findings_link_opens_a_filled_form(api, quiet, address):
    flood([{"customerId": "bot"}] * 300, address)
    (finding,) = findings(refreshed(api))
    repair = Repair("retract", "", finding["repair"]["values"])
    _, link = repair_link(AlgorithmModel.objects.get(), repair, frozenset({"manage"}))[:2]
    assert "It matches 300 decisions." in logged_in("admin").get(link).text


def test_erasure_takes_an_address_out_of_its_retraction(api, quiet):
    flood([{"customerId": "bot"}] * 30)
    api.post("retractions", browserAddresses=[BOT_NAME])
    api.ok("POST", "customers/erase", {"customerIds": ["bot"]})
    assert [each["browserAddresses"] for each in api.get("retractions")["data"]] == [[]]


@pytest.mark.parametrize("address", [BOT, None])
def test_erasure_drops_their_finding_at_once(api, quiet, address):
    flood([{"customerId": "bot"}] * 300, address)
    assert findings(refreshed(api))
    api.ok("POST", "customers/erase", {"customerIds": ["bot"]})
    assert findings(api.get("health")) == []


def test_erased_visitors_of_a_proxy_are_no_crowd_for_it_to_outweigh(api):
    api.create(["good", "bad"], **EVEN)
    crowd(people := strangers(300), BOT)
    api.ok("POST", "customers/erase", {"customerIds": [each["customerId"] for each in people[:40]]})
    crowd(address=BOT)
    assert_unmoved(refreshed(api))
    assert set_aside() == 0


@pytest.mark.parametrize(("others", "later"), [(9, 0), (10, 300)])
def test_an_address_that_has_had_the_model_to_itself_for_a_day_teaches_again(api, others, later):
    api.create(["good", "bad"], **EVEN)
    visit(strangers(30))
    crowd(address=BOT)
    refreshed(api)
    pass_time(86_400)
    visit(strangers(others))
    crowd(address=BOT)
    refreshed(api)
    assert set_aside() == 300 + later


def test_visitors_from_before_a_reset_are_no_crowd(api, quiet):
    api.post("reset-learning")
    crowd([{"customerId": "script"}] * 300)
    assert_unmoved(refreshed(api))
    assert set_aside() == 0


def test_a_page_cannot_have_a_servers_customer_set_aside(api, quiet):
    api.score(customerId="kim")
    visit([{"customerId": "kim"}] * 30, BOT)
    refreshed(api)
    assert (set_aside(), Decision.objects.get(customer_id="kim", browser_address=None).set_aside) == (
        30,
        None,
    )


def test_clicks_on_many_slots_of_one_list_are_one_rewarded_visit(api):
    api.create("abcdefgh", **EVEN)
    visit(strangers(40))
    report(visit([{"customerId": "kim", "limit": 8}], kind=RecommendRequest), outcome="click")
    refreshed(api)
    assert set_aside() == 0


@pytest.mark.parametrize("address", [None, 1], ids=["server's", "honest browser's"])
def test_a_flood_does_not_take_the_outcomes_of_anonymous_visitors(api, quiet, address):
    (honest,) = visit([{"offerIds": ["good"]}], address)
    visit([{"offerIds": ["good"]}] * 60, BOT)
    if address:
        refreshed(api)
    receipt = api.respond(None, "convert", customerId="kim", offerId="good", idempotencyKey="order")
    assert receipt["recommendationId"] == honest["recommendationId"]


def test_five_other_addresses_are_a_crowd(api):
    api.create(["good", "bad"], **EVEN)
    for address in range(1, 6):
        visit([{}], address)
    flood(strangers(250))
    assert (len(findings(refreshed(api))), set_aside()) == (1, 250)


@pytest.mark.parametrize(("more", "kind"), [({}, ScoreRequest), ({"limit": 2}, RecommendRequest)])
def test_guessing_sticky_customers_ids_gives_their_offers_and_not_their_decisions(api, more, kind):
    api.create(["good", "bad"], stickySeconds=3600, **EVEN)
    bodies = [each | more for each in strangers(100)]
    own = [each for at, body in enumerate(bodies, 1) for each in visit([body], at, kind)]
    guessed = visit(bodies, BOT, kind)
    assert [each["offerId"] for each in guessed] == [each["offerId"] for each in own]
    assert visit(bodies, BOT, kind) == guessed
    assert visit(bodies[:1], 1, kind)[0] == own[0]
    click(guessed, "bad")
    assert (len(findings(health := refreshed(api))), health["best"]) == (1, None)


def test_the_scripts_own_id_keeps_its_decision_at_any_address(api):
    api.create(stickySeconds=3600)
    body = [{"customerId": "anon-1k9x0f3q7m2ab8c4d5e6f7g"}]
    assert visit(body, 1) == visit(body, 2)


def test_a_flood_is_neither_a_tracking_outage_nor_a_gain_over_the_control(api):
    api.create(["good", "bad"], control={"offerId": "good", "share": 0.3}, **EVEN)
    crowd()
    control = refreshed(api)["control"]
    flood(strangers(200))
    visit([{}] * 400, BOT)
    pass_time(600)
    health = refreshed(api)
    assert health["control"] == control
    assert "outcomes_gap" not in [each["code"] for each in health["findings"]]
