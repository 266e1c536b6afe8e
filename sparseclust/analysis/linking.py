"""The graph of nodes that come without edges."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from sparseclust.analysis.samples import SAMPLE_NAMES, guess_column
from sparseclust.columns.text import categorical
from sparseclust.graph.neighbors import N_NEIGHBORS, neighbor_graph
from sparseclust.graph.normalization import within_groups
from sparseclust.io.account import counted, quoted
from sparseclust.io.dataset import Dataset
from sparseclust.io.options import option
from sparseclust.io.table import bare_name
from sparseclust.io.tables.values import ValueReader
from sparseclust.io.tables.visium import PIXELS
from sparseclust.parameters import check_integer
from sparseclust.validation import Matrix

_LATITUDES, _LONGITUDES = ("lat", "latitude"), ("lon", "lng", "long", "longitude")
_SPATIAL_NEIGHBORS = 6
_EARTH_RADIUS = 6371.0  # km


class Layout(NamedTuple):
    """How nodes lie to each other."""

    graph: csr_array | None  # None if there are no edges, or if it must wait for the features
    coordinates: np.ndarray | None
    samples: pd.Categorical | None


@dataclass(frozen=True)
class GraphBuilder:
    """Where a graph comes from: "edges", "coordinates" or "features"."""

    basis: str
    coordinates: list[str]
    sample: str | None
    neighbors: int
    radius: float | None

    @classmethod
    def choose(
        cls,
        dataset: Dataset,
        coordinates: Sequence[str],
        sample: str | None,
        neighbors: int | None,
        radius: float | None,
    ) -> GraphBuilder:
        """Prefer given edges, then coordinates, then features."""
        table = dataset.table
        if not coordinates and dataset.coordinates is None and {*PIXELS} <= {*table.names}:
            coordinates = PIXELS
        names = [table.names[table.find(name)] for name in coordinates]
        if len(names) > 3:
            raise ValueError(f"coordinates are one to three columns, got {len(names)}.")
        if neighbors is not None and radius is not None:
            raise ValueError("Link nodes by their nearest neighbours or by a radius, not both.")
        is_placed = bool(names) or dataset.coordinates is not None
        basis = "coordinates" if is_placed else "features"
        if dataset.graph is not None and neighbors is None and radius is None:
            basis = "edges"
        elif dataset.graph is not None and not (is_placed or dataset.annotations):
            raise ValueError("neighbors and radius build a graph, but edges were given already.")
        if sample is not None:
            sample = table.names[table.find(sample)]
        elif is_placed and (basis != "edges" or dataset.is_anndata):
            sample = guess_column(dataset, SAMPLE_NAMES)
        if neighbors is None:
            neighbors = _SPATIAL_NEIGHBORS if is_placed else N_NEIGHBORS
        return cls(basis, names, sample, check_integer("neighbors", neighbors), radius)

    def for_new_nodes(self, dataset: Dataset, sample: str | None) -> GraphBuilder:
        """Link a new section by its coordinates if it has no edges, and find its own samples."""
        basis, table = self.basis, dataset.table
        if basis == "edges" and dataset.graph is None and dataset.coordinates is not None:
            basis = "coordinates"
        if sample is not None:
            sample = table.names[table.find(sample)]
        elif self.sample in table.names:
            sample = self.sample
        elif basis == "coordinates" or dataset.coordinates is not None:
            sample = guess_column(dataset, SAMPLE_NAMES)
        names = self.coordinates if self.basis == "coordinates" else []
        return replace(self, basis=basis, coordinates=names, sample=sample)

    def build(self, dataset: Dataset, reader: ValueReader) -> Layout:
        """Read coordinates and samples, and give the graph, without edges between samples."""
        coordinates = self._read_coordinates(dataset, reader)
        samples = None if self.sample is None else categorical(dataset, self.sample)
        graph = dataset.graph if self.basis == "edges" else None
        if self.basis == "coordinates":
            if coordinates is None:
                raise ValueError(
                    "There are neither edges nor coordinates that could link the nodes."
                )
            graph = self.link(dataset, coordinates, samples)
        elif graph is not None and samples is not None:
            graph = self._within_samples(dataset, graph, samples.codes)
        return Layout(graph, coordinates, samples)

    def link(self, dataset: Dataset, points: Matrix, samples: pd.Categorical | None) -> csr_array:
        """Build the graph of coordinates or of features, and note how."""
        unit = ""
        if self.basis == "coordinates" and self.is_geographic:
            points, unit = _on_the_globe(np.asarray(points)), " km"
        codes = None if samples is None else samples.codes
        graph = neighbor_graph(points, self.neighbors, self.radius, codes)
        near = f"all within {self.radius:g}{unit}" if self.radius else f"{self.neighbors} nearest"
        note = f"Each node is linked to {'' if self.radius else 'its '}{near} by {self.basis}"
        if samples is not None:
            note += f", within each of {len(samples.categories)} values of {quoted(self.sample)}"
        elif self.basis == "coordinates":
            _refuse_stacked_samples(dataset, np.asarray(points), self.is_geographic)
        dataset.account.notes.append(f"{note}.")
        return graph

    def _read_coordinates(self, dataset: Dataset, reader: ValueReader) -> np.ndarray | None:
        """Read the coordinates; longitude comes before latitude, as on a map."""
        if not self.coordinates:
            return dataset.coordinates
        names = self.coordinates
        if self.is_geographic:
            names = sorted(names, key=lambda name: bare_name(name) in _LATITUDES)
        columns = [reader.required_numbers(dataset.table.find(name)) for name in names]
        return dataset.in_order(np.column_stack(columns))

    def _within_samples(self, dataset: Dataset, given: csr_array, codes: np.ndarray) -> csr_array:
        graph = within_groups(given, codes)
        if n_cut := (given.nnz - graph.nnz) // 2:
            note = f"{counted(n_cut, 'edge')} between values of {quoted(self.sample)}: left out."
            dataset.account.notes.append(note)
        return graph

    @property
    def is_geographic(self) -> bool:
        """Whether the coordinates are latitude and longitude."""
        names = {bare_name(name) for name in self.coordinates}
        return len(names) == 2 and bool(names & {*_LATITUDES} and names & {*_LONGITUDES})


def _refuse_stacked_samples(dataset: Dataset, points: np.ndarray, is_geographic: bool) -> None:
    """Catch slides that lie on one grid, between which edges would be false."""
    n_shared = int(pd.DataFrame(points).dropna().duplicated(keep=False).sum())
    shared = "coordinates"
    if n_shared <= len(points) / 2 and dataset.study is not None:
        n_shared, shared = int(dataset.study.cells.obs_names.duplicated(keep=False).sum()), "name"
    if n_shared > len(points) / 2 and not is_geographic and points.shape[1] > 1:
        raise ValueError(
            f"{counted(n_shared, 'node')} of {len(points):,} share their {shared} with another, "
            "as those of several slides do. Name the column that tells the slides apart with "
            f"{option('sample')}; a constant column says that there is only one."
        )


def _on_the_globe(degrees: np.ndarray) -> np.ndarray:
    longitude, latitude = np.radians(degrees).T
    flat = np.cos(latitude) * [np.cos(longitude), np.sin(longitude)]
    return _EARTH_RADIUS * np.column_stack([*flat, np.sin(latitude)])
