"""Periods of decision time: the sums that the verdict, the lift, the findings and the charts read."""
