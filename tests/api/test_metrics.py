import asyncio

from prometheus_client import Histogram

from models_app.api import metrics
from tests.support import on_a_loop


def test_times_that_are_noted_together_fill_the_buckets_that_each_would():
    seconds = [0, 0.001, 0.0011, 0.0011, 0.25, 10, 11]
    one_by_one = Histogram("h", "", buckets=metrics._LATENCY._upper_bounds, registry=None)

    async def note():
        times = metrics.RequestTimes()
        for each in seconds:
            times.note("together", 200, each)
            one_by_one.observe(each)
        await asyncio.sleep(0)

    def values(histogram):
        return [each.value for each in histogram.collect()[0].samples if not each.name.endswith("_created")]

    on_a_loop(note())
    assert values(metrics._LATENCY.labels("together", 200)) == values(one_by_one)
    assert values(one_by_one)[-2] == len(seconds)
