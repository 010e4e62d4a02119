"""Comparisons and advice, from what a user asks for."""
