"""Records form submissions so that each runs once. The primary key settles races between processes."""

import time
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from models_app.db.batches import delete_in_batches
from models_app.models import Submission

WAIT_SECONDS = 20
_POLL_SECONDS = 0.1


def claim(digest: str) -> Submission | None:
    """Claims a submission, returning None. If it was claimed before, waits for it and returns its row."""
    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        earlier, is_first = Submission.objects.get_or_create(digest=digest)
        if is_first:
            return None
        if earlier.location is not None or time.monotonic() >= deadline:
            return earlier
        time.sleep(_POLL_SECONDS)


def finish(digest: str, location: str, said: str) -> None:
    Submission.objects.filter(digest=digest).update(location=location, said=said)


def release(digest: str) -> None:
    """Gives up the claim on a submission that changed nothing, so that it can be tried again."""
    Submission.objects.filter(digest=digest).delete()


def forget_old_submissions() -> None:
    """Deletes submissions older than a session. Their CSRF tokens are invalid, so they cannot be repeated."""
    limit = timezone.now() - timedelta(seconds=settings.SESSION_COOKIE_AGE)
    delete_in_batches(Submission.objects.filter(at__lt=limit))
