"""What each column holds."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sparseclust.columns.column import TYPES, Column, Values
from sparseclust.columns.text import UNSPACED, count_categories, count_words, values_of
from sparseclust.features.imputation import has_values
from sparseclust.features.kinds import count_columns
from sparseclust.io.account import counted, listed, quoted, written
from sparseclust.io.dataset import Dataset
from sparseclust.io.parts import MATRIX
from sparseclust.io.table import Cells, is_text, map_parts, to_numpy
from sparseclust.io.tables.values import ValueReader, read_vectors
from sparseclust.validation import Matrix

_CODE_NAME = re.compile(
    r"(?i:(^|[\W_])(id|key|uuid|index|code|zip|zipcode|postcode|phone)$|^unnamed: 0$)|[a-z](Id|ID)$"
)
_MAX_PLAIN_CATEGORIES = 50
_SAMPLE = 2000
_COUNTED_ROWS = 20_000
_ALL_ZERO = "zero in every row"


class Guess(NamedTuple):
    """A column, with its values if it is a feature."""

    column: Column
    values: Matrix | None = None
    n_blank: int = 0


def infer_columns(
    dataset: Dataset, reader: ValueReader, types: Mapping[str, str]
) -> tuple[list[Column], Values]:
    """Read each column as its entry in `types` says, or else as it looks."""
    names, n_notes = dataset.table.names, len(reader.notes)
    # A large column, begun last, would leave the other threads idle.
    megabytes = np.array([cells.get_total_buffer_size() >> 20 for cells in dataset.table.columns])
    order = np.argsort(-megabytes, kind="stable").tolist()
    found = map_parts(
        lambda position: _guess(dataset, reader, position, types.get(names[position])),
        order,
        len(dataset.table),
    )
    guesses = [found[place] for place in np.argsort(order)]
    reader.notes[n_notes:] = sorted(reader.notes[n_notes:])
    columns = [guess.column for guess in guesses]
    values = {one.column.name: one.values for one in guesses if one.values is not None}
    dataset.account.blank_cells = sum(one.n_blank for one in guesses if one.column.is_feature)
    if dataset.kinds is not None:
        columns, dataset.account.blank_cells = _within_kinds(dataset, columns, values)
    columns = _mark_counts(columns, values, types)
    if dataset.matrix is not None and types.get(MATRIX) != "ignored":
        names = [] if dataset.matrix_names is None else list(map(str, dataset.matrix_names))
        width = counted(dataset.matrix.shape[1], "column")
        columns.append(Column(MATRIX, "matrix", width, levels=names))
        values[MATRIX] = dataset.matrix
    return columns, values


def _guess(dataset: Dataset, reader: ValueReader, position: int, asked: str | None) -> Guess:
    name, cells = dataset.table.names[position], dataset.table.columns[position]
    if asked not in (None, *TYPES):
        return Guess(Column(name, str(asked), "not a feature"))
    if asked is None and (vectors := read_vectors(dataset.table, position)) is not None:
        found = Column(name, "matrix", counted(vectors.shape[1], "column"))
        return Guess(found, dataset.in_order(vectors), int(np.isnan(vectors[:, 0]).sum()))
    if not _is_readable(cells.type):
        return Guess(Column(name, "ignored", f"its type, {cells.type}, is not read"))
    if asked in ("number", "count", "date") or not (asked or _holds_codes(cells)):
        for kind, read in (("number", reader.numbers), ("date", reader.days)):
            if asked is not None and (asked == "date") != (kind == "date"):
                continue
            if (numbers := read(position, insist=asked is not None)) is not None:
                column = _judge_numbers(name, numbers, kind, asked)
                if column is None:
                    break
                values = dataset.in_order(numbers) if column.is_feature else None
                return Guess(column, values, int(np.isnan(numbers).sum()))
    text, codes = values_of(cells)
    column, counts = _judge_text(dataset, name, text, dataset.in_order(codes, -1), asked)
    return Guess(column, counts, int((codes < 0).sum()))


def _is_readable(kind: Any) -> bool:
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.types.is_integer(kind.value_type) or "string" in str(kind.value_type)
    return not (pa.types.is_nested(kind) or "binary" in str(kind) or "extension" in str(kind))


def _holds_codes(cells: Cells) -> bool:
    """Tell whether cells are no amounts, even if they convert: 02134, True, or a categorical."""
    if is_text(cells):
        return _has_leading_zeros(cells)
    kind = cells.type
    return pa.types.is_boolean(kind) or pa.types.is_dictionary(kind) or pa.types.is_nested(kind)


def _has_leading_zeros(cells: Cells) -> bool:
    """Tell padded codes from amounts with a slip, by the whole column: no order of rows counts."""
    is_padded = pc.and_not(pc.starts_with(cells, "0"), pc.starts_with(cells, "0."))
    padded = cells.filter(pc.or_(is_padded, pc.starts_with(cells, " 0")))
    padded = padded.filter(pc.match_substring_regex(padded, r"^ ?0\d+ ?$"))
    if not len(padded):
        return False
    widths, width = to_numpy(pc.binary_length(cells).fill_null(0)), len(padded[0].as_py())
    is_even = width > 3 and np.mean(widths[widths > 0] == width) > 0.9
    return bool(is_even or len(padded) > max(1, np.count_nonzero(widths) / 100))


def _judge_numbers(name: str, numbers: np.ndarray, kind: str, asked: str | None) -> Column | None:
    """Describe a column of numbers or dates; None if they are codes, to be read as text."""
    low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    if high == low and asked is None and kind == "number" and np.isnan(numbers).any():
        return None  # a mark that some rows have, such as 1 or nothing
    if high == low == 0:
        return Column(name, "ignored", _ALL_ZERO)
    if not high > low:
        return Column(name, "ignored", "blank" if np.isnan(low) else "the same in every row")
    if asked == "count" and low < 0:
        raise ValueError(f"Column {quoted(name)} cannot be counts: it holds {low:g}.")
    if asked is None and kind == "number" and low % 1 == high % 1 == 0:
        if _CODE_NAME.search(name) and not np.nansum(numbers % 1):
            return None
        if high - low + 1 == len(numbers) >= 20 and len(np.unique(numbers // 1)) == len(numbers):
            return Column(name, "ignored", "a running number")
    return Column(name, asked or kind, f"from {written(low, kind)} to {written(high, kind)}")


def _judge_text(
    dataset: Dataset, name: str, text: pa.Array, codes: np.ndarray, asked: str | None
) -> tuple[Column, Matrix | None]:
    n_filled = int((codes >= 0).sum())
    if not n_filled or (len(text) == 1 and n_filled == len(dataset.table)):
        return Column(name, "ignored", "the same in every row" if n_filled else "blank"), None
    is_distinct = len(text) > max(n_filled / 2, 0.9 * min(n_filled, 20))
    if asked is None and is_distinct and _repeats_ids(dataset, text, codes):
        return Column(name, "ignored", "a copy of the ids"), None
    kind = asked or ("text" if _is_prose(text, codes, is_distinct) else "category")
    if asked is None and kind == "category" and is_distinct:
        return Column(name, "ignored", "like an id: most values occur once"), None
    levels, counts = (count_words if kind == "text" else count_categories)(text, codes)
    if not levels:
        return Column(name, "ignored", f"no {'word' if kind == 'text' else 'value'} recurs"), None
    reason = f"{counted(len(levels), 'word' if kind == 'text' else 'value')}: {listed(levels, 3)}"
    return Column(name, kind, reason, levels=levels), counts


def _repeats_ids(dataset: Dataset, text: pa.Array, codes: np.ndarray) -> bool:
    rows = np.flatnonzero(codes >= 0)[:_SAMPLE]
    return bool(to_numpy(pc.equal(text.take(codes[rows]), dataset.ids.take(rows))).mean() > 0.9)


def _is_prose(text: pa.Array, codes: np.ndarray, is_distinct: bool) -> bool:
    """Tell phrases and lists of tags from the names of categories, such as "New York"."""
    filled = codes[codes >= 0]  # in the order of the nodes, which that of the rows cannot change
    used = pd.unique(filled)
    sample = text.take(used[:: len(used) // _SAMPLE + 1])
    n_breaks = to_numpy(pc.count_substring_regex(sample, rf"[\s;|,]+|{UNSPACED}"))
    if (n_breaks > 0).mean() < 0.25 or (len(text) <= _MAX_PLAIN_CATEGORIES and not is_distinct):
        return False
    are_tags = to_numpy(pc.match_substring_regex(sample, "[;|]")).mean() > 0.5
    return bool(len(text) > len(filled) / 10 or n_breaks.mean() > 2 or are_tags)


def _within_kinds(
    dataset: Dataset, columns: list[Column], values: Values
) -> tuple[list[Column], int]:
    """Drop the columns that only tell the kinds apart, and count blanks in a column's own kinds."""
    assert dataset.kinds is not None
    is_described = True if dataset.is_described is None else dataset.is_described
    kinds, n_blank, columns = dataset.kinds.codes, 0, list(columns)
    for position, column in enumerate(columns):
        if not column.is_feature:
            continue
        cells = values[column.name]
        is_filled = has_values(cells)
        is_blank = np.isin(kinds, kinds[is_filled]) & is_described & ~is_filled
        if column.type == "category" and len(column.levels) == 1 and not is_blank.any():
            columns[position] = Column(column.name, "ignored", "the same in every row")
            del values[column.name]
        elif column.type != "text":  # which may be filled, and have no word that recurs
            n_blank += int(is_blank.sum())
    return columns, n_blank


def _mark_counts(columns: list[Column], values: Values, types: Mapping[str, str]) -> list[Column]:
    """Find a wide table of words or genes among the numbers."""
    names = [c.name for c in columns if c.type == "number" and c.name not in types]
    if not names:
        return columns
    step = len(values[names[0]]) // _COUNTED_ROWS + 1
    is_count = count_columns(np.array([values[name][::step] for name in names]).T)
    if not (counts := {name for name, marked in zip(names, is_count, strict=True) if marked}):
        return columns
    unused = [column.name for column in columns if column.reason == _ALL_ZERO]
    counts |= {*unused}  # a word that no node has keeps its place in the table
    values |= dict.fromkeys(unused, np.zeros(len(values[names[0]])))
    return [c._replace(type="count") if c.name in counts else c for c in columns]
