"""A result as a table, a workbook or a graph file."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from sparseclust.analysis.annotation import write_h5ad
from sparseclust.analysis.markers import gather_features
from sparseclust.analysis.nodes import Nodes
from sparseclust.io.formats.anndata import import_anndata
from sparseclust.io.graph_output import GRAPH_WRITERS, Drawing
from sparseclust.io.output import H5AD, write_table, write_workbook
from sparseclust.io.table import as_text, is_text

if TYPE_CHECKING:
    from sparseclust.analysis.result import Result

_WIDTH = 2000  # of the picture, in Gephi's units


def export(result: Result, columns: list[str], path: Path) -> None:
    """Write a result with some of the user's columns, in the format that the suffix names."""
    suffix = path.suffix.lower()
    if suffix == H5AD:
        study = result.nodes.study
        write_h5ad(study.cells if study else _as_anndata(result, columns), result.annotation, path)
        return
    table = with_columns(result, columns, is_typed=suffix in (".parquet", ".xlsx", *GRAPH_WRITERS))
    if suffix == ".xlsx":
        changes = (
            {} if result.changes is None or result.changes.empty else {"Changes": result.changes}
        )
        write_workbook({"Nodes": table, "Clusters": tabulate_clusters(result)} | changes, path)
    elif suffix in GRAPH_WRITERS:
        GRAPH_WRITERS[suffix](table, result.adjacency, _draw(result), path)
    else:
        write_table(table, path)


def with_columns(result: Result, columns: list[str], *, is_typed: bool) -> pd.DataFrame:
    """Put the user's columns after ours: as they were written, or with numbers and dates read."""
    own = {}
    for column in columns:
        name = column
        while name in result.table or name in own:
            name += " (input)"
        own[name] = _read_back(result.nodes, column, is_typed)
    return pd.concat([result.table, pd.DataFrame(own)], axis=1) if own else result.table


def tabulate_clusters(result: Result) -> pd.DataFrame:
    """Describe each cluster in a row."""
    return pd.DataFrame(
        {
            "cluster": cluster.number,
            "name": cluster.name,
            "size": cluster.size,
            "share": round(cluster.share, 4),
            "mean confidence": round(cluster.confidence, 4),
            "links inside": None if cluster.inside is None else round(cluster.inside, 4),
            "traits": "; ".join(map(str, cluster.traits)),
            "top words": ", ".join(word.value for word in cluster.words),
            "central members": "; ".join(cluster.central_names),
        }
        for cluster in result.clusters
    )


def _as_anndata(result: Result, columns: list[str]) -> Any:
    """Put the features, the graph, the coordinates and some columns into a new object."""
    nodes = result.nodes
    matrix, names = gather_features(nodes) if nodes.columns else (None, [])
    obs = pd.DataFrame({name: _read_back(nodes, name, True) for name in columns}, range(len(nodes)))
    return import_anndata("Writing h5ad").AnnData(
        matrix,
        obs.set_axis(pd.Index(nodes.index.map(str), dtype=object).rename(None)),
        pd.DataFrame(index=pd.Index(names, dtype=object)),
        obsm={} if nodes.coordinates is None else {"spatial": nodes.coordinates},
        obsp={"spatial_" * (nodes.basis == "coordinates") + "connectivities": nodes.graph},
    )


def _read_back(nodes: Nodes, name: str, is_typed: bool) -> pd.Series:
    cells = nodes.take(name, np.arange(len(nodes)))
    kind = next((column.type for column in nodes.columns if column.name == name), None)
    if is_typed and is_text(cells) and kind in ("number", "count"):
        return pd.Series(nodes.values[name]).convert_dtypes()
    if is_typed and is_text(cells) and kind == "date":
        return pd.Series(pd.to_datetime(nodes.values[name], unit="D").round("s"))
    if pa.types.is_dictionary(cells.type):
        cells = as_text(cells)
    return cells.to_pandas(types_mapper=pd.ArrowDtype)


def _draw(result: Result) -> Drawing:
    from sparseclust.plot.layout import place_nodes  # Matplotlib takes a while to import
    from sparseclust.plot.style import colors_of

    everyone = np.arange(len(result.nodes))
    places = place_nodes(result, everyone)
    places = np.nan_to_num(places - np.nanmean(places, axis=0))
    pairs = zip(result.nodes.titles(everyone), result.nodes.ids.to_pylist(), strict=True)
    return Drawing(
        [title or text for title, text in pairs],
        colors_of(result.estimator.labels_),
        places * _WIDTH / (np.ptp(places, axis=0).max() or 1),
    )
