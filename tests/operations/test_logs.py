import io
import json
import logging

import pytest
from django.db import IntegrityError, OperationalError, transaction
from django.test import Client

from kaireon.logs import JsonLines, NoRepeats
from models_app.models import Heartbeat
from tests.logins import logged_in

CUSTOMER = "ada@example.com"
logger = logging.getLogger("kaireon.tests")


@pytest.fixture
def log():
    """Gives the lines logged so far. None may name the customer."""
    handler = logging.StreamHandler(io.StringIO())
    handler.setFormatter(JsonLines())
    handler.addFilter(NoRepeats())
    logging.root.addHandler(handler)
    yield lambda: [json.loads(line) for line in handler.stream.getvalue().splitlines()]
    logging.root.removeHandler(handler)
    assert CUSTOMER not in handler.stream.getvalue()


def test_an_exception_is_its_type_and_frames_without_the_value_it_choked_on(log):
    try:
        int(CUSTOMER)
    except ValueError as error:
        logger.exception("It failed: %s", error)
    (line,) = log()
    assert (line["level"], line["logger"]) == ("error", "kaireon.tests")
    assert line["message"] == "It failed: ValueError"
    assert line["errors"][0]["frames"][0].endswith("without_the_value_it_choked_on")


def test_a_database_error_does_not_quote_the_row(db, log):
    Heartbeat.objects.create(sweep=CUSTOMER, at="2026-01-01T00:00Z")
    with pytest.raises(IntegrityError) as failure, transaction.atomic():
        Heartbeat.objects.create(sweep=CUSTOMER, at="2026-01-01T00:00Z")
    logger.error("It failed.", exc_info=failure.value)
    assert log()[0]["errors"][0]["error"] == "IntegrityError"


def test_keys_and_passwords_are_masked_and_an_outage_keeps_its_cause(log):
    logger.warning("krn_0123abcd at redis://me:hunter2@cache/0: %s", OperationalError(f"down\n{CUSTOMER}"))
    assert log()[0]["message"] == "krn_*** at redis://***@cache/0: OperationalError: down"


def test_a_failed_request_is_named_by_its_route(api, log, monkeypatch):
    monkeypatch.setattr("models_app.api.endpoint.get_model", lambda name: {}[name])
    assert api.error("GET", f"algorithm-models/{CUSTOMER}/decisions?customerId={CUSTOMER}")["status"] == 500
    assert "/decisions" in log()[-1]["message"]
    assert log()[-1]["message"].endswith("was answered with 500.")


def test_what_visitors_get_wrong_is_not_logged(db, log):
    Client().post("/accounts/login/", {"username": CUSTOMER, "password": "wrong"})
    assert logged_in("admin").get(f"/{CUSTOMER}/").status_code == 404
    assert log() == []


def test_a_repeated_line_is_said_once_in_ten_seconds():
    repeats = NoRepeats()
    records = [("down", 100), ("down", 105), ("other", 106), ("down", 111)]
    said = [repeats.filter(logging.makeLogRecord({"msg": text, "created": at})) for text, at in records]
    assert said == [True, False, True, True]
