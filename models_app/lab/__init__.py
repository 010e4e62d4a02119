"""The lab: sets up and runs policy comparisons and the advisor."""
