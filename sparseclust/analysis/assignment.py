"""Clusters by node id: what a fit and a prediction both give."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from sparseclust.io.account import Account


@dataclass(frozen=True, repr=False, eq=False)
class Assignment:
    """A table that starts with ``id``, ``cluster`` and ``confidence``, and where it came from."""

    table: pd.DataFrame
    account: Account
    inputs: list[Path]

    @property
    def labels(self) -> pd.Series:
        """Each node's cluster, by id."""
        return self.table.set_index("id")["cluster"]

    @property
    def confidence(self) -> pd.Series:
        """From 0 to 1, by id; for the default method, the chance that the cluster is right."""
        return self.table.set_index("id")["confidence"]


def tabulate(
    index: pd.Index,
    labels: np.ndarray,
    confidence: np.ndarray,
    names: Mapping[int, str],
    *,
    kinds: pd.Categorical | None = None,
    outlier_scores: np.ndarray | None = None,
    levels: np.ndarray | None = None,
) -> pd.DataFrame:
    """Make the table of an `Assignment`, with the columns that there is something for."""
    columns = {"id": index, "cluster": labels, "confidence": confidence}
    columns |= {"name": names_of(labels, names), "kind": kinds, "outlier": outlier_scores}
    if levels is not None:
        columns |= {f"level_{level}": row for level, row in enumerate(levels)}
    return pd.DataFrame({name: cells for name, cells in columns.items() if cells is not None})


def names_of(labels: np.ndarray, names: Mapping[int, str]) -> pd.Categorical | None:
    """Give each node the name of its cluster; None if the clusters have none."""
    if not names:
        return None
    places = pd.Index(list(names)).get_indexer(labels)
    return pd.Categorical(list(names.values())).take(places, allow_fill=True)
