"""A fit that can take new nodes from files."""

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sparseclust.analysis.annotation import Annotation, check_key, write_h5ad
from sparseclust.analysis.assignment import Assignment, names_of, tabulate
from sparseclust.analysis.confidence import margins, without_guesses
from sparseclust.analysis.pipeline import Pipeline, Prepared
from sparseclust.analysis.samples import select_nodes
from sparseclust.analysis.similarity import nearest_rows
from sparseclust.diffusion.levels import centers_of
from sparseclust.io.account import counted, listed, quoted, without_controls
from sparseclust.io.atomic import PathLike, replacing
from sparseclust.io.dataset import check_overlap, read_dataset
from sparseclust.io.formats.anndata import is_anndata
from sparseclust.io.formats.files import as_path
from sparseclust.io.output import H5AD, check_prediction_path, write_table
from sparseclust.io.parts import Known, Study
from sparseclust.io.table import positions_in
from sparseclust.parameters import check_integer


class _Placed(NamedTuple):
    """What an estimator says of some nodes, which run along the last axis."""

    labels: np.ndarray
    confidence: np.ndarray
    outlier_scores: np.ndarray | None = None
    levels: np.ndarray | None = None

    def take(self, nodes: np.ndarray) -> _Placed:
        parts: list[Any] = [None if part is None else part[..., nodes] for part in self]
        return _Placed(*parts)

    def put(self, nodes: np.ndarray, other: _Placed) -> None:
        for part, values in zip(self, other, strict=True):
            if part is not None:
                part[..., nodes] = values


@dataclass(frozen=True, repr=False, eq=False)
class Prediction(Assignment):
    """The clusters of new nodes."""

    annotation: Annotation
    study: Study | None

    def write(self, path: PathLike) -> None:
        """Write `table` as CSV, Parquet or Excel, or a copy of AnnData with it as ``.h5ad``."""
        check_prediction_path(path)
        with replacing(path, self.inputs) as draft:
            self.export(draft)

    def export(self, path: Path) -> None:
        """Do the writing itself."""
        if path.suffix.lower() != H5AD:
            write_table(self.table, path)
        elif self.study is None:
            raise ValueError("Only the prediction for an AnnData object can be written as h5ad.")
        else:
            write_h5ad(self.study.cells, self.annotation, path)

    def summary(self) -> dict[str, Any]:
        """Give the figures of the prediction, ready for JSON."""
        sizes = np.bincount(self.table["cluster"])
        return asdict(self.account) | {"n_clusters": len(sizes), "sizes": sizes.tolist()}

    def __repr__(self) -> str:
        return "\n".join([str(self.account), *map(without_controls, str(self.table).split("\n"))])


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """A fitted estimator with its node ids, and the pipeline that prepares its input."""

    estimator: Any
    pipeline: Pipeline
    id_bytes: np.ndarray  # all ids in UTF-8, end to end: one long id costs only its own length
    id_offsets: np.ndarray
    confidence: np.ndarray
    names: dict[int, str] = field(default_factory=dict)  # of clusters, by number

    @classmethod
    def of(cls, estimator: Any, pipeline: Pipeline, ids: pa.Array, confidence: np.ndarray) -> Model:
        """Keep what new nodes will need of a fit."""
        _, offsets, content = pa.concat_arrays([ids]).buffers()
        parts = np.frombuffer(content, np.uint8), np.frombuffer(offsets, np.int32, len(ids) + 1)
        return cls(estimator, pipeline, *parts, confidence)

    @cached_property
    def ids(self) -> pa.Array:
        """The ids of the fitted nodes, as text."""
        buffers = pa.py_buffer(self.id_offsets), pa.py_buffer(self.id_bytes)
        ids = pa.StringArray.from_buffers(len(self.confidence), *buffers)
        ids.validate(full=True)
        return ids

    def predict(
        self,
        edges: Any = None,
        nodes: Any = None,
        features: Any = None,
        *,
        sample: str | None = None,
        batch: str | bool | None = None,
        key_added: str | None = None,
        **reading: Any,
    ) -> Prediction:
        """Assign new nodes to the fitted clusters, which stay as they are.

        Parameters
        ----------
        edges, nodes, features
            As in `sparseclust.cluster`. Edges may join new nodes to fitted ones, by id. Nodes with
            coordinates, and those of an AnnData object, are a new sample, whatever their ids.
        sample : str, optional
            A column of slides; by default that of the fit, or one with a usual name.
        batch : str or False, optional
            A column of batches, likewise. One that the fit did not have gets an offset of its own,
            and so does every new slide; False takes out none.
        key_added : str, optional
            Under which AnnData gets the prediction; by default that of the fit.
        **reading
            The reading options of `sparseclust.cluster`; by default, those of the fit.

        Returns
        -------
        Prediction
            With a row for each new node, and for each fitted one that `nodes` lists again.
        """
        options, old_ids = replace(self.pipeline.options, **reading), self.ids
        fitted = self.pipeline.kinds
        known = Known(fitted_ids=old_ids) if fitted is None else fitted.known(old_ids)
        key = check_key(key_added or self.pipeline.key_added)
        if not any(
            is_anndata(x) or str(as_path(x)).endswith(H5AD) for x in (edges, nodes, features)
        ):
            options = replace(options, layer=None, use_rep=None)
        dataset = select_nodes(read_dataset(edges, nodes, features, options, known))
        old = positions_in(dataset.ids, old_ids)
        if (
            self.pipeline.graph_builder.basis != "edges"
            or dataset.is_numbered
            or dataset.is_anndata
        ):
            old = np.full_like(old, -1)  # equal ids are then chance
        dataset, is_new = dataset if fitted is None else fitted.completed(dataset, old), old < 0
        is_listed = is_new if dataset.is_described is None else dataset.is_described
        check_overlap(dataset, is_listed | ~is_new)
        placed = self._fitted().take(old)
        if is_new.any():
            prepared = self.pipeline.transform(dataset, options, sample, batch, old, len(old_ids))
            dataset.account.isolated_nodes = int((np.diff(prepared.adjacency.indptr) == 0).sum())
            placed.put(is_new, self._assign(prepared))
        rows = is_new | is_listed if is_new.any() else ~is_new
        if n_old := int((rows & ~is_new).sum()):
            dataset.account.notes.append(f"{counted(n_old, 'fitted node')} kept the old cluster.")
        dataset.account.n_nodes = int(rows.sum())
        kinds = None if dataset.kinds is None else dataset.kinds[rows]
        labels, confidence, outlier_scores, levels = placed.take(rows)
        table = tabulate(
            dataset.index[rows],
            labels,
            confidence,
            self.names,
            kinds=kinds,
            outlier_scores=outlier_scores,
            levels=levels,
        )
        annotation = self.annotation(table, None)._replace(key=key)
        if dataset.study is not None:
            annotation.write_back(dataset.study, dataset.account.notes)
        return Prediction(table, dataset.account, dataset.paths, annotation, dataset.study)

    def annotation(self, table: pd.DataFrame, embedding: np.ndarray | None) -> Annotation:
        """Gather what AnnData gets of a table of clusters, with the settings that gave them."""
        pipeline, builder = self.pipeline, self.pipeline.graph_builder
        settings = self.estimator.get_params() | {
            "method": type(self.estimator).__name__,
            "layer": pipeline.options.layer,
            "use_rep": pipeline.options.use_rep,
            "sample": builder.sample,
            "batch": pipeline.correction and pipeline.batch,
            "graph": builder.basis,
            "neighbors": None if builder.basis == "edges" or builder.radius else builder.neighbors,
            "radius": builder.radius,
        }
        plain = {name: x for name, x in settings.items() if isinstance(x, str | Real)}
        return Annotation(
            pipeline.key_added, table, np.unique(self.estimator.labels_), embedding, plain
        )

    def similar(self, node: Any, count: int = 10) -> pd.DataFrame:
        """Find the fitted nodes that lie nearest one of them in the embedding, and of its kind.

        Parameters
        ----------
        node : id
        count : int, default=10

        Returns
        -------
        DataFrame
            With the columns ``id``, ``distance``, ``cluster`` and ``name``, from the nearest, and
            without the node itself. Its index is each node's row in the fit.
        """
        check_integer("count", count, minimum=1)
        if (row := pc.index(self.ids, str(node)).as_py()) < 0:
            alike = self.ids.filter(pc.match_substring(self.ids, str(node), ignore_case=True))
            hint = f"; some ids hold that text: {listed(alike, 3)}" if len(alike) else ""
            raise ValueError(f"There is no node {quoted(node)}{hint}.")
        norms = self._squared_norms
        if (kinds := self.pipeline.kinds) is not None:
            norms = np.where(kinds.codes == kinds.codes[row], norms, np.inf)
        rows, distances = nearest_rows(self.estimator.embedding_, norms, row, count)
        ids, labels = self.ids.take(rows).to_pylist(), self.estimator.labels_[rows]
        found = pd.DataFrame({"id": ids, "distance": distances, "cluster": labels}, rows)
        return found.assign(name=names_of(labels, self.names)) if self.names else found

    @cached_property
    def _squared_norms(self) -> np.ndarray:
        return np.einsum("ij,ij->i", self.estimator.embedding_, self.estimator.embedding_)

    def _fitted(self) -> _Placed:
        extras = (getattr(self.estimator, name, None) for name in ("outlier_scores_", "levels_"))
        return _Placed(self.estimator.labels_, self.confidence, *extras)

    def _assign(self, new: Prepared) -> _Placed:
        estimator, X, adjacency = self.estimator, new.features, new.weights
        levels = outlier_scores = None
        if hasattr(estimator, "predict_levels"):
            levels, memberships = estimator._assign(X, adjacency)
            labels, confidence = levels[estimator.level_], memberships.max(axis=1).toarray().ravel()
        else:
            labels = estimator.predict(X, adjacency=adjacency)
            centroids = centers_of(estimator.embedding_, estimator.labels_)
            confidence = margins(estimator.transform(X, adjacency=adjacency), labels, centroids)
        if hasattr(estimator, "outlier_scores_"):
            outlier_scores = estimator.predict_outlier_scores(X, adjacency=adjacency)
        n_clusters = len(estimator.cluster_centers_)
        confidence = without_guesses(confidence.clip(max=1), new.values, adjacency, n_clusters)
        return _Placed(labels, confidence, outlier_scores, levels)

    def __repr__(self) -> str:
        return f"<Model of {counted(len(self.confidence), 'node')}: {self.estimator!r}>"
