"""A description of each cluster."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils import gen_batches

from sparseclust.analysis.naming import name_clusters
from sparseclust.analysis.nodes import Nodes
from sparseclust.analysis.traits import Totals, Trait, add_up, find_traits, in_own_units
from sparseclust.diffusion.levels import centers_of
from sparseclust.graph.quotient import count_links
from sparseclust.io.account import counted, percent, printable
from sparseclust.io.table import map_parts

_N_MEMBERS = 5
_N_LINKED = 3
_STEP = 1 << 14  # nodes whose rows and edges stay in cache


class Kind(NamedTuple):
    """A cluster's nodes of one kind, such as its products."""

    size: int
    central: list[Any]
    central_names: list[str]


@dataclass(frozen=True)
class Cluster:
    """One cluster, explained. `str` puts it into words."""

    number: int
    name: str  # the user's, or else the headline
    headline: str  # made of its phrases, its traits or a central member
    size: int
    share: float  # of all nodes
    confidence: float  # the mean
    traits: list[Trait]
    words: list[Trait]
    central: list[Any]  # the ids of the nodes that hold it together
    central_names: list[str]  # the same nodes, as a reader knows them
    typical: list[Any]  # the ids of the nodes nearest its centroid
    hubs: list[str]  # its most linked nodes among those without a row
    kinds: dict[str, Kind]  # empty if the nodes are of one kind
    inside: float | None  # the share of its edge ends that stay inside; None without edges
    links: dict[int, float]  # the shares that lead to the clusters it is most linked to

    def __str__(self) -> str:
        size = f"{counted(self.size, 'node')} ({percent(self.share)})"
        lines = [f"Cluster {self.number}: {printable(self.name)}", size, *map(str, self.traits)]
        if self.words:
            lines.append(f"top words: {', '.join(word.subject for word in self.words)}")
        for name, kind in self.kinds.items():
            lines.append(f"{printable(name)} ({kind.size:,}): {'; '.join(kind.central_names)}")
        if not self.kinds:
            lines.append(f"central: {'; '.join(self.central_names)}")
        if self.hubs and not self.kinds:
            lines.append(f"most linked, without a row: {'; '.join(map(printable, self.hubs))}")
        if self.inside is not None:
            others = "".join(f", {percent(x)} to {other}" for other, x in self.links.items())
            lines.append(f"links: {percent(self.inside)} inside{others}")
        return "\n  ".join(lines)


class Explanation:
    """The description of one partition. Each part is worked out when it is first asked for."""

    def __init__(self, nodes: Nodes, embedding: np.ndarray, labels: np.ndarray) -> None:
        self.nodes, self.embedding = nodes, embedding
        # Numbers that follow an earlier result have gaps; the codes have none.
        is_used = np.bincount(labels) > 0
        self.numbers: list[int] = np.flatnonzero(is_used).tolist()
        self.codes = (np.cumsum(is_used, dtype=np.int32) - 1)[labels]
        self.sizes = np.bincount(self.codes)

    def coarser(self, labels: np.ndarray) -> Explanation:
        """Explain a partition that unites some of these clusters, without reading the columns."""
        united = Explanation(self.nodes, self.embedding, labels)
        parents = np.empty(len(self.sizes), np.intp)
        parents[self.codes] = united.codes
        united._totals = [x._replace(moments=x.moments.merged(parents)) for x in self._totals]
        return united

    @cached_property
    def links(self) -> csr_array:
        """The edge ends that lead from each cluster to each, in the order of `numbers`."""
        return count_links(self.nodes.graph, self.codes)

    @cached_property
    def headlines(self) -> dict[int, str]:
        """A name for each cluster, by number."""
        traits, words = self._traits

        def central_member(code: int) -> str:
            node = self.central[code][:1]
            return printable(self.nodes.titles(node)[0] or self.nodes.ids[node[0]], 60)

        names = name_clusters(
            self.nodes.phrases,
            self.codes,
            traits,
            words,
            central_member,
            lambda code: self._measured_traits[code],
        )
        return dict(zip(self.numbers, names, strict=True))

    @cached_property
    def central(self) -> list[np.ndarray]:
        """The most central nodes of each cluster."""
        return [_first(own, self.centrality) for own in self._members]

    def clusters(self, confidence: np.ndarray, names: Mapping[int, str]) -> list[Cluster]:
        """Describe the clusters, in the order of their numbers."""
        traits, words = self._measured_traits, self._traits[1]
        confidences = np.bincount(self.codes, confidence) / self.sizes
        central = self._name(self.central)
        typical = [self.nodes.index[_first(own, self._typicality)] for own in self._members]
        hubs, kinds = self._hubs(), self._kinds()
        return [
            Cluster(
                number,
                names.get(number, self.headlines[number]),
                self.headlines[number],
                int(self.sizes[code]),
                float(self.sizes[code] / len(self.nodes)),
                float(confidences[code]),
                traits[code],
                words[code],
                *central[code],
                typical[code].tolist(),
                hubs[code],
                kinds[code],
                *self._link_shares(code),
            )
            for code, number in enumerate(self.numbers)
        ]

    @cached_property
    def _members(self) -> list[np.ndarray]:
        compact = self.codes.astype(np.min_scalar_type(len(self.sizes)))  # which sorts by radix
        return np.split(np.argsort(compact, kind="stable"), np.cumsum(self.sizes)[:-1])

    @cached_property
    def _totals(self) -> list[Totals]:
        return add_up(self.nodes, self.codes, len(self.sizes))

    @cached_property
    def _traits(self) -> tuple[list[list[Trait]], list[list[Trait]]]:
        return find_traits(self._totals, len(self.sizes), self.nodes.describing)

    @cached_property
    def _measured_traits(self) -> list[list[Trait]]:
        return in_own_units(self.nodes, self._traits[0], self._members)

    @cached_property
    def _typicality(self) -> np.ndarray:
        """Rate nodes from 0 to 1 by nearness to their centroid; those with edges and a row lead."""
        centroids = centers_of(self.embedding, self.codes)

        def measure(rows: slice) -> np.ndarray:
            gaps = self.embedding[rows] - centroids[self.codes[rows]]
            return np.einsum("ij,ij->i", gaps, gaps).astype(np.float64)

        squares = _by_steps(measure, len(self.codes))
        is_whole = (np.diff(self.nodes.graph.indptr) > 0) & self.nodes.is_described
        return (1 + is_whole - squares / (1.01 * squares.max() or 1)) / 2

    @cached_property
    def centrality(self) -> np.ndarray:
        """Rate nodes by their edges inside the cluster, times the share of those in all of theirs.

        So a node that all clusters link to is central to none. Edges that we built tell nothing.
        """
        if self.nodes.basis != "edges":
            return self._typicality
        graph = self.nodes.graph
        codes = self.codes.astype(np.min_scalar_type(len(self.sizes)))

        def count_inside(rows: slice) -> np.ndarray:
            bounds = graph.indptr[rows.start : rows.stop + 1]
            ends = codes.take(graph.indices[bounds[0] : bounds[-1]])
            stays = np.append(0, np.cumsum(ends == np.repeat(codes[rows], np.diff(bounds))))
            return np.diff(stays[bounds - bounds[0]])

        rating = _by_steps(count_inside, len(codes)) ** 2 / np.maximum(np.diff(graph.indptr), 1)
        if self.nodes.kinds is None:  # of two kinds, one often has no table
            rating *= self.nodes.is_described
        return rating + 1e-3 * self._typicality

    def _name(self, groups: list[np.ndarray]) -> list[tuple[list[Any], list[str]]]:
        """Give the ids and the names of each group of nodes."""
        everyone, ends = np.concatenate(groups), np.cumsum([0, *map(len, groups)])
        ids, names = self.nodes.index[everyone].tolist(), self.nodes.names(everyone)
        return [(ids[span], names[span]) for span in starmap(slice, pairwise(ends))]

    def _hubs(self) -> list[list[str]]:
        """List each cluster's nodes without a row that have more edges than most."""
        if self.nodes.is_described.all():
            return [[] for _ in self.numbers]
        degrees = np.diff(self.nodes.graph.indptr)
        is_hub = ~self.nodes.is_described & (degrees > np.median(degrees))
        hubs = (_first(own[is_hub[own]], degrees) for own in self._members)
        return [self.nodes.ids.take(own).to_pylist() for own in hubs]

    def _kinds(self) -> list[dict[str, Kind]]:
        found: list[dict[str, Kind]] = [{} for _ in self.numbers]
        if (kinds := self.nodes.kinds) is None:
            return found
        for kind, name in enumerate(kinds.categories):
            groups = [own[kinds.codes[own] == kind] for own in self._members]
            central = self._name([_first(own, self.centrality) for own in groups])
            for code in np.flatnonzero(list(map(len, groups))):
                found[code][name] = Kind(len(groups[code]), *central[code])
        return found

    def _link_shares(self, code: int) -> tuple[float | None, dict[int, float]]:
        links = self.links
        row = slice(*links.indptr[code : code + 2])
        if not (total := links.data[row].sum()):
            return None, {}
        others, shares = links.indices[row], links.data[row] / total
        listed = _first(np.flatnonzero((others != code) & (shares >= 0.005)), shares, _N_LINKED)
        linked = {self.numbers[others[place]]: float(shares[place]) for place in listed}
        return float(shares[others == code].sum()), linked


def _by_steps(function: Callable[[slice], np.ndarray], n_nodes: int) -> np.ndarray:
    """Work out a value for each node, some nodes at a time."""
    return np.concatenate(map_parts(function, list(gen_batches(n_nodes, _STEP)), n_nodes))


def _first(nodes: np.ndarray, ratings: np.ndarray, count: int = _N_MEMBERS) -> np.ndarray:
    """Pick the best rated of some nodes, from the best."""
    if len(nodes) > count:
        nodes = nodes[ratings[nodes] >= np.partition(ratings[nodes], -count)[-count]]
    return nodes[np.argsort(-ratings[nodes], kind="stable")[:count]]
