"""What sets each cluster apart, in the columns and units that the user gave."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from sparseclust.analysis.contrast import Contrasts, Moments, best_in_groups, contrast
from sparseclust.analysis.nodes import Nodes
from sparseclust.columns.blocks import Block, find_blocks
from sparseclust.columns.column import Column
from sparseclust.features.imputation import has_values
from sparseclust.features.kinds import count_unit
from sparseclust.features.matrix import find_unit, remove_unit, with_values
from sparseclust.features.scaling import Softening
from sparseclust.graph.normalization import reciprocal
from sparseclust.io.account import percent, printable, written
from sparseclust.io.table import map_parts
from sparseclust.validation import Matrix, stored_values

_N_TRAITS = 6
_N_WORDS = 8
_MIN_STRENGTH = {"word": 0.1, "share": 0.2, "mean": 0.2, "number": 0.2, "date": 0.2}
_SELDOM = 0.15
_MANY = 16  # columns of amounts, such as genes
_SAMPLE = 100_000
_STACK = 1 << 20  # cells of number columns that are compared at once


class Trait(NamedTuple):
    """A difference between a cluster and all other nodes."""

    column: str
    value: str  # the category, word or matrix column; "" for a number
    kind: str  # "share" and "word" compare rates; "number" and "date" medians; "mean" means
    inside: float
    outside: float
    strength: float  # from -1 to 1: the correlation with membership, were both groups of one size

    @property
    def direction(self) -> str:
        """How it differs, as in ``higher`` or ``seldom``; "" for a raised rate."""
        if self.kind not in ("share", "word"):
            ways = ("earlier", "later") if self.kind == "date" else ("lower", "higher")
            return ways[self.strength > 0]
        return "" if self.strength > 0 else "seldom" if self.inside < _SELDOM else "less often"

    @property
    def subject(self) -> str:
        """What differs, as in ``plan = gold`` or ``higher age``."""
        parts = (self.column, self.value) if self.kind == "share" else (self.value or self.column,)
        return f"{self.direction} {printable(' = '.join(filter(None, parts)))}".lstrip()

    @property
    def figures(self) -> tuple[str, str]:
        """The cluster's figure and that of the rest, as text."""
        if self.kind in ("share", "word"):
            return percent(self.inside), percent(self.outside)
        return written(self.inside, self.kind), written(self.outside, self.kind)

    def __str__(self) -> str:
        measure = {"share": "", "word": "", "mean": "mean "}.get(self.kind, "median ")
        return "{} ({}{} against {} elsewhere)".format(self.subject, measure, *self.figures)


class NumberTotals(NamedTuple):
    """Some columns of numbers or dates, added up by cluster."""

    moments: Moments  # of the softened values
    columns: list[Column]
    n_tests: int

    @classmethod
    def of(
        cls, nodes: Nodes, columns: list[Column], groups: np.ndarray, n_clusters: int
    ) -> NumberTotals:
        """Add up the nodes by their `groups`; -1 leaves one out."""
        rows = _softened(np.array([nodes.values[column.name] for column in columns]).T)
        return cls(Moments.of(rows, groups, n_clusters), columns, len(nodes.columns))

    def traits(self) -> Iterator[tuple[int, Trait]]:
        """Give clusters with their strongest traits, whose figures await `in_own_units`."""
        found = contrast(self.moments, self.n_tests)
        for cluster, place, *figures in _best(found, np.abs(found.strength), "number"):
            yield cluster, Trait(self.columns[place].name, "", self.columns[place].type, *figures)


class LevelTotals(NamedTuple):
    """The categories or words of a column, or the columns of a matrix, added up by cluster."""

    moments: Moments  # in multiples of `unit`
    column: Column
    levels: Sequence[str]
    kind: str  # as of a `Trait`
    are_amounts: bool
    unit: float

    @classmethod
    def of(cls, nodes: Nodes, block: Block, groups: np.ndarray, n_clusters: int) -> LevelTotals:
        """Add up the nodes by their `groups`; -1 leaves one out."""
        column = next(column for column in nodes.columns if column.name == block.names[0])
        matrix = block.gather(nodes.values)
        groups = np.where(_is_counted(column, matrix, nodes), groups, -1)
        if column.type == "text":
            matrix = with_values(matrix, np.ones_like(stored_values(matrix)))
        unit, cells = find_unit(matrix), stored_values(matrix)
        sample = np.nan_to_num(cells[:: cells.size // _SAMPLE + 1])
        kind = "share" if np.isin(sample, (0, 1)).all() else "mean"
        are_amounts = kind == "mean" and matrix.shape[1] >= _MANY and sample.min() >= 0
        are_counts = are_amounts and count_unit(csr_array(sample.reshape(1, -1))) is not None
        factors = _to_one_depth(matrix) if are_counts else None
        return cls(
            Moments.of(remove_unit(matrix, unit), groups, n_clusters, factors),
            column,
            block.names if column.type == "count" else column.levels,
            "word" if column.type == "text" else kind,
            are_amounts,
            unit,
        )

    def traits(self) -> Iterator[tuple[int, Trait]]:
        """Give clusters with their strongest traits."""
        found, column, kind = contrast(self.moments), self.column, self.kind
        found = found._replace(inside=found.inside * self.unit, outside=found.outside * self.unit)
        ranks = found.strength if kind == "word" else np.abs(found.strength)
        if self.are_amounts or kind == "share":  # what a cluster lacks is then a last resort
            is_marked = np.isin(found.cluster, found.cluster[found.strength >= _MIN_STRENGTH[kind]])
            ranks = np.where(is_marked, found.strength, ranks)
        name = column.name if column.type in ("category", "text") else ""
        for cluster, place, *figures in _best(found, ranks, kind):
            level = self.levels[place] if len(self.levels) else str(place)
            level = f"feature {level}" if column.type == "matrix" and level.isdigit() else level
            yield cluster, Trait(name, level, kind, *figures)


type Totals = NumberTotals | LevelTotals


def add_up(nodes: Nodes, labels: np.ndarray, n_clusters: int) -> list[Totals]:
    """Add up all columns by cluster. The clusters are numbered from zero."""
    numbers = [column for column in nodes.columns if column.type in ("number", "date")]
    step = max(_STACK // len(nodes), 1)
    stacks = [numbers[first : first + step] for first in range(0, len(numbers), step)]
    blocks = [block for block in find_blocks(nodes.columns) if block.type != "number"]
    groups = np.where(nodes.is_described, labels, -1)

    def total(part: list[Column] | Block) -> Totals:
        if isinstance(part, Block):
            return LevelTotals.of(nodes, part, groups, n_clusters)
        return NumberTotals.of(nodes, part, groups, n_clusters)

    return map_parts(total, [*stacks, *blocks], len(nodes))


def find_traits(
    totals: list[Totals], n_clusters: int, describing: Collection[str]
) -> tuple[list[list[Trait]], list[list[Trait]]]:
    """List each cluster's strongest traits, with those of `describing` columns, and top words."""
    found: list[list[Trait]] = [[] for _ in range(n_clusters)]
    for part in totals:
        for cluster, trait in part.traits():
            found[cluster].append(trait)
    traits, words = [], []
    for candidates in found:
        candidates.sort(key=lambda trait: -abs(trait.strength))
        strongest: dict[str, Trait] = {}
        for trait in candidates:
            if trait.kind == "word":
                strongest.setdefault(trait.value, trait)
        words.append(list(strongest.values())[:_N_WORDS])
        others = [trait for trait in candidates if trait.kind != "word"]
        asked_for = [trait for trait in others[_N_TRAITS:] if trait.column in describing]
        traits.append(others[:_N_TRAITS] + asked_for[:_N_TRAITS])
    return traits, words


def in_own_units(
    nodes: Nodes, traits: list[list[Trait]], members: list[np.ndarray]
) -> list[list[Trait]]:
    """Give the traits of numbers and dates their medians. Each cluster comes with its members."""
    places = defaultdict(list)
    for cluster, own in enumerate(traits):
        for rank, trait in enumerate(own):
            if trait.kind in ("number", "date"):
                places[trait.column].append((cluster, rank))
    measured = [list(own) for own in traits]

    def measure(column: str) -> None:
        values = nodes.values[column]
        everyone = _sorted(values)
        for cluster, rank in places[column]:
            own = _sorted(values[members[cluster]])
            measured[cluster][rank] = _with_medians(traits[cluster][rank], own, everyone)

    map_parts(measure, list(places), len(nodes))
    return measured


def _softened(rows: np.ndarray) -> np.ndarray:
    """Take out each column's origin and unit, and pull in the outliers that would hide the rest."""
    softening = Softening.fit(rows[:: len(rows) // _SAMPLE + 1], np.arange(rows.shape[1]))
    rows = softening(rows)
    rows[:, softening.columns] = (rows[:, softening.columns] - softening.medians) / softening.scales
    return rows


def _is_counted(column: Column, matrix: Matrix, nodes: Nodes) -> np.ndarray:
    """Mark the nodes that count in a column's rates and means."""
    if column.type not in ("category", "text"):
        return has_values(matrix)
    # A rare or a blank value is not this one either; but a customer has no product category.
    if nodes.kinds is None:
        return np.ones(len(nodes), bool)
    return np.isin(nodes.kinds.codes, np.unique(nodes.kinds.codes[has_values(matrix)]))


def _to_one_depth(counts: Matrix) -> np.ndarray:
    """Scale rows to the mean total, or a cluster of shallow cells would be low in every gene."""
    totals = counts.sum(axis=1, dtype=np.float64)
    if np.isnan(totals).any():
        filled = with_values(counts, np.nan_to_num(stored_values(counts)))
        totals = filled.sum(axis=1, dtype=np.float64)
    return totals[totals > 0].mean() * reciprocal(totals)


def _best(
    found: Contrasts, ranks: np.ndarray, kind: str
) -> Iterator[tuple[int, int, float, float, float]]:
    """Pick a few columns for each cluster; give cluster, column, both means and the strength."""
    strong = np.flatnonzero(ranks >= _MIN_STRENGTH[kind])
    best = found.take(strong[best_in_groups(found.cluster[strong], ranks[strong], _N_WORDS)])
    return zip(*(part.tolist() for part in best[:5]), strict=True)


def _sorted(numbers: np.ndarray | csr_array) -> np.ndarray:
    return np.sort(numbers[~np.isnan(numbers)])


def _with_medians(trait: Trait, own: np.ndarray, everyone: np.ndarray) -> Trait:
    """Go back to a number's own unit, given the sorted values of the cluster and of all nodes.

    Equal medians, as of 0 and 1, give way to means.
    """
    n_others = len(everyone) - len(own)

    def n_before(place: int) -> int:
        """Count the others that come before one of the cluster's values."""
        return int(everyone.searchsorted(own[place]) - own.searchsorted(own[place]))

    middle = (n_others - 1) // 2, n_others // 2
    others = [everyone[rank + bisect(range(len(own)), rank, key=n_before)] for rank in middle]
    inside = float(own[(len(own) - 1) // 2] + own[len(own) // 2]) / 2
    outside = float(sum(others)) / 2
    if (inside - outside) * trait.strength <= 0 and trait.kind == "number":
        inside, outside = float(own.mean()), float((everyone.sum() - own.sum()) / n_others)
        return trait._replace(kind="mean", inside=inside, outside=outside)
    return trait._replace(inside=inside, outside=outside)
