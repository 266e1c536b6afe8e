"""A clustered graph as GEXF or GraphML, for Gephi, Cytoscape and their like.

The elements are put together column by column in Arrow. networkx would write the same files, but
holds a Python object for each edge, and the whole document, which a large graph cannot afford.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, triu
from sklearn.utils import gen_batches

from sparseclust.io.output import TEXT, joined, plain_columns, write_rows

_STEP = 1 << 15  # nodes
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"}
_ENTITIES |= {"\t": "&#9;", "\n": "&#10;", "\r": "&#13;"}
_NOT_XML = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]"
_SPECIAL = f"[{''.join(_ENTITIES)}]|{_NOT_XML}"
_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'


class Drawing(NamedTuple):
    """How the nodes look."""

    labels: list[str]
    colors: np.ndarray  # (n,), as "#rrggbb"
    places: np.ndarray  # (n, 2)

    def columns(self) -> dict[str, Any]:
        """Give the attributes under the names by which Gephi knows them."""
        codes, colors = pd.factorize(self.colors)
        rgb = np.array([list(bytes.fromhex(color[1:])) for color in colors])[codes]
        places = self.places.round(2)
        return {"label": self.labels} | dict(zip("xyrgb", [*places.T, *rgb.T], strict=True))


def write_gexf(frame: pd.DataFrame, graph: csr_array, drawing: Drawing, path: Path) -> None:
    """Write GEXF 1.2, with the columns of `frame` after ``id`` as attributes."""
    ids, attributes = _split(frame, reserved=("label",))
    looks = pa.table(drawing.columns())
    with path.open("wb") as file:
        file.write(
            f'{_DECLARATION}<gexf xmlns="http://www.gexf.net/1.2draft" '
            'xmlns:viz="http://www.gexf.net/1.2draft/viz" version="1.2">\n'
            '<graph defaultedgetype="undirected" mode="static">\n'
            '<attributes class="node" mode="static">\n'.encode()
        )
        write_rows(file, _fill('<attribute id="{}" title="{}" type="{}"/>\n', *_schema(attributes)))
        file.write(b"</attributes>\n<nodes>\n")
        for rows in gen_batches(len(ids), _STEP):
            label, *numbers = (_escaped(cells) for cells in looks[rows].columns)
            write_rows(
                file,
                _fill('<node id="{}" label="{}"><attvalues>', ids[rows], label),
                *_values('<attvalue for="KEY" value="{}"/>', attributes[rows]),
                _fill(
                    '</attvalues><viz:position x="{}" y="{}" z="0"/>'
                    '<viz:color r="{}" g="{}" b="{}"/></node>\n',
                    *numbers,
                ),
            )
        file.write(b"</nodes>\n<edges>\n")
        for edges in _edges(graph, ids):
            write_rows(file, _fill('<edge id="{}" source="{}" target="{}" weight="{}"/>\n', *edges))
        file.write(b"</edges>\n</graph>\n</gexf>\n")


def write_graphml(frame: pd.DataFrame, graph: csr_array, drawing: Drawing, path: Path) -> None:
    """Write GraphML, with the columns of `frame` after ``id`` as attributes."""
    looks = drawing.columns() | {"color": drawing.colors}
    ids, attributes = _split(frame, reserved=tuple(looks))
    for name, cells in looks.items():
        attributes = attributes.append_column(name, pa.array(cells))
    key = '<key id="{}" for="node" attr.name="{}" attr.type="{}"/>\n'
    with path.open("wb") as file:
        file.write(
            f'{_DECLARATION}<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
            '<key id="weight" for="edge" attr.name="weight" attr.type="double"/>\n'.encode()
        )
        write_rows(file, _fill(key, *_schema(attributes)))
        file.write(b'<graph edgedefault="undirected">\n')
        for rows in gen_batches(len(ids), _STEP):
            data = _values('<data key="KEY">{}</data>', attributes[rows])
            write_rows(file, _fill('<node id="{}">', ids[rows]), *data, "</node>\n")
        for _, *edges in _edges(graph, ids):
            edge = '<edge source="{}" target="{}"><data key="weight">{}</data></edge>\n'
            write_rows(file, _fill(edge, *edges))
        file.write(b"</graph>\n</graphml>\n")


GRAPH_WRITERS: dict[str, Callable[[pd.DataFrame, csr_array, Drawing, Path], None]] = {
    ".gexf": write_gexf,
    ".graphml": write_graphml,
}


def _split(frame: pd.DataFrame, reserved: tuple[str, ...]) -> tuple[pa.Array, pa.Table]:
    """Give the ids, ready for XML, and the other columns under names that are still free."""
    table = plain_columns(frame)
    ids = _escaped(table["id"])
    if len(ids.unique()) < len(ids):
        raise ValueError("Some ids differ only in control characters, which XML cannot hold.")
    names = [f"{name} (input)" if name.lower() in reserved else name for name in table.column_names]
    return ids, table.rename_columns(names).remove_column(0)


def _schema(attributes: pa.Table) -> list[pa.Array]:
    """Give the key, name and type of each attribute."""
    tests = {
        "long": pa.types.is_integer,
        "double": pa.types.is_floating,
        "boolean": pa.types.is_boolean,
    }
    types = [
        next((name for name, holds in tests.items() if holds(field.type)), "string")
        for field in attributes.schema
    ]
    keys = [f"a{place}" for place in range(len(types))]
    return [_escaped(pa.array(part)) for part in (keys, attributes.column_names, types)]


def _values(template: str, attributes: pa.Table) -> list[pa.Array]:
    """Write an element for each attribute of each node, and nothing for a blank."""
    return [
        _fill(template.replace("KEY", f"a{place}"), _escaped(cells)).fill_null("")
        for place, cells in enumerate(attributes.columns)
    ]


def _edges(graph: csr_array, ids: pa.Array) -> Iterator[list[pa.Array]]:
    """Give the number, ends and weight of each pair of nodes, a part at a time."""
    count = 0
    for rows in gen_batches(len(ids), _STEP):
        part = triu(graph[rows], rows.start + 1)
        numbers, count = np.arange(count, count + part.nnz), count + part.nnz
        ends = ids.take(part.row + rows.start), ids.take(part.col)
        yield [pa.array(numbers).cast(TEXT), *ends, pa.array(part.data).cast(TEXT)]


def _escaped(cells: Any) -> pa.Array:
    """Write a column as text that is safe in an element and in an attribute."""
    text = pa.chunked_array(cells).cast(TEXT).combine_chunks()
    if pa.types.is_primitive(cells.type):
        return text
    if not pc.any(pc.match_substring_regex(text, _SPECIAL)).as_py():
        return text
    for character, entity in _ENTITIES.items():
        text = pc.replace_substring(text, character, entity)
    return pc.replace_substring_regex(text, _NOT_XML, "\ufffd")


def _fill(template: str, *columns: pa.Array) -> pa.Array:
    """Put the cells of each row in place of the ``{}``; a blank cell gives a blank."""
    *texts, last = template.split("{}")
    return joined(*(part for pair in zip(texts, columns, strict=True) for part in pair), last)
