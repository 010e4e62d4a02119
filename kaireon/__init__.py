"""Kaireon: a self-hosted bandit service."""

__version__ = "0.3.0.dev0"
