"""Tables of results, as CSV or Parquet."""

import gzip
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv
from pyarrow import parquet

from sparseclust.io.atomic import PathLike

_SUFFIXES = (".csv", ".csv.gz", ".tsv", ".txt", ".parquet")


def check_table_path(path: PathLike) -> None:
    """Refuse a name that promises a format which is not written."""
    if Path(path).suffix and not str(path).lower().endswith(_SUFFIXES):
        raise ValueError(f"Cannot write {path}: its name must end in {', '.join(_SUFFIXES)}.")


def check_report_path(path: PathLike) -> None:
    """Refuse a name that promises a document of another format."""
    if Path(path).suffix.lower() in (".pdf", ".docx", ".pptx", ".xlsx", ".png"):
        raise ValueError(f"Cannot write {path}: the report is HTML, which a browser can print.")


def write_table(frame: pd.DataFrame, target: Path | BinaryIO) -> None:
    """Write a result to a stream as CSV, or to a path as its suffix says. Parquet is verbatim."""
    if frame["id"].dtype == object:  # such as the tuples of networkx
        frame = frame.assign(id=frame["id"].map(str))
    table = pa.Table.from_pandas(frame, preserve_index=False)
    if not isinstance(target, Path):
        _write_text(table, target, ",")
    elif (suffix := target.suffix.lower()) == ".parquet":
        parquet.write_table(table, target)
    else:
        with gzip.open(target, "wb") if suffix == ".gz" else target.open("wb") as file:
            _write_text(table, file, "\t" if suffix == ".tsv" else ",")


def _write_text(table: pa.Table, file: Any, separator: str) -> None:
    ids = _guarded(table["id"].cast(pa.string()))
    needs_quotes = pc.any(pc.match_substring_regex(ids, r'[",;\t\r\n]|^#')).as_py()
    options = arrow_csv.WriteOptions(
        include_header=False,
        delimiter=separator,
        quoting_style="needed" if needs_quotes else "none",
    )
    columns = ids, table["cluster"], _rounded(table["confidence"])
    file.write(f"{separator.join(table.column_names)}\n".encode())
    arrow_csv.write_csv(pa.table(list(columns), table.column_names), file, options)


def _guarded(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Put an apostrophe before what a spreadsheet would run; the reader takes it off."""
    is_risky = pc.and_not(
        pc.match_substring_regex(text, r"^'*[-=+@\t\r]"), pc.match_substring_regex(text, r"^-\d+$")
    )
    return pc.if_else(is_risky, pc.binary_join_element_wise("'", text, ""), text)


def _rounded(confidence: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.round(confidence.cast(pa.float64()), 4).cast(pa.float32())
