"""Reads and writes the ledger, which is the record of every decision and outcome.

A decision's id holds its time, and its `due_at` is the end of its wait. `writer.py` compares a decision
before and after a change to find what the counts gain. Two unique constraints on outcomes back up respond's
check for duplicates. `verify` is one statement, so it sees one moment even under traffic.
"""
