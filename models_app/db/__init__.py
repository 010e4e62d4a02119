"""What the two databases need: batched SQL, set-up and copying."""

from django.db import InterfaceError, OperationalError

#: The database is down or busy. Nothing is wrong with the work that met one of these.
OUTAGES = (OperationalError, InterfaceError)
