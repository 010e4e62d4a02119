"""The background work that keeps each model up to date. `tasks.py` says how often it runs."""
