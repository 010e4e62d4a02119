"""Turns the ledger into periods, and the periods into the fit that score and Model Health read.

A miss leaves no mark. Instead, a period that holds waiting decisions is summed again when the first of them
is due. A repair leaves marks, or raises an arm's epoch so that its earlier decisions no longer count.
"""
