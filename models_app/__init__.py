"""Bandit models, their ledger, and every way in to them."""
