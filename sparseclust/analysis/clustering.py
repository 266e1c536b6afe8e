"""The one call from files to explained clusters."""

import logging
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

import sparseclust
from sparseclust.analysis.annotation import DEFAULT_KEY, check_key
from sparseclust.analysis.confidence import margins
from sparseclust.analysis.linking import GraphBuilder
from sparseclust.analysis.model import Model
from sparseclust.analysis.nodes import Nodes
from sparseclust.analysis.pipeline import Pipeline, Prepared, basis_of
from sparseclust.analysis.result import Result
from sparseclust.analysis.roles import Overrides
from sparseclust.analysis.samples import find_batch_effect, find_overlaid, select_nodes
from sparseclust.analysis.scores import classes_of
from sparseclust.analysis.steering import Steering
from sparseclust.base import GraphClusterer
from sparseclust.columns.text import categorical
from sparseclust.diffusion.levels import centers_of
from sparseclust.graph.neighbors import BuiltGraph
from sparseclust.io.account import counted, listed
from sparseclust.io.dataset import Dataset, check_overlap, read_dataset
from sparseclust.io.options import ReadOptions
from sparseclust.methods import METHODS
from sparseclust.notices import warn
from sparseclust.parameters import check_choice
from sparseclust.validation import Matrix

_log = logging.getLogger("sparseclust")


def cluster(
    edges: Any = None,
    nodes: Any = None,
    features: Any = None,
    *,
    n_clusters: int | str | None = None,
    method: str | GraphClusterer = "diffusion",
    known: str | Mapping[Any, Any] | None = None,
    previous: Any = None,
    truth: str | None = None,
    ignore: str | Iterable[str] = (),
    describe: str | Iterable[str] = (),
    column_types: Mapping[str, str] | None = None,
    column_weights: Mapping[str, float] | None = None,
    coordinates: str | Sequence[str] = (),
    sample: str | None = None,
    batch: str | bool | None = None,
    neighbors: int | None = None,
    radius: float | None = None,
    id_column: str | None = None,
    source: str | None = None,
    target: str | None = None,
    weight: str | bool | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    encoding: str | None = None,
    bipartite: bool | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    key_added: str | None = None,
    restrict_to: tuple[str, Any] | None = None,
    **parameters: Any,
) -> Result:
    """Cluster the nodes of a graph from files or objects, and explain the clusters.

    Parameters
    ----------
    edges : path, data frame, matrix or graph, optional
        An edge list (CSV, TSV, text, Parquet, Excel, JSON), a graph file (npz, npy, mat, mtx,
        GraphML, GML, GEXF, Pajek, SIF, node-link JSON, h5ad), a square or rectangular matrix, or an
        object of networkx, igraph, PyGSP, PyTorch Geometric or AnnData.
        AnnData gets the result under `key_added`. Without edges, nodes are linked by coordinates or
        by features.
    nodes : path or data frame, or a list of them, optional
        A row for each node: its id, and columns of numbers, categories, dates, text or vectors.
        Customers and products may have a table each, in any order.
    features : path, data frame, matrix or mapping, optional
        A second table, a matrix in the order of `nodes`, or a list of feature ids for each node.
    n_clusters : int or "auto", optional
        By default the method's own: "auto" for diffusion, and 8 for the others.
    method : {"diffusion", "agchk", "egae", "relaxed-kmeans"} or estimator
    known : str, mapping or Series, optional
        A column with the cluster of some nodes and blanks for the rest, or such labels by id. Those
        nodes keep them, as their clusters' names or, if they are integers from 0, numbers.
    previous : Result, Model or path, optional
        An earlier result or its saved model, whose clusters keep their numbers and names. Nodes are
        matched by id, and `Result.changes` says what became of the clusters.
    truth : str, optional
        A column of true classes. It is scored, and never a feature.
    ignore : str or iterable of str
        Columns that are no features. A matrix goes by the name "features".
    describe : str or iterable of str
        Columns that explain the clusters without shaping them.
    column_types : mapping, optional
        From a column to "number", "date", "category", "text" or "count", in place of the guess.
    column_weights : mapping, optional
        From a column to its weight. By default that is 1 for the column that agrees best across
        edges, and less for the others.
    coordinates : sequence of str
        One to three columns that place the nodes. Latitude and longitude are measured in km.
    sample : str, optional
        A column of slides, between which there are no edges.
    batch : str or False, optional
        A column of batches, such as patients, shops or years, whose offsets are taken out of the
        features. By default the samples, or a column with a usual name; False corrects nothing.
    neighbors : int, optional
        Link each node to so many; by default 6 by coordinates, or 10 by features.
    radius : float, optional
        Link all nodes within this distance instead.
    id_column, source, target : str, optional
        The column of node ids, and those of an edge's two ends.
    weight : str or bool, optional
        The column of edge weights; False for none; True to trust weights that look like distances.
    header : bool, optional
        Whether the first row of the edge list holds names.
    decimal : {".", ","}, optional
    dates : {"day-first", "month-first"}, optional
    encoding : str, optional
        Of text files, in place of the guess.
    bipartite : bool, optional
        Whether the two ends are of different kinds, so that equal ids are different nodes. By
        default, the ends' names and the graph's structure tell.
    layer, use_rep : str, optional
        Of AnnData: a layer in place of ``X``, or a key of ``obsm`` that is clustered as it is.
    key_added : str, default="sparseclust"
        AnnData gets ``obs[key]`` and columns that start so, ``obsm["X_" + key]`` and ``uns[key]``.
    restrict_to : (str, list), optional
        Cluster only the nodes with these values in this column. As in scanpy, AnnData then gets
        labels such as "3,0", and other cells keep theirs; the default key is "sparseclust_R".
    **parameters
        Of the estimator, such as `resolution`, `min_cluster_size` or `backend`. `random_state`
        is 0 unless given.

    Returns
    -------
    Result

    Examples
    --------
    >>> edges = [("a", "b"), ("b", "c"), ("a", "c"), ("x", "y"), ("y", "z"), ("x", "z"), ("c", "x")]
    >>> labels = cluster(edges, n_clusters=2).labels
    >>> sorted(labels.index[labels == labels["a"]])
    ['a', 'b', 'c']
    """
    estimator = _make_estimator(method, n_clusters, parameters)
    options = ReadOptions(
        id_column,
        source,
        target,
        weight,
        header,
        decimal,
        dates,
        encoding,
        bipartite,
        layer,
        use_rep,
    )
    key = check_key(key_added or DEFAULT_KEY + "_R" * bool(restrict_to))
    _log.info("Reading")
    dataset = read_dataset(edges, nodes, features, options)
    if dataset.is_described is not None:
        check_overlap(dataset, dataset.is_described)
    dataset = select_nodes(dataset, restrict_to)
    builder = GraphBuilder.choose(dataset, _as_list(coordinates), sample, neighbors, radius)
    overrides = Overrides(
        truth,
        _as_list(ignore),
        _as_list(describe),
        column_types or {},
        column_weights or {},
        batch,
        known if isinstance(known, str) else None,
    )
    steering = Steering.read(dataset, known, previous, estimator)
    classes = steering.without_known(classes_of(dataset, truth))
    pipeline, prepared = Pipeline.fit(dataset, options, builder, overrides, estimator)
    facts = Nodes.of(
        dataset, pipeline, prepared, overrides.read_described(dataset, options), classes
    )

    basis = facts.basis if prepared.affinity is None else "affinity"
    adjacency = BuiltGraph(prepared.weights, basis)
    confidence, cautions = _fit(estimator, prepared.features, adjacency, dataset, steering)
    labels = estimator.labels_
    cautions += _warn_of_samples(dataset, pipeline, prepared, overrides, labels)
    confidence = facts.without_guesses(confidence, len(estimator.cluster_centers_))
    if steering.known is not None:
        confidence[steering.known >= 0] = 1
    model = Model.of(estimator, replace(pipeline, key_added=key), dataset.ids, confidence)
    model = replace(model, names=steering.names)
    result = Result.of(model, facts, dataset.account, dataset.paths + steering.paths, cautions)
    result = replace(result, changes=steering.compare(labels, result.model.names))
    if dataset.study is not None:
        parents = restrict_to and dataset.table.names[dataset.table.find(restrict_to[0])]
        result.annotation._replace(parents=parents).write_back(dataset.study, dataset.account.notes)
    return result


def _as_list(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _make_estimator(method: Any, n_clusters: int | str | None, parameters: dict[str, Any]) -> Any:
    if isinstance(method, GraphClusterer):
        estimator = clone(method)
    else:
        check_choice("method", method, METHODS)
        estimator = getattr(sparseclust, METHODS[method])(random_state=0)
    if unknown := sorted(parameters.keys() - estimator.get_params().keys()):
        raise TypeError(
            f"{listed(unknown)} is no option, nor a parameter of {type(estimator).__name__}: "
            f"those are {', '.join(estimator.get_params())}."
        )
    counts = {} if n_clusters is None else {"n_clusters": n_clusters}
    return estimator.set_params(**parameters | counts)


def _fit(
    estimator: Any, X: Matrix | None, adjacency: BuiltGraph, dataset: Dataset, steering: Steering
) -> tuple[np.ndarray, list[str]]:
    """Fit; return each node's confidence, and the warnings, which the report must show too."""
    account, graph = dataset.account, adjacency.W
    account.n_edges = graph.nnz // 2
    account.isolated_nodes = int((np.diff(graph.indptr) == 0).sum())
    if X is None and not graph.nnz:
        raise ValueError("There is nothing to cluster: no edge joins two nodes, and no features.")
    if X is None and not isinstance(estimator, sparseclust.DiffusionClustering):
        raise ValueError(
            f"{type(estimator).__name__} needs features, and there are none. The default method "
            "also clusters a graph alone."
        )
    _log.info(
        "Clustering %s, %s", counted(account.n_nodes, "node"), counted(account.n_edges, "edge")
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        estimator.fit(X, adjacency=adjacency, **steering.options)
    for warning in caught:
        warn(warning.message)
    confidence = getattr(estimator, "confidence_", None)
    if confidence is None:
        rows, labels = estimator.embedding_, estimator.labels_
        confidence = margins(rows, labels, centers_of(rows, labels))
    return confidence, [str(one.message) for one in caught if issubclass(one.category, UserWarning)]


def _warn_of_samples(
    dataset: Dataset,
    pipeline: Pipeline,
    prepared: Prepared,
    overrides: Overrides,
    labels: np.ndarray,
) -> list[str]:
    """Warn of slides that were overlaid, or that the clusters repeat; also return the warnings."""
    cautions = []
    if (
        basis_of(dataset, builder := pipeline.graph_builder) == "coordinates"
        and builder.sample is None
    ):
        assert prepared.coordinates is not None
        cautions += find_overlaid(
            dataset, prepared.adjacency, prepared.coordinates, overrides.named_columns(dataset)
        )
    if pipeline.batch is not None and prepared.features is not None:
        samples = categorical(dataset, pipeline.batch)
        cautions += find_batch_effect(labels, samples, pipeline.correction is not None)
    for caution in cautions:
        warn(caution)
    return cautions
