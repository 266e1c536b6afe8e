"""The graph of similarities in an embedding, between small pieces of it."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, vstack

from sparseclust.backends import Array, Backend
from sparseclust.diffusion.hierarchy import PieceGraph
from sparseclust.diffusion.likelihoods import spans_of
from sparseclust.graph.modularity import Modularity, compact
from sparseclust.graph.normalization import reciprocal
from sparseclust.linalg.lloyd import run_lloyd

RESOLUTION = 1.2
N_PIECES = 400

_POWER = 8  # of the cosine
_LEAST_SIMILARITY = 1e-3  # a piece that is like no other stays alone, and the graph stays sparse


@dataclass(frozen=True)
class SimilarityGraph(PieceGraph):
    """Pieces ``a`` and ``b`` are linked by ``size_a size_b max(cos(mean_a, mean_b), 0)^8``."""

    backend: Backend
    points: Array  # (n, width), of unit length

    @classmethod
    def of(
        cls,
        backend: Backend,
        embedding: Array,
        sample: np.ndarray,
        n_pieces: int,
        rng: np.random.Generator,
    ) -> SimilarityGraph:
        """Cut an embedding into pieces by k-means on a sample.

        Each column is first multiplied by its spread, so that the weak ones part clusters only
        where the strong ones agree.
        """
        spreads = backend.take_rows(embedding, sample).std(axis=0)
        points = backend.normalize_rows(backend.map_rows(lambda rows: rows * spreads, embedding))
        rows, n_pieces = backend.take_rows(points, sample), min(n_pieces, len(sample) // 4 + 2)
        starts = backend.spread_seeds(rows, rng.random((1, min(n_pieces, len(sample)), 1)))
        centers = run_lloyd(backend, rows, starts, 4, 1e-2)[0].centres
        pieces = compact(backend.to_host(backend.nearest_centre(points, centers)[0]))
        return cls._of_pieces(backend, points, pieces)

    @classmethod
    def _of_pieces(cls, backend: Backend, points: Array, pieces: np.ndarray) -> SimilarityGraph:
        sizes, directions = np.bincount(pieces), _directions(backend, points, pieces)
        weights = (sizes / sizes.mean()).astype(np.float32)

        def link(span: slice) -> csr_array:
            similarities = (directions[span] @ directions.T).clip(min=1e-2) ** _POWER
            np.fill_diagonal(similarities[:, span], 0)
            similarities[similarities < _LEAST_SIMILARITY] = 0
            return csr_array(similarities * (weights[span, None] * weights))

        links = vstack([link(span) for span in spans_of(len(sizes), len(sizes))], format="csr")
        return cls(Modularity.of(links), pieces, backend, points)

    def nested_in(self, labels: np.ndarray) -> SimilarityGraph:
        n_pieces = len(self.objective.volumes)
        keys, parts, sizes = np.unique(
            labels.astype(np.int64) * n_pieces + self.pieces,
            return_inverse=True,
            return_counts=True,
        )
        # Slivers would be many, and would each become a cluster at a high resolution.
        parents, directions = keys // n_pieces, _directions(self.backend, self.points, parts)
        homes = np.arange(len(keys))
        for siblings in np.split(np.arange(len(keys)), np.flatnonzero(np.diff(parents)) + 1):
            least = min(len(labels) / n_pieces / 3, float(sizes[siblings].max()))
            kept = siblings[sizes[siblings] >= least]
            homes[siblings] = kept[(directions[siblings] @ directions[kept].T).argmax(axis=1)]
        return self._of_pieces(self.backend, self.points, compact(homes)[parts])


def _directions(backend: Backend, points: Array, labels: np.ndarray) -> np.ndarray:
    """Give the mean of each cluster at unit length."""
    sums = backend.group_sums(points, backend.asarray(labels.astype(np.int32)), labels.max() + 1)
    return (sums * reciprocal(np.linalg.norm(sums, axis=1))[:, None]).astype(np.float32)
