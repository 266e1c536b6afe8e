"""Data frames of any library, as tables."""

from typing import Any

import pandas as pd
import pyarrow as pa

from sparseclust.io.table import Cells, Table


def is_frame(source: Any) -> bool:
    """Tell whether an object is a frame of pandas, polars, Arrow or their like."""
    return isinstance(source, pd.DataFrame) or hasattr(source, "__arrow_c_stream__")


def from_frame(frame: Any, origin: str) -> Table:
    """Convert a frame of pandas, polars or Arrow. A meaningful index becomes a column."""
    if not isinstance(frame, pd.DataFrame):
        table = pa.table(frame)
        columns = [_plain(column) for column in table.columns]
        return Table(origin, [name.strip() for name in table.column_names], columns)
    parts = list(frame.items())
    if not (isinstance(frame.index, pd.RangeIndex) and frame.index.names == [None]):
        levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
        extra = [level for level in levels if level.name is None or level.name not in frame]
        parts = [(level.name or "", level.to_series()) for level in extra] + parts
    names = [str(name).strip() for name, _ in parts]
    return Table(origin, names, [_from_series(series) for _, series in parts])


def _from_series(series: pd.Series) -> Cells:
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
    except (pa.ArrowException, OverflowError):  # objects of several types
        cells = pa.array(series.astype(str).where(series.notna()), from_pandas=True)
    return _plain(cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells]))


def _plain(cells: Cells) -> Cells:
    """Convert the types that Arrow's functions do not all take."""
    if pa.types.is_string_view(cells.type) or pa.types.is_null(cells.type):
        return cells.cast(pa.large_string())
    if pa.types.is_float16(cells.type):
        return cells.cast(pa.float32())
    if pa.types.is_dictionary(cells.type) and pa.types.is_string_view(cells.type.value_type):
        return cells.cast(pa.dictionary(pa.int32(), pa.large_string()))
    return cells
