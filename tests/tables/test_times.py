from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from models_app.tables.questions import Undecided
from models_app.tables.times import Times


def read(cell, *others, day_first=None, zone=UTC):
    return Times(lambda: [cell, *others], day_first, zone).moment(cell)


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-14T09:00:00Z",
        "2024-03-14 14:30:00+0530",
        "14/03/2024 09:00",
        "3/14/2024 9:00 AM",
        "14.03.2024 09:00",
        "Mar 14, 2024 5:00 am EDT",
        "45365.375",
        "1710406800",
        "1710406800000",
        "1710406800000000",
        "2024-03-14 04:00 GMT-05:00",
        "2024-03-14 14:30 (UTC+5:30)",
        "Thu Mar 14 2024 05:00:00 GMT-0400 (Eastern Daylight Time)",
        "14 March 2024 10:00 GMT+1",
    ],
)
def test_usual_spellings_give_the_same_moment(cell):
    assert read(cell) == datetime(2024, 3, 14, 9, tzinfo=UTC)


def test_the_order_of_day_and_month_comes_from_the_column_or_the_user():
    assert read("01/02/2024", "13/02/2024").month == 2
    assert read("01/02/2024", "01/13/2024").month == 1
    assert read("01/02/2024", day_first=True).month == 2
    assert read("2024-01-02", day_first=True).month == 1
    with pytest.raises(Undecided) as doubt:
        read("01/02/2024")
    assert doubt.value.option == "dates"


def test_a_bare_date_is_the_end_of_that_day_in_the_given_zone():
    assert read("2024-01-15", zone=ZoneInfo("Europe/Paris")).isoformat() == "2024-01-15T22:59:59.999999+00:00"


def test_midnight_is_a_bare_date_only_if_the_whole_column_has_it():
    assert read("2024-01-15 00:00:00", "2024-01-16 00:00:00").hour == 23
    assert read("2024-01-15 00:00:00", "2024-01-16 09:00:00").hour == 0


@pytest.mark.parametrize("cell", ["soon", "2024-03-14 9:" + "9" * 40, "12", "09:30", "2024-03-14 09:00 XYZ"])
def test_what_is_no_moment_is_refused(cell):
    with pytest.raises(ValueError, match="not a date"):
        read(cell)
