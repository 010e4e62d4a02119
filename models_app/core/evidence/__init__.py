"""The statistical model behind `auto` and the estimates, which compares arms as if they had equal visitors.

A decision's expected reward is a rate, times the share of rewards that have had time to arrive. The rate's
log-odds are a sum of terms: one each for the time, the set of eligible arms (the stratum), the slot, the
visitor's attributes, the offer's features and the arm, and their interactions. `fitting.py` estimates the
terms, and `evidence.py` adds them up for one visitor.

One logistic regression with a Laplace posterior (`regression.py`) gives the terms of the visitor and of the
features. `spreads.py` weighs how large each is, and `crosses.py` which interactions enter. With the visitor's
terms taken out, and starting from the features', `tracking.py` follows the shared level and each arm.

An opening balance is the oldest part of the past. A prior is added to the belief as pulls, and fades as its
arm's past does. All arms are taken to share one distribution of delays.
"""
