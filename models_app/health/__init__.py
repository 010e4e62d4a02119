"""Model Health: the sweep that sums the ledger into periods, what pages read from them, and alerts."""
