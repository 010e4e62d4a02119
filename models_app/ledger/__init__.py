"""Reads and writes the ledger, which is the record of every decision and outcome."""
