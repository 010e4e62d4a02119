"""Ends a test by shipping one offer, on request or by the model's `finishWhen` rule."""
