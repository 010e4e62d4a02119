from models_app.schemas.traffic import RecommendRequest
from models_app.serving.calls import ScoreCall
from models_app.serving.score import score_many

RATES = {"phone": {"a": 0.7, "b": 0.4, "c": 0.1}, "desktop": {"a": 0.1, "b": 0.4, "c": 0.7}}


def test_visitors_who_share_a_commit_each_get_their_own_order_and_their_own_side(shop):
    shop.api.create("abc", modelType="auto", personalizeBy=["device"], control={"offerId": "b", "share": 0.3})
    visitors = [{"attributes": {"device": device}} for device in RATES] * 450
    shop.visit(visitors, lambda request, offer: RATES[request["attributes"]["device"]][offer])
    shop.fit()
    lists = score_many([ScoreCall("m", [RecommendRequest.parse(visitor)]) for visitor in visitors[:200]])
    orders = [("".join(slot["offerId"] for slot in slots), slots[0]["holdout"]) for slots in lists]
    assert sum(order in {("abc", False), ("bac", True)} for order in orders[::2]) > 85
    assert sum(order in {("cba", False), ("bca", True)} for order in orders[1::2]) > 85
