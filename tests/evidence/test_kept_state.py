"""Score keeps its state for a few decisions, and only while nothing but the counts has moved."""

from tests.support import pass_time


def test_chances_follow_a_few_clicks_within_a_second_and_any_other_change_at_once(api, shop):
    api.create("abc", modelType="auto")
    for _ in range(6):
        shop.visit([{}] * 1000, lambda *_: 0.1, zeros=False)
    shop.fit()
    before = shop.chances()
    api.respond(api.score())
    assert shop.chances() == before
    pass_time(1)
    assert (later := shop.chances()) != before
    shop.visit([{}] * 3, lambda *_: 1)
    assert shop.chances() != later
    api.patch("arms/c", status="retired")
    assert set(shop.chances()) == {"a", "b"}
    api.patch(config={"minEpsilon": 1})
    assert shop.chances() == {"a": 0.5, "b": 0.5}
