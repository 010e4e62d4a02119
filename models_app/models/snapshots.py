"""Snapshots of a model's arms. A small model's are stored as JSON, and a large model's in shared parts.

A part is immutable, and holds the counts or the priors of a few hundred arms. A snapshot reuses each part
that is unchanged since the previous one, so a small change writes little. Deleting a snapshot breaks no
other.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from math import isnan
from typing import Any

import numpy as np
from django.db import models

from models_app.core.balances import Balance, Corrections
from models_app.core.clock import utcnow
from models_app.core.packing import gaps, pack, unpack
from models_app.errors import NotFound
from models_app.models.bandits import AlgorithmModel, Arm

SavedArms = dict[str, dict[str, Any]]
#: What a snapshot stores: a small model's arms, or the packed parts of a large one.
Contents = SavedArms | list[bytes]
MOST_AS_JSON = 50
ARMS_A_PART = 250


class SnapshotPart(models.Model):
    model = models.ForeignKey(AlgorithmModel, models.CASCADE, related_name="snapshot_parts")
    packed = models.BinaryField()

    def __str__(self) -> str:
        return f"Snapshot part {self.pk}"


class Snapshot(models.Model):
    """Every arm's counts and prior at one moment."""

    SCHEDULED = "scheduled"

    model = models.ForeignKey(AlgorithmModel, models.CASCADE, related_name="snapshots", db_index=False)
    taken_at = models.DateTimeField(default=utcnow)
    reason = models.CharField(
        max_length=20, help_text="`scheduled`, `manual`, or the name of the repair that it was taken before."
    )
    epsilon = models.FloatField()
    total_pulls = models.PositiveBigIntegerField()
    opening_is_uneven = models.BooleanField(default=False, db_default=False)
    stored = models.JSONField(db_column="arms", help_text="The arms by offer, or a list of its parts' ids.")

    class Meta:
        indexes = [models.Index(name="snapshot_time", fields=["model", "taken_at"])]

    def __str__(self) -> str:
        return f"Snapshot {self.pk}"

    @cached_property
    def arms(self) -> SavedArms:
        """Maps each offer id to its saved `pulls`, `totalReward`, `totalSquaredReward` and `prior`.

        An arm also has those of its `Corrections` that are not 0.
        """
        if not self.part_ids:
            return self.stored
        # A part names arms by id. An arm keeps its offer, and is deleted only with its model.
        offers = dict(Arm.objects.filter(model=self.model_id).values_list("id", "offer_id"))
        parts = self._parts()
        if parts.keys() != set(self.part_ids):
            raise NotFound("unknown_snapshot", f"Snapshot {self.pk} has just been thinned out.")
        packed = [parts[id_] for id_ in self.part_ids]
        pairs = zip(packed[::2], packed[1::2], strict=True)
        return {offers[id_]: saved for counts, priors in pairs for id_, saved in _unpacked(counts, priors)}

    @property
    def part_ids(self) -> list[int]:
        return self.stored if isinstance(self.stored, list) else []

    def holds(self, contents: Contents) -> bool:
        if isinstance(contents, list):
            parts = self._parts()
            return contents == [parts.get(id_) for id_ in self.part_ids]
        return not self.part_ids and _counts(self.stored) == _counts(contents)

    def store(self, contents: Contents, last: "Snapshot | None") -> None:
        """Saves the snapshot, reusing parts of `last`, the newest. Hold the model's lock."""
        if isinstance(contents, list):
            ids = {packed: id_ for id_, packed in last._parts().items()} if last else {}
            new = [SnapshotPart(model=self.model, packed=each) for each in set(contents) - ids.keys()]
            ids |= {bytes(part.packed): part.pk for part in SnapshotPart.objects.bulk_create(new)}
            self.stored = [ids[packed] for packed in contents]
        else:
            self.stored = contents
        self.save()

    def _parts(self) -> dict[int, bytes]:
        parts = SnapshotPart.objects.filter(id__in=self.part_ids).values_list("id", "packed")
        return {id_: bytes(packed) for id_, packed in parts}


def still_kept(snapshots: Iterable[Snapshot]) -> Iterator[Snapshot]:
    """Loads each snapshot's arms, and skips any snapshot that has been deleted since its row was read."""
    for snapshot in snapshots:
        try:
            _ = snapshot.arms
        except NotFound:
            continue
        yield snapshot


def saved_counts(saved: dict[str, Any]) -> Balance:
    # PostgreSQL returns a large float in JSON as the integer with the same digits.
    squares = saved["totalSquaredReward"]
    return Balance(saved["pulls"], float(saved["totalReward"]), None if squares is None else float(squares))


def as_saved(arms: Sequence[Arm], corrections: Mapping[int, Corrections]) -> SavedArms:
    return {
        arm.offer_id: _saved(arm.pulls, arm.total_reward, arm.known_squares, arm.prior, corrections[arm.pk])
        for arm in arms
    }


def as_parts(arms: Sequence[Arm], corrections: Mapping[int, Corrections]) -> list[bytes]:
    groups = (arms[start : start + ARMS_A_PART] for start in range(0, len(arms), ARMS_A_PART))
    return [packed for group in groups for packed in _packed(group, corrections)]


def _counts(arms: SavedArms) -> dict[str, tuple[Any, ...]]:
    return {
        offer: (saved_counts(arm)[:2], Corrections.from_json(arm), arm["prior"])
        for offer, arm in arms.items()
    }


def _saved(
    pulls: int, reward: float, squares: float | None, prior: Any, corrections: Corrections
) -> dict[str, Any]:
    saved = {"pulls": pulls, "totalReward": reward, "totalSquaredReward": squares, "prior": prior}
    return {**saved, **corrections.as_json()}


def _packed(arms: Sequence[Arm], corrections: Mapping[int, Corrections]) -> tuple[bytes, bytes]:
    """Encodes arms as two parts: counts and priors. A float is stored as its 64 bits, and None as NaN.

    The counts end with a row for each of the corrections, up to the last that any of the arms has.
    """
    floats = [(arm.total_reward, arm.known_squares, arm.prior_alpha, arm.prior_beta) for arm in arms]
    rewards, squares, alphas, betas = np.array(floats, dtype=float).T.view(np.int64)
    more = np.array([corrections[arm.pk] for arm in arms], dtype=float).T
    rows = [*more[:2].astype(np.int64), *more[2:].view(np.int64)]
    while rows and not rows[-1].any():
        rows.pop()
    counts: list[Any] = [gaps([arm.pk for arm in arms]), [arm.pulls for arm in arms], rewards, squares, *rows]
    return pack(np.stack(counts)), pack(np.stack([alphas, betas]))


def _unpacked(counts: bytes, priors: bytes) -> Iterator[tuple[int, dict[str, Any]]]:
    alphas, betas = unpack(priors).reshape(2, -1)
    ids, all_pulls, rewards, all_squares, *more = unpack(counts).reshape(-1, len(alphas))
    columns = [ids.cumsum(), all_pulls, *np.stack([rewards, all_squares, alphas, betas]).view(float)]
    columns += [*more[:2], *(row.view(float) for row in more[2:])]
    for id_, pulls, reward, squares, alpha, beta, *corrections in zip(
        *(column.tolist() for column in columns), strict=True
    ):
        prior = None if isnan(alpha) else {"alpha": alpha, "beta": beta}
        yield (
            id_,
            _saved(pulls, reward, None if isnan(squares) else squares, prior, Corrections(*corrections)),
        )
