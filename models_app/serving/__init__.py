"""Score and respond."""
