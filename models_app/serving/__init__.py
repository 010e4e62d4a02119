"""The request path: score chooses offers, and respond records their outcomes."""
