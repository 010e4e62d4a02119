"""Kaireon: a self-hosted bandit service."""

__version__ = "0.2.0.dev0"
