"""Support for SQLite and PostgreSQL: batched SQL, set-up, and copying from one to the other."""

from django.db import InterfaceError, OperationalError

#: Errors that mean the database is down or busy, rather than that the request was at fault.
OUTAGES = (OperationalError, InterfaceError)
