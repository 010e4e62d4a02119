"""SQLite as a database backend for several processes."""
