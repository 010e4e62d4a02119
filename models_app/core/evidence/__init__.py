"""The statistical model behind `auto` and the estimates, which compares arms as if they had equal visitors.

A decision's expected reward is a rate, times the share of rewards that have had time to arrive. The rate's
log-odds are a sum of terms: one each for the time, the set of eligible arms (the stratum), the visitor's
attributes, the offer's features and the arm. `fitting.py` estimates the terms, and `evidence.py` adds them up
for one visitor.
"""
