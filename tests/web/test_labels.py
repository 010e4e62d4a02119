import pytest

from models_app.web.labels import distinct_labels

LONG = "spring-campaign-2027-homepage-hero-banner-with-free-shipping"


@pytest.mark.parametrize("limit", [14, 26])
@pytest.mark.parametrize(
    "names",
    [
        [f"{LONG}-variant-{letter}" for letter in "abc"],
        [f"{LONG}-{colour}-{size}-{LONG}" for colour in ("red", "blue") for size in ("small", "large")],
        [f"{number}-{LONG}" for number in range(9)],
        [LONG, LONG + "2", LONG[:30]],
    ],
)
def test_long_names_become_short_and_stay_apart(names, limit):
    labels = distinct_labels(names, limit)
    assert len(set(labels)) == len(names)
    assert max(map(len, labels)) <= limit


def test_a_label_keeps_the_part_that_differs_and_short_names_whole():
    assert distinct_labels([f"{LONG}-red", f"{LONG}-blue", "<b>"], 14) == [
        "spr…ipping-red",
        "spr…pping-blue",
        "&lt;b&gt;",
    ]
