"""Which request gets to carry out a posted form. The primary key settles it, for every process."""

import time
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from models_app.db.batches import delete_in_batches
from models_app.models import Submission

WAIT_SECONDS = 20
_POLL_SECONDS = 0.1


def claim(digest: str) -> Submission | None:
    """None if it is this request's turn. Otherwise the earlier post, once it has finished or we give up."""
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
    """For a post that changed nothing, and may be tried again."""
    Submission.objects.filter(digest=digest).delete()


def forget_old_submissions() -> None:
    """By now their sessions have ended, and a new login makes the old forms' tokens invalid."""
    limit = timezone.now() - timedelta(seconds=settings.SESSION_COOKIE_AGE)
    delete_in_batches(Submission.objects.filter(at__lt=limit))
