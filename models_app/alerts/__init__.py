"""Tells a webhook of findings, winners and finishes."""
