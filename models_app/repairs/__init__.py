"""Resets, restores, retractions and erasure, and the snapshots that come before them."""
