"""A description of each cluster."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from sparseclust.analysis.confidence import centroids_of, distances
from sparseclust.analysis.traits import Trait, find_traits
from sparseclust.columns.column import Column, Values
from sparseclust.graph.quotient import count_links
from sparseclust.io.account import counted
from sparseclust.io.dataset import Dataset
from sparseclust.io.table import bare_name

_N_TYPICAL = 5
_N_LINKED = 3
_TITLES = ("name", "title", "fullname", "displayname")


@dataclass(frozen=True)
class Cluster:
    """One cluster, explained. `str` puts it into words."""

    number: int
    size: int
    share: float  # of all nodes
    confidence: float  # the mean
    traits: list[Trait]
    words: list[Trait]
    typical: list[Any]  # ids, from the most central
    typical_names: list[str]  # the same nodes, as a reader knows them
    hubs: list[str]  # its most linked nodes among those without a row, such as products
    inside: float | None  # the share of its edge ends that stay inside; None without edges
    links: dict[int, float]  # the shares that lead to the clusters it is most linked to

    @property
    def headline(self) -> str:
        """A name made of the strongest traits, or "" if there are none."""
        ranked = sorted(self.traits + self.words, key=lambda trait: -abs(trait.strength))
        return ", ".join(trait.subject for trait in ranked[:3])

    def __str__(self) -> str:
        lines = [f"Cluster {self.number}: {counted(self.size, 'node')} ({self.share:.0%})"]
        lines += map(str, self.traits)
        if self.words:
            lines.append(f"top words: {', '.join(word.value for word in self.words)}")
        lines.append(f"typical: {', '.join(self.typical_names)}")
        if self.hubs:
            lines.append(f"most linked, without a row: {', '.join(self.hubs)}")
        if self.inside is not None:
            others = "".join(f", {share:.0%} to {other}" for other, share in self.links.items())
            lines.append(f"links: {self.inside:.0%} inside{others}")
        return "\n  ".join(lines)


def explain(
    dataset: Dataset,
    columns: list[Column],
    values: Values,
    embedding: np.ndarray,
    labels: np.ndarray,
    confidence: np.ndarray,
) -> list[Cluster]:
    """Describe clusters that are numbered from zero."""
    assert dataset.graph is not None
    traits, words = find_traits(columns, values, labels, dataset.is_described)
    links, sizes = count_links(dataset.graph, labels), np.bincount(labels)
    hubs = _hubs(dataset.graph, dataset.is_described)
    confidences = np.bincount(labels, confidence) / np.maximum(sizes, 1)
    return [
        Cluster(
            number,
            int(sizes[number]),
            float(sizes[number] / len(labels)),
            float(confidences[number]),
            traits[number],
            words[number],
            dataset.index[nodes].tolist(),
            [_name(dataset, node) for node in nodes],
            dataset.ids.take(hubs[labels[hubs] == number][:_N_TYPICAL]).to_pylist(),
            *_link_shares(links, number),
        )
        for number, nodes in enumerate(_typical(dataset, embedding, labels))
    ]


def _typical(dataset: Dataset, embedding: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """Find the nodes nearest each centroid, preferring those with edges and a row of their own."""
    assert dataset.graph is not None
    remoteness = distances(embedding, labels, centroids_of(embedding, labels))[0]
    is_lacking = np.diff(dataset.graph.indptr) == 0
    if dataset.is_described is not None:
        is_lacking |= ~dataset.is_described
    remoteness = remoteness + is_lacking * (remoteness.max() + 1)
    groups = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    return [nodes[np.argsort(remoteness[nodes], kind="stable")[:_N_TYPICAL]] for nodes in groups]


def _hubs(graph: csr_array, is_described: np.ndarray | None) -> np.ndarray:
    """List the nodes without a row that have more edges than most, by falling degree."""
    if is_described is None or is_described.all():
        return np.arange(0)
    degrees = np.diff(graph.indptr)
    nodes = np.flatnonzero(~is_described & (degrees > np.median(degrees)))
    return nodes[np.argsort(-degrees[nodes], kind="stable")]


def _name(dataset: Dataset, node: int) -> str:
    """Put a node's name or title, if the table has one, before its id."""
    identifier, table = dataset.ids[node].as_py(), dataset.table
    row = node if dataset.table_rows is None else dataset.table_rows[node]
    for name, cells in zip(table.names[:50], table.columns, strict=False):
        if row >= 0 and (name.lower().endswith(("_name", " name")) or bare_name(name) in _TITLES):
            title = str(cells[row].as_py() or "").strip()
            return identifier if title in ("", identifier) else f"{title[:60]} ({identifier})"
    return identifier


def _link_shares(links: csr_array, number: int) -> tuple[float | None, dict[int, float]]:
    counts = links[[number]].toarray()[0]
    if not counts.any():
        return None, {}
    shares = counts / counts.sum()
    others = [int(other) for other in np.argsort(-shares, kind="stable") if other != number]
    linked = {other: float(shares[other]) for other in others[:_N_LINKED] if shares[other] >= 0.005}
    return float(shares[number]), linked
