"""The widths of GrowthBook's sequential intervals, with its default tuning. Needs `pip install gbstats`.

Reads a JSON list of tests, each with two arms' (count, sum, squares), and prints a list of widths.
"""

import json
import sys

from gbstats.frequentist.tests import SequentialConfig, SequentialTwoSidedTTest
from gbstats.models.statistics import SampleMeanStatistic

widths = []
for arms in json.load(sys.stdin):
    a, b = (
        SampleMeanStatistic(n=round(count), sum=total, sum_squares=squares) for count, total, squares in arms
    )
    low, high = SequentialTwoSidedTTest(
        a, b, SequentialConfig(difference_type="absolute")
    ).confidence_interval
    widths.append(high - low)
print(json.dumps(widths))
