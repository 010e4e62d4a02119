"""Turns the ledger into periods, and the periods into the fit that score and Model Health read."""
