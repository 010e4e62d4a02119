"""Policies on simulated traffic."""
