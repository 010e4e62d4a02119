"""Deletes decisions and outcomes that are older than their model's `retentionSeconds`."""
