"""What users may send, and its limits. The API, the pages and the commands all validate through these."""
