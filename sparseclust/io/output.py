"""Tables of results, as CSV, Parquet or Excel. Users' text never becomes a formula."""

import gzip
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from sparseclust.extras import needs_extra
from sparseclust.io.account import quoted
from sparseclust.io.atomic import PathLike
from sparseclust.io.table import is_text, map_parts

TEXT = pa.large_string()
_STEP, _N_HELD = 1 << 15, 8  # the rows of a batch, and the batches that are written out at once
_FORMULA, _NEEDS_QUOTES = r"^'*[-=+@\t\r]", r'[",;\t\r\n]|^#'
_SPECIAL = f"{_FORMULA}|{_NEEDS_QUOTES}"
_TABLE_SUFFIXES = (".csv", ".csv.gz", ".tsv", ".txt", ".parquet", ".xlsx")
H5AD = ".h5ad"
_GRAPH_SUFFIXES = (".gexf", ".graphml")
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_575, 16_384, 32_767  # Excel's limits
_EXACT = 10**15  # Excel rounds whole numbers beyond


def check_table_path(path: PathLike, suffixes: tuple[str, ...] = _TABLE_SUFFIXES) -> None:
    """Refuse a name that promises a format which is not written."""
    if Path(path).suffix and not str(path).lower().endswith(suffixes):
        raise ValueError(f"Cannot write {path}: its name must end in {', '.join(suffixes)}.")


def check_prediction_path(path: PathLike) -> None:
    """Do as `check_table_path` for a prediction, which may be of an AnnData object."""
    check_table_path(path, (*_TABLE_SUFFIXES, H5AD))


def check_result_path(path: PathLike) -> None:
    """Do as `check_table_path` for a result, which has a graph too."""
    check_table_path(path, (*_TABLE_SUFFIXES, *_GRAPH_SUFFIXES, H5AD))


def check_report_path(path: PathLike) -> None:
    """Refuse a name that promises a document of another format."""
    if Path(path).suffix.lower() in (".pdf", ".docx", ".pptx", ".xlsx", ".png"):
        raise ValueError(f"Cannot write {path}: the report is HTML, which a browser can print.")


def write_table(frame: pd.DataFrame, target: Path | BinaryIO) -> None:
    """Write a table to a stream as CSV, or to a path as its suffix says. Parquet is verbatim."""
    if not isinstance(target, Path):
        _write_text(frame, target, ",")
    elif (suffix := target.suffix.lower()) == ".parquet":
        parquet.write_table(_to_arrow(frame).replace_schema_metadata(), target)
    elif suffix == ".xlsx":
        write_workbook({"Nodes": frame}, target)
    else:
        with gzip.open(target, "wb") if suffix == ".gz" else target.open("wb") as file:
            _write_text(frame, file, "\t" if suffix == ".tsv" else ",")


def write_workbook(sheets: Mapping[str, pd.DataFrame], path: Path) -> None:
    """Write tables as the sheets of an Excel file, each with a frozen header and filters."""
    with needs_extra("Writing Excel"):
        from xlsxwriter import Workbook

    tables = {name: _for_excel(frame) for name, frame in sheets.items()}
    options = {
        "constant_memory": True,
        "strings_to_formulas": False,
        "strings_to_urls": False,
        "nan_inf_to_errors": True,
        "remove_timezone": True,
        "default_date_format": "yyyy-mm-dd",
    }
    with Workbook(path, options) as book:
        for name, table in tables.items():
            sheet = book.add_worksheet(name)
            sheet.add_write_handler(str, _write_string)
            sheet.freeze_panes(1, 0)
            sheet.autofilter(0, 0, len(table), table.num_columns - 1)
            for place, (header, cells) in enumerate(zip(table.column_names, table, strict=True)):
                longest = max(len(str(cell)) for cell in [header, *cells[:200].to_pylist()])
                sheet.set_column(place, place, min(longest + 3, 60))
            sheet.write_row(0, 0, table.column_names, book.add_format({"bold": True}))
            batches = ([x.to_pylist() for x in batch] for batch in table.to_batches(10_000))
            rows = (row for columns in batches for row in zip(*columns, strict=True))
            for place, row in enumerate(rows, 1):
                sheet.write_row(place, 0, row)


def plain_columns(frame: pd.DataFrame) -> pa.Table:
    """Convert a table to numbers, truth values, dates and text, with scores of four decimals."""
    table = _to_arrow(frame)
    names = table.column_names
    return pa.table(list(map(_plain, names, table.columns, strict=True)), names)


def _plain(name: str, cells: Any) -> Any:
    if name in ("confidence", "outlier"):
        return pc.round(cells.cast(pa.float64()), 4).cast(pa.float32())
    if pa.types.is_dictionary(cells.type) or is_text(cells):
        return cells.cast(TEXT)
    if pa.types.is_primitive(cells.type):
        return cells
    return pa.array([_in_words(cell) for cell in cells.to_pylist()], TEXT)


def _to_arrow(frame: pd.DataFrame) -> pa.Table:
    if "id" in frame and frame["id"].dtype == object:  # such as the tuples of networkx
        frame = frame.assign(id=frame["id"].map(str))
    return pa.Table.from_pandas(frame, preserve_index=False)


def _in_words(cell: object) -> str | None:
    if isinstance(cell, list):
        return "; ".join(map(str, cell))
    return None if cell is None else str(cell)


def write_rows(file: Any, *parts: str | pa.Array) -> None:
    """Write the parts of each row of some text columns, one row after the other."""
    if len(rows := joined(*parts)):  # Arrow holds them end to end already
        _, offsets, content = rows.buffers()
        bounds = np.frombuffer(offsets, np.int64)
        file.write(content[bounds[rows.offset] : bounds[rows.offset + len(rows)]])


def joined(*parts: str | pa.Array) -> pa.Array:
    """Put text columns and constants end to end, row by row; a null gives a null."""
    pieces = (pa.scalar(part, TEXT) if isinstance(part, str) else part for part in (*parts, ""))
    return pc.binary_join_element_wise(*pieces)


def _write_text(frame: pd.DataFrame, file: Any, separator: str) -> None:
    """Write CSV. Arrow's writer quotes every id if one name has a comma, which breaks `cut`."""
    table = _to_arrow(frame)
    names = table.column_names
    file.write(f"{separator.join(_as_fields('', pa.array(names)).to_pylist())}\n".encode())

    def lines_of(batch: pa.RecordBatch) -> pa.Array:
        fields = map(_as_fields, names, batch, strict=True)
        parts = [part for field in fields for part in (field, separator)]
        return joined(*parts[:-1], "\n")

    batches = table.to_batches(_STEP)
    for first in range(0, len(batches), _N_HELD):
        for lines in map_parts(lines_of, batches[first : first + _N_HELD], len(table)):
            write_rows(file, lines)


def _as_fields(name: str, cells: pa.Array) -> pa.Array:
    """Write cells as CSV has them, with quotes where a reader could need them."""
    if pa.types.is_dictionary(cells.type):
        fields = _as_fields("", cells.dictionary.cast(TEXT))
        return fields.take(cells.indices).fill_null("")
    cells = _plain(name, cells)
    text = cells.cast(TEXT).fill_null("")
    if not is_text(cells) or not pc.any(pc.match_substring_regex(text, _SPECIAL)).as_py():
        return text
    text = _guarded(text)
    in_quotes = joined('"', pc.replace_substring(text, '"', '""'), '"')
    return pc.if_else(pc.match_substring_regex(text, _NEEDS_QUOTES), in_quotes, text)


def _guarded(text: Any) -> Any:
    """Put an apostrophe before what a spreadsheet would run; the reader takes it off."""
    is_risky = pc.match_substring_regex(text, _FORMULA)
    is_risky = pc.and_not(is_risky, pc.match_substring_regex(text, r"^-\d+([.,]\d+)?$"))
    return pc.if_else(is_risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)


def _for_excel(frame: pd.DataFrame) -> pa.Table:
    """Refuse what Excel would cut off, and give as text the integers that it would round."""
    if len(frame) > _SHEET_ROWS or frame.shape[1] > _SHEET_COLUMNS:
        raise ValueError(
            f"A sheet holds {_SHEET_ROWS:,} rows of {_SHEET_COLUMNS:,} columns, and this table has "
            f"{len(frame):,} of {frame.shape[1]:,}. Write CSV or Parquet instead."
        )
    table = plain_columns(frame)
    for place, (name, cells) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if is_text(cells) and (pc.max(pc.utf8_length(cells)).as_py() or 0) > _CELL_LENGTH:
            raise ValueError(
                f"Column {quoted(name)} has a cell beyond Excel's {_CELL_LENGTH:,} characters. "
                "Leave it out, or write CSV or Parquet."
            )
        if pa.types.is_integer(cells.type) and (pc.max(pc.abs(cells)).as_py() or 0) >= _EXACT:
            cells = cells.cast(pa.string())
        elif cells.type == pa.float32():  # through text, so that 0.1 does not become 0.10000000149
            cells = cells.cast(pa.string()).cast(pa.float64())
        table = table.set_column(place, name, cells)
    return table


def _write_string(sheet: Any, row: int, column: int, text: str, style: Any = None) -> int:
    """Write text as it is. XlsxWriter takes ``{=...}`` for a formula and ``<r>...</r>`` for XML."""
    if text.startswith("<r>") and text.endswith("</r>"):
        return sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
    return sheet.write_string(row, column, text, style) if text else 0
