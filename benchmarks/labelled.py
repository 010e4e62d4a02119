"""Reads a labelled table as bandit traffic: a row is a visitor, and its label the offer that succeeds."""

import csv
import gzip

import numpy as np

from models_app.core.arms import Indices
from models_app.core.simulation.worlds import Visitors, World


def read_labelled(path: str, label: str) -> tuple[Indices, Indices]:
    """The other columns and the label of a gzipped CSV, each with its values numbered."""
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    numbered = np.array([np.unique(column, return_inverse=True)[1] for column in np.array(rows).T]).T
    return np.delete(numbered, header.index(label), axis=1), numbered[:, header.index(label)]


def from_table(attributes: Indices, answers: Indices, rng: np.random.Generator, size: int = 50) -> World:
    """One shuffled pass over a labelled table: a row is a visitor, and serving its label is a success."""
    order, arms = rng.permutation(len(answers)), np.arange(answers.max() + 1)

    def visitors(period: int) -> Visitors:
        rows = order[period * size : (period + 1) * size]
        rates = (answers[rows, None] == arms).astype(float)
        return Visitors(np.ones(len(rows), np.intp), rates, np.ones(rates.shape, bool), attributes[rows])

    return World(-(-len(answers) // size), visitors, fit_every=8)
