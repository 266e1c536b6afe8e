"""What the user brings to a fit besides data: labels for some nodes, and an earlier result."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from sparseclust.analysis.changes import find_changes
from sparseclust.analysis.model import Model
from sparseclust.columns.text import categorical, categories_of
from sparseclust.diffusion import DiffusionClustering
from sparseclust.diffusion.continuation import Earlier
from sparseclust.diffusion.levels import commonest
from sparseclust.io.account import counted, listed, percent, quoted
from sparseclust.io.dataset import Dataset
from sparseclust.io.options import option
from sparseclust.io.table import positions_in
from sparseclust.persistence import load


@dataclass(frozen=True)
class Steering:
    """Known labels and an earlier model, matched to the nodes of a dataset."""

    known: np.ndarray | None  # (n,), cluster numbers, or -1
    names: dict[int, str]  # of known and earlier clusters
    earlier: Earlier | None
    paths: list[Path]  # of a saved model, which no output may replace

    @classmethod
    def read(cls, dataset: Dataset, known: Any, previous: Any, estimator: Any) -> Steering:
        """Read the options of `sparseclust.cluster` that have these names."""
        is_steered = known is not None or previous is not None
        if is_steered and not isinstance(estimator, DiffusionClustering):
            raise ValueError(
                f"{option('known')} and {option('previous')} need the default method, not "
                f"{type(estimator).__name__}."
            )
        names, earlier, numbers = {}, None, None
        if previous is not None:
            model = _as_model(previous)
            names, earlier = dict(model.names), _match(dataset, model)
        if known is not None:
            numbers, own_names = _number(_read_known(dataset, known), names, earlier)
            names |= own_names
            given = numbers[numbers >= 0]
            dataset.account.notes.append(
                f"{counted(len(given), 'known node')} steered the fit, with "
                f"{counted(len(np.unique(given)), 'label')}."
            )
        paths = (
            [Path(previous).expanduser().resolve()] if isinstance(previous, str | PathLike) else []
        )
        return cls(numbers, names, earlier, paths)

    @property
    def options(self) -> dict[str, Any]:
        """The arguments for the estimator's `fit`."""
        options = {"known": self.known, "previous": self.earlier}
        return {name: value for name, value in options.items() if value is not None}

    def without_known(self, truth: pd.Categorical | None) -> pd.Categorical | None:
        """Blank the true class of the known nodes, which would flatter a score."""
        if truth is None or self.known is None:
            return truth
        return pd.Categorical.from_codes(
            np.where(self.known < 0, truth.codes, -1), dtype=truth.dtype
        )

    def compare(self, labels: np.ndarray, names: Mapping[int, str]) -> pd.DataFrame | None:
        """List the changes from the earlier result, if there is one."""
        if self.earlier is None:
            return None
        before, n_before = self.earlier.before, len(self.earlier.labels)
        changes = find_changes(self.earlier.labels, before, labels, {**self.names, **names})
        n_old = int((before >= 0).sum())
        changes.attrs["summary"] = (
            f"Of {counted(n_old, 'node')} in both results, "
            f"{percent((labels == before).sum() / n_old)} kept their cluster. "
            f"New nodes: {len(labels) - n_old:,}. Gone: {n_before - n_old:,}."
        )
        return changes


def _as_model(previous: Any) -> Model:
    model = load(previous) if isinstance(previous, str | PathLike) else previous
    model = getattr(model, "model", model)
    if not isinstance(model, Model):
        raise TypeError(
            f"{option('previous')} takes a result of `cluster`, or the model that was saved from "
            f"one, since nodes are matched by id; got {type(model).__name__}."
        )
    return model


def _match(dataset: Dataset, model: Model) -> Earlier:
    rows = positions_in(dataset.ids, model.ids)
    if rows.max() < 0:
        raise ValueError(
            f"No id ({listed(dataset.ids, 3)}) is among those of the previous result "
            f"({listed(model.ids, 3)}). To place other nodes in its clusters, use predict."
        )
    return Earlier(rows, model.estimator.labels_, model.estimator.embedding_)


def _read_known(dataset: Dataset, known: Any) -> pd.Categorical:
    """Read a column by name, or a mapping from ids to labels; a blank and -1 are unknown."""
    if isinstance(known, str):
        labels = categorical(dataset, known)
    elif isinstance(known, Mapping | pd.Series):
        given = pd.Series(known).dropna()
        rows = positions_in(pa.array(list(map(str, given.index)), pa.string()), dataset.ids)
        if (rows < 0).any():
            raise ValueError(
                f"The known node {quoted(given.index[rows.argmin()])} is not in the input."
            )
        values, own = categories_of(
            pa.chunked_array([pa.array(given.to_numpy(), from_pandas=True)])
        )
        codes = np.full(len(dataset.ids), -1)
        codes[rows] = own
        labels = pd.Categorical.from_codes(codes, values.to_pylist())
    else:
        raise TypeError(
            "known is the name of a column, or a mapping from ids to labels; got "
            f"{type(known).__name__}."
        )
    labels = labels.remove_categories(labels.categories.intersection(["-1", "-1.0"]))
    if labels.codes.max() < 0:
        raise ValueError(f"{option('known')} gives no node a label.")
    return labels.remove_unused_categories()


def _number(
    labels: pd.Categorical, earlier_names: Mapping[int, str], earlier: Earlier | None
) -> tuple[np.ndarray, dict[int, str]]:
    """Give each known label a cluster's number; also return the names, unless labels are numbers.

    A name takes the earlier cluster of that name, or else the one that holds most of its nodes.
    """
    names = labels.categories
    if names.str.fullmatch(r"(0|[1-9]\d{0,5})(\.0)?").all():
        return np.append(names.astype(float).astype(int), -1)[labels.codes], {}
    numbers = {name: number for number, name in earlier_names.items() if name in names}
    unused, is_known = 0, labels.codes >= 0
    homes = np.full(len(names), -1)
    if earlier is not None:
        unused = int(earlier.labels.max()) + 1
        homes = commonest(labels.codes[is_known], earlier.before[is_known])
    for code in np.argsort(-np.bincount(labels.codes[is_known]), kind="stable"):
        if names[code] not in numbers:
            is_free = homes[code] >= 0 and homes[code] not in numbers.values()
            numbers[names[code]] = int(homes[code]) if is_free else unused
            unused += not is_free
    by_code = np.array([*map(numbers.get, names), -1])
    return by_code[labels.codes], {number: name for name, number in numbers.items()}
