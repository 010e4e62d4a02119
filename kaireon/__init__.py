"""Kaireon: a self-hosted bandit service."""

__version__ = "0.1.0"
