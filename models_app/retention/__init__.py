"""Deletes decisions and outcomes that are older than their model's `retentionSeconds`.

Sealed periods go on serving charts, the verdict and fits. Totals by arm and epoch stay for `verify` and for
undoing a reset, and fingerprints stay so that an old outcome is not counted as a new one.
"""
