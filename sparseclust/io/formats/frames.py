"""Tables from frames of any library, and from files of any format."""

import csv
import json
import re
import unicodedata
import uuid
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from sparseclust.io.account import listed, quoted
from sparseclust.io.formats.delimited import parse_table
from sparseclust.io.formats.files import (
    as_path,
    binary_source,
    check_readable,
    format_of,
    read_bytes,
    read_utf8,
    reading,
)
from sparseclust.io.options import ReadOptions
from sparseclust.io.table import Cells, Table, distinct, is_text, name_key

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SHEET_NAMES = {"edges": ("edge", "link", "relation", "connection"), "nodes": ("node", "vert")}


def split_sheet(path: Path) -> tuple[Path, str | None]:
    """Split ``book.xlsx#Sheet`` into the file and the sheet."""
    name, _, sheet = path.name.rpartition("#")
    return (path.with_name(name), sheet) if name.lower().endswith(_WORKBOOKS) else (path, None)


def read_table(source: Any, role: str, options: ReadOptions, notes: list[str]) -> Table:
    """Read a path or a frame. Text and sheets come without names: their header is still open."""
    if (given := as_path(source)) is None:
        if not is_frame(source):
            raise TypeError(f"{role} must be a path or a data frame, got {type(source).__name__}.")
        frame = source.to_frame() if isinstance(source, pd.Series) else source
        return from_frame(frame, f"the frame of {role}")
    path, sheet = split_sheet(given)
    check_readable(path)
    if format_of(path) in (".parquet", ".pq"):
        with reading(path, "Parquet"):
            return _read_parquet(path)
    if format_of(path) in _WORKBOOKS:
        return parse_table(_read_sheet(path, sheet, role, notes).encode(), str(given), notes)
    if format_of(path) in (".json", ".jsonl", ".ndjson"):
        return _read_records(path, options, notes)
    return parse_table(read_utf8(path, options.encoding, notes), str(path), notes)


def _read_parquet(path: Path) -> Table:
    """Read a file, or a folder of parts. Parquet itself keeps only categoricals of text."""
    table = parquet.read_table(path)
    for column in (table.schema.pandas_metadata or {}).get("columns", []):
        position = table.schema.get_field_index(column["field_name"])
        if column["pandas_type"] == "categorical" and position >= 0:
            table = table.set_column(
                position, column["field_name"], table[position].dictionary_encode()
            )
    return from_frame(table.to_pandas(types_mapper=pd.ArrowDtype), str(path))


def holds_records(path: Path) -> bool:
    """Tell a table in JSON, which is a list of objects or one a line, from other JSON."""
    return bool(re.match(rb"\W*?\[\s*\{|\W*?\{[^\n]*\}\s*\n\{", read_bytes(path)))


def _read_records(path: Path, options: ReadOptions, notes: list[str]) -> Table:
    text = read_utf8(path, options.encoding, notes).strip()
    with reading(path, "JSON"):
        lines = filter(bytes.strip, text.splitlines())
        records = json.loads(text) if text.startswith(b"[") else list(map(json.loads, lines))
        return from_frame(pd.DataFrame(records, dtype=object), str(path))  # long ids stay exact


def _read_sheet(path: Path, sheet: str | None, role: str, notes: list[str]) -> str:
    """Write a sheet as text, so that titles, blanks and ids are treated as in any table."""
    with reading(path, "a workbook"):
        book = pd.ExcelFile(binary_source(path), engine="calamine")
        names = [str(name) for name in book.sheet_names]
        if sheet is not None:
            fitting = [name for name in names if name_key(name) == name_key(sheet)]
            if not fitting:
                raise ValueError(f"it has no sheet {quoted(sheet)}, only {listed(names)}.")
        else:
            hints = _SHEET_NAMES.get(role, (role,))
            fitting = [name for name in names if any(hint in name.lower() for hint in hints)]
        sheets = pd.read_excel(book, fitting or names, header=None, dtype=object, na_filter=False)
    chosen, cells = max(sheets.items(), key=lambda item: item[1].size)  # not a cover sheet
    if sheet is None and len(names) > 1:
        notes.append(
            f"{path}: the {role} are from the sheet {quoted(chosen)}; {path.name}#NAME picks "
            f"another of {listed(names)}."
        )
    return cells.to_csv(header=False, index=False, sep="\t", quoting=csv.QUOTE_ALL)


def is_frame(source: Any) -> bool:
    """Tell whether an object is a frame of pandas, polars, Arrow or their like."""
    return isinstance(source, pd.DataFrame) or hasattr(source, "__arrow_c_stream__")


def from_frame(frame: Any, origin: str) -> Table:
    """Convert a frame of pandas, polars or Arrow. A meaningful index becomes a column."""
    if not isinstance(frame, pd.DataFrame):
        table = pa.table(frame)
        columns = [_plain(column) for column in table.columns]
        return Table(origin, list(map(_plain_name, table.column_names)), columns)
    kinds = set(frame.dtypes)
    if kinds in ({np.dtype(np.float32)}, {np.dtype(np.float64)}):  # spare a wide matrix its series
        cells = np.asfortranarray(frame).T
        parts = [
            (name, pa.chunked_array([pa.array(x, from_pandas=True)]))
            for name, x in zip(frame, cells, strict=True)
        ]
    else:
        parts = [(name, _from_series(series)) for name, series in frame.items()]
    if not (isinstance(frame.index, pd.RangeIndex) and frame.index.names == [None]):
        levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
        extra = [level for level in levels if level.name is None or level.name not in frame]
        parts = [(level.name or "", _from_series(level.to_series())) for level in extra] + parts
    names = [_plain_name(name) for name, _ in parts]
    return Table(origin, names, [column for _, column in parts])


def _plain_name(name: object) -> str:
    return unicodedata.normalize("NFC", str(name)).strip()


def _from_series(series: pd.Series) -> Cells:
    """Convert a column; objects that Arrow does not know become their text."""
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    elif isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    elif (
        isinstance(series.dtype, pd.CategoricalDtype) and series.cat.categories.dtype == "interval"
    ):
        series = series.cat.rename_categories(str)
    try:
        cells = pa.array(series, from_pandas=True)
    except pa.ArrowException, OverflowError:  # objects of several types
        cells = pa.array(series.astype(str).where(series.notna()), from_pandas=True)
    return _plain(cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells]))


def _plain(cells: Cells) -> Cells:
    """Convert the types that Arrow's functions do not all take, and compose accents as in files."""
    if isinstance(cells.type, pa.BaseExtensionType):
        is_uuid, storage = cells.type.extension_name == "arrow.uuid", cells.type.storage_type
        cells = pa.chunked_array([chunk.storage for chunk in cells.chunks], storage)
        if is_uuid:
            texts = [x and str(uuid.UUID(bytes=x)) for x in cells.to_pylist()]
            return pa.chunked_array([texts], pa.string())
    if pa.types.is_string_view(cells.type) or pa.types.is_null(cells.type):
        cells = cells.cast(pa.large_string())
    if pa.types.is_float16(cells.type):
        return cells.cast(pa.float32())
    if pa.types.is_dictionary(cells.type):
        chunks = [
            pa.DictionaryArray.from_arrays(
                x.indices, _plain(pa.chunked_array([x.dictionary])).combine_chunks()
            )
            for x in cells.chunks
        ]
        return pa.chunked_array(chunks) if chunks else cells
    if is_text(cells) and not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        values, codes = distinct(cells)  # Arrow's own function takes accents apart only
        composed = [x and unicodedata.normalize("NFC", x) for x in values.to_pylist()]
        return pa.chunked_array([pa.array(composed, cells.type).take(codes)])
    return cells
