def test_every_arm_and_prior_is_zeroed_and_the_settings_stay(api):
    arms = {"a": {"pulls": 9, "totalReward": 3, "prior": {"alpha": 1, "beta": 2}}, "b": {"status": "retired"}}
    config = api.create(arms, epsilon=0.3)["config"]
    old = api.score()
    api.patch(status="paused")
    model = api.post("reset-learning")
    assert (model["status"], model["config"], model["modelState"]["totalPulls"]) == ("paused", config, 0)
    after = [(arm["prior"], arm["status"]) for arm in model["modelState"]["arms"].values()]
    assert after == [(None, "active"), (None, "retired")]
    assert api.respond(old)["reason"] == "reset"
    assert api.counts() == {"a": (0, 0), "b": (0, 0)}


def test_an_outcome_counted_before_a_reset_is_still_a_duplicate_after_it(api):
    api.create("a")
    click = {"customerId": "x", "offerId": "a", "idempotencyKey": "k"}
    api.respond(**click)
    api.post("reset-learning")
    assert api.respond(**click)["status"] == "duplicate"
    assert api.counts() == {"a": (0, 0)}


def test_a_body_meant_for_another_call_resets_nothing(api):
    api.create({"a": {"pulls": 1}})
    for path, body in [("", {"offerId": "a"}), ("", {"dryRun": True}), ("?dryRun=true", None)]:
        assert api.error("POST", f"algorithm-models/m/reset-learning{path}", body)["status"] == 400
    assert api.counts() == {"a": (1, 0)}
