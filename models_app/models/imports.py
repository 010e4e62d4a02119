"""Files that were imported."""
