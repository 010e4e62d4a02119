"""Decisions go in, and a belief about each arm for this visitor comes out.

A decision's expected reward is the share of rewards that have had time to arrive, times a rate whose
log-odds add up: the level of its moment, its stratum's, its attributes', and its arm's own. `fitting.py`
takes those apart in turn, and `evidence.py` puts them together again for one visitor.
"""
