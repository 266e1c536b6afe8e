"""Every gene, word or column, in each cluster against the rest."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack

from sparseclust.analysis.nodes import Nodes
from sparseclust.backends import threads
from sparseclust.columns.blocks import find_blocks
from sparseclust.columns.column import indicators
from sparseclust.features.imputation import fill_with_means
from sparseclust.features.kinds import are_logarithms
from sparseclust.features.scaling import LogNormalizer
from sparseclust.graph.normalization import reciprocal
from sparseclust.validation import Matrix, stored_values

_MAX_ROWS = 50_000_000
_CHUNK_ENTRIES = 1 << 18
_DEPTH = 1e4
_PSEUDO_SHARE = 0.01  # of a feature's mean, added to both sides of its fold change


def find_markers(nodes: Nodes, labels: np.ndarray) -> pd.DataFrame:
    """Make the table of `Result.markers`."""
    matrix, names = gather_features(nodes)
    numbers, codes = np.unique(labels, return_inverse=True)
    if len(numbers) * len(names) > _MAX_ROWS:
        raise ValueError(
            f"{len(numbers):,} clusters and {len(names):,} features give more than {_MAX_ROWS:,} "
            "rows of markers; take a coarser level."
        )
    has_ratios = (
        (matrix.min(axis=0) >= 0) if isinstance(matrix, np.ndarray) else ~_has_negatives(matrix)
    )
    codes = np.where(nodes.is_described, codes, -1)
    sums, sizes = _sums(matrix, codes, len(numbers), nodes.has_genes)
    others = sizes.sum() - sizes
    (fraction, mean, log, square), (fraction_out, mean_out, log_out, square_out) = (
        sums * reciprocal(sizes),
        (sums.sum(axis=1, keepdims=True) - sums) * reciprocal(others),
    )
    error = (square - log**2).clip(min=0) * reciprocal(sizes - 1.0)
    error += (square_out - log_out**2).clip(min=0) * reciprocal(others - 1.0)
    score = (log - log_out) / np.sqrt(error + 1e-12 * (square + square_out) + 1e-300) * (others > 0)
    pseudo = _PSEUDO_SHARE * np.abs(sums[1].sum(axis=0)) / sizes.sum() + 1e-300
    change = np.log2(np.abs(mean + pseudo) + 1e-300) - np.log2(np.abs(mean_out + pseudo) + 1e-300)
    figures = {
        "score": score,
        "log2_fold_change": np.where(has_ratios & (others > 0), change, np.nan),
        "fraction_in": fraction,
        "fraction_out": fraction_out,
        "mean_in": mean,
        "mean_out": mean_out,
    }
    order = np.argsort(-score, axis=1, kind="stable")
    return pd.DataFrame(
        {"cluster": numbers.repeat(len(names)), "feature": np.array(names, object)[order.ravel()]}
        | {name: np.take_along_axis(x, order, axis=1).ravel() for name, x in figures.items()}
    )


def gather_features(nodes: Nodes) -> tuple[Matrix, list[str]]:
    """Put the features side by side in the user's units; a matrix stands alone."""
    columns = {column.name: column for column in nodes.columns}
    blocks = find_blocks([c for c in nodes.columns if c.type == "matrix"] or nodes.columns)
    if not blocks:
        raise ValueError("There are no markers, as the nodes have no features.")
    parts = [fill_with_means(block.gather(nodes.values)) for block in blocks]
    names: list[str] = []
    for block, part in zip(blocks, parts, strict=True):
        column = columns[block.names[0]]
        if block.type == "matrix":
            names += column.levels or map(str, range(part.shape[1]))
        elif block.type in ("category", "text"):
            joint = " = " if block.type == "category" else ": "
            names += [f"{column.name}{joint}{level}" for level in column.levels]
        else:
            names += block.names
    return parts[0] if len(parts) == 1 else hstack([csr_array(x) for x in parts], "csr"), names


def _has_negatives(matrix: csr_array) -> np.ndarray:
    return np.bincount(matrix.indices[matrix.data < 0], minlength=matrix.shape[1]) > 0


def _sums(
    matrix: Matrix, codes: np.ndarray, n_clusters: int, are_genes: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Add up, by cluster: presence, amounts, and the tested values and their squares; (4, k, d)."""
    n_nodes, width = matrix.shape
    is_logged = are_genes and are_logarithms(matrix)
    normalize = LogNormalizer(_DEPTH, True, np.ones(width), np.full(width, np.inf))
    n_entries = max(_CHUNK_ENTRIES, n_clusters * width)  # or its tables would cost the most
    height = max(n_entries * n_nodes // max(stored_values(matrix).size, 1), 1)

    def add_up(first: int) -> np.ndarray:
        rows = matrix[first : first + height]
        rows = normalize(rows) if are_genes and not is_logged else rows
        tested = np.asarray(stored_values(rows), np.float64)
        parts = (tested != 0) * 1.0, np.expm1(tested) if are_genes else tested, tested, tested**2
        own = codes[first : first + height] + np.intp(1)  # so that those left out are in row 0
        if not isinstance(rows, csr_array):
            return np.array([indicators(own - 1, n_clusters).T @ x for x in parts])
        cells = np.repeat(own * width, np.diff(rows.indptr)) + rows.indices
        tables = [np.bincount(cells, x, (n_clusters + 1) * width)[width:] for x in parts]
        return np.reshape(tables, (len(parts), n_clusters, width))

    sums, firsts, n_threads = (
        np.zeros((4, n_clusters, width)),
        range(0, n_nodes, height),
        threads.default_count(),
    )
    for at in range(0, len(firsts), n_threads):  # so that few tables are held at once
        sums += sum(threads.run(add_up, firsts[at : at + n_threads], n_threads))
    return sums, np.bincount(codes[codes >= 0], minlength=n_clusters)[:, None]
