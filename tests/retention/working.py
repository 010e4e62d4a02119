"""The worker's part in retention and long repairs, run on request."""

import math

from models_app.core import clock
from models_app.learning.lease import Lease
from models_app.models import AlgorithmModel
from models_app.repairs.resuming import resume_repairs
from models_app.retention.pruning import prune
from tests.refreshing import refresh_health, run_worker


def do_what_is_due():
    """Twice, since a refresh can start a long repair, and the end of one asks for a refresh."""
    for _ in range(2):
        resume_repairs()
        run_worker()


def prune_only(model=None, deadline=math.inf):
    """The refresh's pruning step without the others, for one model or for all."""
    for each in [model] if model else AlgorithmModel.objects.all():
        with Lease.held(each) as lease:
            prune(lease, each, deadline)


def rebuild_everything(model):
    model.periods.update(stale_since=clock.now())
    refresh_health(model)
