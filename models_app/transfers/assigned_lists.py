"""Lists of customers that were assigned. Their silence is no outage while an upload may still come."""

import hashlib

from django.db import transaction

from models_app.core import clock
from models_app.models import AlgorithmModel, AssignedList


@transaction.atomic
def note_list(model: AlgorithmModel, name: str, rows: int) -> None:
    """Call it just before the first decision. A second list of the same name is a replay."""
    digest = hashlib.sha256(name.encode()).hexdigest()
    AssignedList.objects.bulk_create(
        [AssignedList(model=model, digest=digest, at=clock.now(), rows=rows)], ignore_conflicts=True
    )
