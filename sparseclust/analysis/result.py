"""What `sparseclust.cluster` returns."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from sparseclust.analysis.annotation import Annotation, check_key
from sparseclust.analysis.assignment import Assignment, names_of, tabulate
from sparseclust.analysis.explanation import Cluster, Explanation
from sparseclust.analysis.export import export
from sparseclust.analysis.markers import find_markers
from sparseclust.analysis.model import Model, Prediction
from sparseclust.analysis.nodes import Nodes
from sparseclust.analysis.scores import score
from sparseclust.analysis.splitting import split_cluster
from sparseclust.analysis.summaries import as_json, as_words, describe_columns
from sparseclust.io.account import Account, counted, quoted
from sparseclust.io.atomic import PathLike, replacing
from sparseclust.io.output import check_report_path, check_result_path
from sparseclust.io.table import map_parts
from sparseclust.parameters import check_integer

_log = logging.getLogger("sparseclust")


@dataclass(frozen=True, repr=False, eq=False)
class Result(Assignment):
    """Clusters by node id, with their explanations.

    Attributes
    ----------
    table : DataFrame
        With the columns ``id``, ``cluster``, ``confidence`` and ``name``, and those of ``kind``,
        ``outlier`` and ``level_0``, ``level_1``... that apply. Arrays here are in its order.
    labels, confidence : Series
        Its columns, by id.
    clusters : list of Cluster
        Each one's name, size, traits, top words, central members and links, by rising number.
    changes : DataFrame or None
        What appeared, split, merged, vanished or moved since the `previous` result.
    account : Account
        What was read.
    columns : DataFrame
        The type that each column was taken for, and why.
    scores : dict
        Modularity, and with a truth also accuracy, NMI, ARI and macro F1.
    model : Model
        What `sparseclust.save` keeps; `estimator` is its fitted estimator.
    adjacency : csr_array of shape (n, n)
    coordinates : ndarray of shape (n, d) or None
    samples, truth : Categorical or None
    """

    model: Model
    clusters: list[Cluster]
    scores: dict[str, float]
    warnings: list[str]
    nodes: Nodes
    explanation: Explanation
    changes: pd.DataFrame | None = None
    level_names: dict[int, dict[int, str]] = field(default_factory=dict)  # of levels seen before

    @classmethod
    def of(
        cls, model: Model, nodes: Nodes, account: Account, inputs: list[Path], warnings: list[str]
    ) -> Result:
        """Explain and score a model's clusters; those that it has no name for get one."""
        estimator = model.estimator
        explanation = Explanation(nodes, estimator.embedding_, estimator.labels_)
        _log.info("Explaining %s", counted(len(explanation.numbers), "cluster"))
        tasks = (
            partial(explanation.clusters, model.confidence, model.names),
            partial(score, explanation.codes, nodes.truth, nodes.graph),
        )
        clusters, scores = map_parts(lambda task: task(), tasks, len(nodes))
        model = replace(model, names={cluster.number: cluster.name for cluster in clusters})
        table = tabulate(
            nodes.index,
            estimator.labels_,
            model.confidence,
            model.names,
            kinds=nodes.kinds,
            outlier_scores=getattr(estimator, "outlier_scores_", None),
            levels=getattr(estimator, "levels_", None),
        )
        return cls(table, account, inputs, model, clusters, scores, warnings, nodes, explanation)

    @property
    def adjacency(self) -> csr_array:
        """The graph that was clustered."""
        return self.nodes.graph

    @property
    def coordinates(self) -> np.ndarray | None:
        """Where the nodes lie."""
        return self.nodes.coordinates

    @property
    def samples(self) -> pd.Categorical | None:
        """Each node's slide or batch."""
        return self.nodes.samples

    @property
    def truth(self) -> pd.Categorical | None:
        """Each node's true class."""
        return self.nodes.truth

    @property
    def estimator(self) -> Any:
        """The fitted estimator."""
        return self.model.estimator

    @property
    def n_clusters(self) -> int:
        """How many clusters there are."""
        return len(self.clusters)

    @property
    def n_levels(self) -> int:
        """How many nested partitions there are; only the default method has more than one."""
        return max(sum(name.startswith("level_") for name in self.table), 1)

    @property
    def level(self) -> int:
        """Which of them this result describes."""
        return getattr(self.estimator, "level_", 0)

    @property
    def columns(self) -> pd.DataFrame:
        """The type, weight and content of each column, by name."""
        rows = [
            (c.name, c.type, (c.weight or 1.0) * c.is_feature, c.reason)
            for c in self.model.pipeline.encoder.columns
        ]
        table = pd.DataFrame(rows, columns=["column", "type", "weight", "reason"])
        return table.set_index("column")

    def guesses(self) -> list[tuple[str, str, str]]:
        """List name, type and reason of the columns, with one line for each long series."""
        return describe_columns(self.model.pipeline.encoder.columns)

    def predict(
        self, edges: Any = None, nodes: Any = None, features: Any = None, **reading: Any
    ) -> Prediction:
        """Assign new nodes to these clusters; see `Model.predict`."""
        return self.model.predict(edges, nodes, features, **reading)

    def at_level(self, level: int) -> Result:
        """Give the clusters of another level, explained.

        Parameters
        ----------
        level : int
            0 is the broadest and -1 the finest; ``table["level_0"]`` holds the labels of level 0.

        Returns
        -------
        Result
        """
        n_levels = self.n_levels
        if check_integer("level", level, minimum=-n_levels) >= n_levels:
            raise ValueError(f"There is no level {level}: they run from 0 to {n_levels - 1}.")
        if level % n_levels == self.level:
            return self
        estimator, names = self.estimator.at_level(level), self.level_names
        confidence = self.nodes.without_guesses(estimator.confidence_, estimator.n_clusters_)
        result = self._with(estimator, confidence, names.get(estimator.level_, {}))
        return replace(result, level_names=names | {self.level: self.model.names})

    def split(self, cluster: int, n_parts: int | None = None) -> Result:
        """Open one cluster into its parts. All other nodes keep their clusters and names.

        The parts are those of the next level that divides it, or else those of a new fit of its
        nodes alone. The largest keeps the number, and the others get new ones.

        Parameters
        ----------
        cluster : int
        n_parts : int, optional
            By default as many as the data hold. If that is one, a warning says so.

        Returns
        -------
        Result
            Of all nodes. Its model places new nodes in the parts.
        """
        whole = self._cluster(cluster)
        estimator = split_cluster(self.estimator, self.nodes, whole.number, n_parts)
        if estimator is self.estimator:
            return self
        is_member, before = self.estimator.labels_ == whole.number, self.model.confidence
        confidence = np.where(is_member, np.minimum(estimator.confidence_, before), before)
        names = {key: name for key, name in self.model.names.items() if key != whole.number}
        result = self._with(estimator, confidence, names)
        if whole.name == whole.headline:
            return result
        parts = (one for one in result.clusters if one.number not in names)
        return result.rename({one.number: f"{whole.name}: {one.headline}" for one in parts})

    def rename(self, names: Mapping[int, str | None]) -> Result:
        """Name clusters, for tables, reports, saved models and their predictions.

        Parameters
        ----------
        names : mapping
            From a cluster's number to its name. None brings back its `headline`.

        Returns
        -------
        Result
            A new one; this one stays as it is.
        """
        clusters = {cluster.number: cluster for cluster in self.clusters}
        for number, name in names.items():
            cluster = self._cluster(number)
            if name is not None and not (isinstance(name, str) and name.strip()):
                raise ValueError(f"The name of cluster {number} must be some text, got {name!r}.")
            clusters[number] = replace(cluster, name=name or cluster.headline)
        model = replace(self.model, names={key: one.name for key, one in clusters.items()})
        table = self.table.assign(name=names_of(self.estimator.labels_, model.names))
        return replace(self, table=table, model=model, clusters=list(clusters.values()))

    def similar(self, node: Any, count: int = 10) -> pd.DataFrame:
        """Find the nodes most like one; see `Model.similar`. Their ``title`` comes with them."""
        found = self.model.similar(node, count)
        found["id"], titles = self.nodes.index[found.index], self.nodes.titles(found.index.values)
        return found.assign(title=titles) if any(titles) else found

    def markers(self) -> pd.DataFrame:
        """Compare each cluster with the rest in every gene, word or column.

        They are the genes of an AnnData object even if its components were clustered. Counts of
        genes are first brought to 10,000 a cell.

        Returns
        -------
        DataFrame
            A row for each ``cluster`` and ``feature``, by falling ``score``: Welch's t, on the
            logarithms of genes. ``log2_fold_change`` compares ``mean_in`` with ``mean_out``, and is
            NaN for signed values. ``fraction_in`` and ``fraction_out`` are the shares not zero.
        """
        return find_markers(self.nodes, self.estimator.labels_)

    @property
    def annotation(self) -> Annotation:
        """What AnnData gets of this result."""
        return self.model.annotation(self.table, self.estimator.embedding_)

    def annotate(self, cells: Any, key_added: str | None = None) -> None:
        """Write this result into an AnnData object, by cell name, as `cluster` writes its own."""
        key = check_key(key_added or self.annotation.key)
        self.annotation._replace(key=key).write_into(cells)

    def write(self, path: PathLike, columns: bool | str | Iterable[str] = False) -> None:
        """Write the result, whole or not at all, and never over an input.

        Parameters
        ----------
        path : path
            CSV (``.csv``, ``.csv.gz``, ``.tsv``) and ``.parquet`` hold `table`; ``.xlsx`` adds a
            sheet of the clusters; ``.gexf`` and ``.graphml`` add edges, colours and positions;
            ``.h5ad`` is a copy of the AnnData that was clustered, or a new one, with the result.
        columns : bool, str or iterable of str
            Columns of the node table to write beside ours; True for all.
        """
        check_result_path(path)
        wanted = self.nodes.find_columns(columns)
        with replacing(path, self.inputs) as draft:
            export(self, wanted, draft)

    def summary(self) -> dict[str, Any]:
        """Give the figures and the explanations, ready for JSON."""
        return as_json(self)

    def to_html(self) -> str:
        """Make the report: one page that needs no network."""
        from sparseclust.report import render_page

        return render_page(self)

    def report(self, path: PathLike) -> None:
        """Write the report, whole or not at all, and never over an input."""
        check_report_path(path)
        with replacing(path, self.inputs) as draft:
            draft.write_text(self.to_html(), encoding="utf-8")

    def _with(self, estimator: Any, confidence: np.ndarray, names: dict[int, str]) -> Result:
        """Explain another partition of the same nodes."""
        model = replace(self.model, estimator=estimator, confidence=confidence, names=names)
        return Result.of(model, self.nodes, self.account, self.inputs, self.warnings)

    def _cluster(self, number: Any) -> Cluster:
        """Find a cluster by its number."""
        for cluster in self.clusters:
            if cluster.number == number:
                return cluster
        numbers = f"{self.clusters[0].number} to {self.clusters[-1].number}"
        shown = number if isinstance(number, int | np.integer) else quoted(number)
        raise ValueError(f"There is no cluster {shown}; the numbers run from {numbers}.")

    def _repr_html_(self) -> str:
        from sparseclust.report import render_brief

        return render_brief(self)

    def __repr__(self) -> str:
        return as_words(self)
