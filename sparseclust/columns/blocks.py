"""Blocks: a column, or a family of like columns, as a few coordinates."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from sparseclust.backends import Backend
from sparseclust.columns.column import Column, Values
from sparseclust.features.components import Components
from sparseclust.features.expression import are_expression, check_like_fit, fit_expression
from sparseclust.features.imputation import has_values
from sparseclust.features.matrix import find_unit, remove_unit, to_dense
from sparseclust.features.reduction import Reduction
from sparseclust.features.scaling import StandardScaler
from sparseclust.features.streaming import Features, as_dense, choose_layout, read_features
from sparseclust.io.table import name_key
from sparseclust.validation import Matrix

MAX_WIDTH = 32
_MIN_SERIES = 8
# Of very many texts a sample shows the topics, and more iterations make up for its noise.
_N_TEXTS, _N_SAMPLE_ITERATIONS = 150_000, 6
_MAX_NUMBER_BLOCKS = 100  # more are a matrix whose columns have names


class Genes(NamedTuple):
    """What is known of the nodes if they are cells or spots, whose counts are then expression."""

    width: int  # principal components to keep
    batches: np.ndarray  # (n,)
    is_variable: np.ndarray | None


@dataclass(frozen=True)
class Block:
    """Columns that are encoded together, and together count as one."""

    names: list[str]
    type: str
    map: StandardScaler | Reduction | Components | None = None  # None for a few indicators
    unit: float = 1.0  # as from `find_unit`

    def gather(self, values: Values) -> Matrix:
        """Put the columns side by side, in their own units; NaN marks a blank number."""
        parts = [values[name] for name in self.names]
        if self.type == "count":
            rows = [np.flatnonzero(part > 0) for part in parts]
            cells = [part[filled] for part, filled in zip(parts, rows, strict=True)]
            arrays = np.concatenate(cells), np.concatenate(rows), np.cumsum([0, *map(len, rows)])
            return csc_array(arrays, shape=(len(parts[0]), len(parts))).tocsr()
        return parts[0] if parts[0].ndim == 2 else np.array(parts).T

    def holds_expression(self, values: Values) -> bool:
        """Tell whether the columns could be the genes of cells."""
        return self.type == "count" or (
            self.type == "matrix" and are_expression(self.gather(values))
        )

    def fit(
        self,
        backend: Backend,
        values: Values,
        is_alone: bool,
        genes: Genes | None,
        rng: np.random.Generator,
    ) -> tuple[Block, np.ndarray]:
        """Fit to the nodes; also return their coordinates. Beside others, a block is narrow."""
        matrix = self.gather(values)
        if genes is not None and self.holds_expression(values):
            width, batches, chosen = genes
            chosen = None if chosen is None or len(chosen) != matrix.shape[1] else chosen
            width = width if is_alone else min(width, MAX_WIDTH)
            block = replace(self, map=fit_expression(matrix, width, batches, chosen, rng))
            return block, block._encode(backend, matrix)
        is_narrow = matrix.shape[1] <= MAX_WIDTH
        if self.type == "number" and (is_narrow or is_alone):
            block = replace(self, map=StandardScaler.fit(as_dense(backend, matrix)))
            return block, block._encode(backend, matrix)
        if self.type == "category" and is_narrow:
            return self, self._encode(backend, matrix)
        block = replace(self, unit=find_unit(matrix))
        if self.type == "text" and len(filled := np.flatnonzero(has_values(matrix))) > 2 * _N_TEXTS:
            sample = block._read(backend, matrix[rng.choice(filled, _N_TEXTS, replace=False)])
            reduction, _ = Reduction.fit(backend, sample, MAX_WIDTH, rng, _N_SAMPLE_ITERATIONS)
            block = replace(block, map=reduction)
            return block, block._encode(backend, matrix)
        features = choose_layout(backend, block._read(backend, matrix))
        reduction, rows = Reduction.fit(backend, features, MAX_WIDTH, rng)
        return replace(block, map=reduction), _with_blanks(rows, matrix)

    def transform(self, backend: Backend, values: Values) -> np.ndarray:
        """Give each node its coordinates in float32, with NaN for what it lacks."""
        return self._encode(backend, self.gather(values))

    def _encode(self, backend: Backend, matrix: Matrix) -> np.ndarray:
        if isinstance(self.map, StandardScaler):
            return backend.read(self.map.transform(backend, matrix).rows)
        if isinstance(self.map, Components):
            check_like_fit(self.map, matrix)
            return self.map.transform(matrix)
        if self.map is not None:
            return _with_blanks(self.map.transform(backend, self._read(backend, matrix)), matrix)
        marks = to_dense(matrix, np.float32)
        return marks if marks.shape[1] == 1 else _with_blanks(marks, matrix)  # "x", or nothing

    def _read(self, backend: Backend, matrix: Matrix) -> Features:
        return read_features(
            backend, remove_unit(matrix, self.unit), "features", allow_missing=True
        )


def find_blocks(columns: list[Column]) -> list[Block]:
    """Group all counts, and each long series of numbers such as ``pc1`` to ``pc50``.

    Blocks are sorted by name, so that the order of the columns cannot matter.

    Examples
    --------
    >>> columns = [Column(name, "number", "") for name in ["age", *(f"pc{i}" for i in range(9))]]
    >>> [len(block.names) for block in find_blocks(columns)]
    [1, 9]
    """
    families: dict[tuple[str, str], list[str]] = defaultdict(list)
    for stem, *_, column in sorted(map(_natural_order, columns), key=lambda entry: entry[:3]):
        if column.type == "count":
            families["count", ""].append(column.name)
        elif column.type in ("number", "date"):
            families["number", stem].append(column.name)
        elif column.is_feature:
            families[column.type, column.name].append(column.name)
    groups = [
        (kind, group)
        for (kind, _), names in families.items()
        for group in ([names] if kind == "count" or len(names) >= _MIN_SERIES else zip(names))
    ]
    if len(numbers := [group for kind, group in groups if kind == "number"]) > _MAX_NUMBER_BLOCKS:
        groups = [(kind, group) for kind, group in groups if kind != "number"]
        groups.append(("number", [name for group in numbers for name in group]))
    return [Block(list(group), kind) for kind, group in groups]


def _natural_order(column: Column) -> tuple[str, int, str, Column]:
    key = name_key(column.name)
    return key.rstrip("0123456789"), len(key), key, column


def _with_blanks(coordinates: np.ndarray, matrix: Matrix) -> np.ndarray:
    coordinates = np.require(coordinates, np.float32, "W")
    coordinates[~has_values(matrix)] = np.nan
    return coordinates
