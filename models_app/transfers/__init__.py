"""Files in and out: import, assign, outcome lists, export and offline evaluation."""
