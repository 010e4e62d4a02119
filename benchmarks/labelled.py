"""Reads a labelled table as bandit traffic: a row is a visitor, and its label the offer that succeeds."""

import csv
import gzip

import numpy as np

from models_app.core.arms import Indices


def read_labelled(path: str, label: str) -> tuple[Indices, Indices]:
    """The other columns and the label of a gzipped CSV, each with its values numbered."""
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    numbered = np.array([np.unique(column, return_inverse=True)[1] for column in np.array(rows).T]).T
    return np.delete(numbered, header.index(label), axis=1), numbered[:, header.index(label)]
