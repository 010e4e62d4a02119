"""Lets one worker at a time refresh a model, without holding any lock while it computes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from uuid import UUID, uuid4

from django.db import transaction
from django.db.models import Q

from models_app.catalog.locks import lock_models
from models_app.core import clock
from models_app.models import AlgorithmModel, Diagnosis

#: How long a lease lasts, and so how long a model waits if its worker is killed. Every write renews it.
TERM = 30 * clock.SECOND


class LeaseLost(Exception):
    """Another worker is refreshing the model, or the model is gone."""


@dataclass(frozen=True)
class Lease:
    model: AlgorithmModel
    token: UUID

    @classmethod
    def take(cls, model: AlgorithmModel) -> "Lease":
        lease = cls(model, uuid4())
        with transaction.atomic():
            if lock_models(ids=[model.pk]):
                Diagnosis.objects.get_or_create(model_id=model.pk)
            free = Q(lease=None) | Q(leased_until__lt=clock.now())
            if not Diagnosis.objects.filter(free, model=model).update(
                lease=lease.token, leased_until=clock.now() + TERM
            ):
                raise LeaseLost
        return lease

    @classmethod
    @contextmanager
    def held(cls, model: AlgorithmModel, patience: float = 0) -> Iterator["Lease"]:
        """Holds the lease for a block. Waits up to `patience` seconds for another worker to release it."""
        give_up = time.monotonic() + patience
        while True:
            try:
                lease = cls.take(model)
                break
            except LeaseLost:
                if time.monotonic() >= give_up:
                    raise
                time.sleep(0.05)
        try:
            yield lease
        finally:
            lease.release()

    def read(self) -> Diagnosis:
        diagnosis = Diagnosis.objects.filter(model=self.model, lease=self.token).first()
        if diagnosis is None:
            raise LeaseLost
        return diagnosis

    @contextmanager
    def write(self, **diagnosis: Any) -> Iterator[None]:
        """A short transaction under the model's lock, which also stores these fields of its diagnosis.

        Raises LeaseLost if another worker has taken over, so that one that stalled writes nothing stale.
        """
        with transaction.atomic():
            lock_models(ids=[self.model.pk])
            held = Diagnosis.objects.filter(model=self.model, lease=self.token)
            if not held.update(leased_until=clock.now() + TERM, **diagnosis):
                raise LeaseLost
            yield

    def update(self, **diagnosis: Any) -> None:
        """Stores these fields of the model's diagnosis."""
        with self.write(**diagnosis):
            pass

    def release(self) -> None:
        with transaction.atomic():
            Diagnosis.objects.filter(model=self.model, lease=self.token).update(lease=None)
