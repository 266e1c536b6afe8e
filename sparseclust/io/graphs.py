"""Graphs that bring their nodes along: other libraries' objects, and files of them."""

from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from sparseclust.io.account import quoted
from sparseclust.io.files import binary_source, format_of, read_text, reading
from sparseclust.io.frames import from_frame
from sparseclust.io.matrices import MATRIX_FORMATS, from_features, read_members
from sparseclust.io.options import Reading
from sparseclust.io.parts import Edges, Part, from_adjacency, numbered

GRAPH_FORMATS = (*MATRIX_FORMATS, ".graphml", ".gml", ".gexf", ".h5ad")
_DRAWING = {"r", "g", "b", "x", "y", "size"}  # how Gephi drew a node, when they all occur


def is_anndata(source: Any) -> bool:
    """Recognise an AnnData object without importing its library."""
    return hasattr(source, "obs") and hasattr(source, "obsm")


def read_graph_file(path: Path, options: Reading, notes: list[str]) -> Part:
    """Read a file in one of `GRAPH_FORMATS`."""
    suffix, origin = format_of(path), str(path)
    if suffix in MATRIX_FORMATS:
        return _from_members(origin, read_members(path, "graph"), first=int(suffix == ".mtx"))
    if suffix == ".h5ad":
        if find_spec("anndata") is None:
            raise ModuleNotFoundError(f"Reading {path} needs anndata: run pip install anndata.")
        import anndata

        with reading(path, "AnnData"):
            cells = anndata.read_h5ad(path)
        return _from_anndata(origin, cells, notes)
    import networkx as nx

    with reading(path, suffix[1:].upper()):
        if suffix == ".gml":  # networkx refuses a repeated edge unless told to expect some
            text = read_text(path, options.encoding).replace("[", "[ multigraph 1 ", 1)
            graph = nx.parse_gml(text, label="id")
            labels = nx.get_node_attributes(graph, "label")
            if len(set(labels.values())) == len(graph):
                graph = nx.relabel_nodes(graph, labels)
        else:
            read = nx.read_gexf if suffix == ".gexf" else nx.read_graphml
            graph = read(binary_source(path))
    return replace(_from_networkx(origin, graph, options, notes), own_ids=None)


def read_graph_object(graph: Any, options: Reading, notes: list[str]) -> Part:
    """Read a matrix, an array of pairs, or an object of networkx, igraph, PyGSP, PyG or AnnData."""
    origin = "the graph"
    if is_anndata(graph):
        return _from_anndata("the AnnData object", graph, notes)
    if hasattr(graph, "get_edgelist"):
        return _from_igraph(origin, graph, options)
    if hasattr(graph, "edge_index"):
        names = {"features": "x", "truth": "y", "coordinates": "pos", "graph": "edge_index"}
        names |= {"weights": "edge_weight"}
        members = {kind: _from_tensor(getattr(graph, name, None)) for kind, name in names.items()}
        members = {kind: value for kind, value in members.items() if value is not None}
        return _from_members(origin, members, count=getattr(graph, "num_nodes", None))
    if hasattr(graph, "nodes") and hasattr(graph, "edges"):
        return _from_networkx(origin, graph, options, notes)
    if hasattr(graph, "W"):
        return replace(from_adjacency(origin, graph), coordinates=getattr(graph, "coords", None))
    return _from_members(origin, {"graph": _from_tensor(graph)})


def _from_tensor(value: Any) -> Any:
    return value.detach().cpu().to_dense().numpy() if hasattr(value, "detach") else value


def _from_members(
    origin: str, members: dict[str, Any], first: int = 0, count: int | None = None
) -> Part:
    """Join a graph's matrix, or its `edge_index`, with the arrays that came with it."""
    rows = from_features(origin, members["features"]) if "features" in members else None
    graph = members.get("graph")
    if graph is None:
        assert rows is not None
        part = rows
    elif _is_edge_index(graph):
        count = count if rows is None else len(rows)
        part = _from_edge_index(origin, np.asarray(graph), members.get("weights"), count)
    else:
        part = from_adjacency(origin, graph, first)
    if rows is not None:
        part.matrix, part.matrix_names = rows.matrix, members.get("feature_names")
        if len(rows) != len(part):
            raise ValueError(f"{origin} has {len(part)} nodes but {len(rows)} rows of features.")
    if np.shape(members.get("coordinates", ()))[:1] == (len(part),):
        part.coordinates = members["coordinates"]
    if np.size(truth := members.get("truth", ())) == len(part) and not sparse.issparse(truth):
        part.truth = _class_names(np.ravel(truth), members.get("class_names"))
    if np.shape(ids := members.get("ids", ())) == (len(part),):
        part.ids, part.own_ids = _distinct_ids(origin, ids), None
    return part


def _class_names(labels: np.ndarray, names: np.ndarray | None) -> np.ndarray:
    """Write labels as text, with "" for the -1 of an unlabelled node."""
    if labels.dtype.kind not in "iuf":
        return labels.astype(str)
    codes = np.nan_to_num(labels, nan=-1).astype(np.int64)
    is_named = names is not None and codes.max() < len(names)
    return np.where(codes == -1, "", (np.asarray(names)[codes] if is_named else codes).astype(str))


def _is_edge_index(graph: Any) -> bool:
    shape = () if sparse.issparse(graph) else np.shape(graph)
    return len(shape) == 2 and 2 in shape and shape != (2, 2)


def _from_edge_index(origin: str, pairs: np.ndarray, weights: Any, count: int | None) -> Part:
    pairs = pairs if len(pairs) == 2 else pairs.T
    if pairs.dtype.kind not in "iuf" or (pairs % 1 != 0).any() or pairs.min(initial=0) < 0:
        raise ValueError(f"An array of pairs holds row numbers from 0, but {origin} does not.")
    needed = int(pairs.max(initial=0)) + 1
    if count is not None and count < needed:
        raise ValueError(f"{origin} has an edge at node {needed - 1}, but only {count} nodes.")
    sources, targets = pairs.astype(np.int64)
    edges = Edges(sources, targets, None if weights is None else np.ravel(weights))
    return numbered(origin, count or needed, edges=edges, is_ordered=True, lists_nodes=bool(count))


def _distinct_ids(origin: str, ids: Any) -> pa.Array:
    text = pd.Index(list(map(str, ids)), dtype=object)
    if text.has_duplicates:
        raise ValueError(f"{origin} has two nodes called {quoted(text[text.duplicated()][0])}.")
    return pa.array(text, pa.string())


def _from_objects(
    origin: str, ids: Any, nodes: pd.DataFrame, pairs: Any, edges: pd.DataFrame, options: Reading
) -> Part:
    """Join the frames of attributes that a library gives for its nodes and its edges."""
    weights, links = None, from_frame(edges.reset_index(drop=True), f"the edges of {origin}")
    if isinstance(options.weight, str):
        columns = [links.find(options.weight)]
    else:
        columns = (
            [] if options.weight is False else links.named(["weight"]) + links.named(["value"])
        )
    if columns:
        weights = pd.to_numeric(edges.iloc[:, columns[0]]).fillna(1).to_numpy(np.float64)
    sources, targets = np.array(pairs, np.int64).reshape(-1, 2).T
    return Part(
        origin,
        _distinct_ids(origin, ids),
        Edges(sources, targets, weights),
        table=from_frame(nodes.reset_index(drop=True), origin) if nodes.shape[1] else None,
        own_ids=pd.Index(ids, tupleize_cols=False).to_numpy(),
    )


def _from_networkx(origin: str, graph: Any, options: Reading, notes: list[str]) -> Part:
    nodes = pd.DataFrame([attributes for _, attributes in graph.nodes(data=True)])
    drawing = {*(_DRAWING if set(nodes) >= _DRAWING else ()), "viz", "graphics"} & set(nodes)
    if drawing:
        notes.append(f"{origin}: the drawing's {', '.join(sorted(drawing))} went unused.")
    position = {node: row for row, node in enumerate(graph)}
    pairs = [(position[source], position[target]) for source, target in graph.edges()]
    edges = pd.DataFrame([attributes for *_, attributes in graph.edges(data=True)])
    return _from_objects(origin, list(graph), nodes.drop(columns=[*drawing]), pairs, edges, options)


def _from_igraph(origin: str, graph: Any, options: Reading) -> Part:
    nodes = pd.DataFrame({name: graph.vs[name] for name in graph.vs.attributes()})
    edges = pd.DataFrame({name: graph.es[name] for name in graph.es.attributes()})
    ids = nodes.pop("name") if "name" in nodes else range(graph.vcount())
    return _from_objects(origin, list(ids), nodes, graph.get_edgelist(), edges, options)


def _from_anndata(origin: str, cells: Any, notes: list[str]) -> Part:
    """Take `X` as features, and as the graph the tissue's layout or else a neighbour graph."""
    members = {"ids": cells.obs_names.to_numpy(), "feature_names": cells.var_names.to_numpy(str)}
    if cells.X is None:
        raise ValueError(f"{origin} has no X to cluster.")
    members["features"] = cells.to_memory().X if cells.isbacked else cells.X
    if places := [key for key in ("spatial", "X_spatial") if key in cells.obsm]:
        members["coordinates"] = np.asarray(cells.obsm[places[0]])
    if (name := "spatial_connectivities" if places else "connectivities") in cells.obsp:
        members["graph"] = cells.obsp[name]
        notes.append(f'{origin}: its graph is obsp["{name}"].')
    part = _from_members(origin, members)
    if cells.obs.shape[1]:
        part.table = from_frame(cells.obs.reset_index(drop=True), origin)
    part.is_anndata = True
    return part
