"""Reading the feed: every decision, outcome and repair once, in the order they were stored."""
