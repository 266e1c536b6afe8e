"""Clusters by node id: what a fit and a prediction both give."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from sparseclust.io.account import Account
from sparseclust.io.atomic import PathLike, replacing
from sparseclust.io.output import check_table_path, write_table


@dataclass(frozen=True, repr=False, eq=False)
class Assignment:
    """A table with the columns ``id``, ``cluster`` and ``confidence``, and where it came from."""

    table: pd.DataFrame
    account: Account
    inputs: list[Path]

    @property
    def labels(self) -> pd.Series:
        """Each node's cluster, by id."""
        return self.table.set_index("id")["cluster"]

    @property
    def confidence(self) -> pd.Series:
        """From 0 to 1, by id. It ranks nodes, and is no chance of being right."""
        return self.table.set_index("id")["confidence"]

    def write(self, path: PathLike) -> None:
        """Write `table` as CSV or Parquet, whole or not at all, and never over an input."""
        check_table_path(path)
        with replacing(path, self.inputs) as draft:
            write_table(self.table, draft)


def tabulate(index: pd.Index, labels: np.ndarray, confidence: np.ndarray) -> pd.DataFrame:
    """Make the table of an `Assignment`."""
    return pd.DataFrame({"id": index, "cluster": labels, "confidence": confidence})
