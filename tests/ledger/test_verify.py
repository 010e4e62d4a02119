import pytest
from django.core.management import CommandError, call_command
from django.db.models import F

from models_app.models import Arm, Decision


@pytest.fixture(params=["binary", "continuous"])
def _traffic(api_as, request):
    api = api_as("admin")
    api.create({"a": {"pulls": 10**6, "totalReward": 1000}, "b": {}}, rewardType=request.param)
    for reward in (0.1, 0.7):
        api.respond(api.score(offerIds=["a"]), reward=reward)


@pytest.mark.usefixtures("_traffic")
def test_verify_passes_on_an_untouched_ledger(capsys):
    call_command("verify")
    assert "1,000,002 pulls" in capsys.readouterr().out


def test_verify_doubts_an_empty_database(db, capsys):
    call_command("verify")
    assert "wrong database" in capsys.readouterr().err


@pytest.mark.usefixtures("_traffic")
@pytest.mark.parametrize(
    "tamper",
    [
        lambda: Arm.objects.filter(offer_id="a").update(stored_pulls=F("stored_pulls") + 1),
        lambda: Arm.objects.filter(offer_id="a").update(total_reward=F("total_reward") - 0.001),
        lambda: Arm.objects.filter(offer_id="a").update(total_squares=F("total_squares") + 0.001),
        lambda: Decision.objects.filter(reward=0.1).update(reward=0.2),
        lambda: Decision.objects.filter(reward=0.1).delete(),
    ],
    ids=["pulls", "reward", "squares", "a decision's reward", "a lost decision"],
)
def test_verify_fails_and_names_the_arm_when_a_count_is_changed_behind_its_back(tamper, capsys):
    tamper()
    with pytest.raises(CommandError, match="1 of 2 arms") as failure:
        call_command("verify")
    assert failure.value.returncode == 1
    assert capsys.readouterr().out.startswith("m 'a': ")
