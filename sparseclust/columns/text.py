"""Text as categories, and as words."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from icu4py.breakers import WordBreaker
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from sparseclust.columns.column import indicators
from sparseclust.io.dataset import Dataset
from sparseclust.io.table import Cells, as_text, distinct, positions_in, tidy, to_numpy
from sparseclust.io.tables.values import is_blank

MAX_LEVELS = 20_000
STOP_WORDS = pa.array(sorted(ENGLISH_STOP_WORDS))
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"

_IDEOGRAPH = r"[\p{Han}\p{Hiragana}\p{Katakana}]"
_MARKUP = r"</?\w+/?>|&\w+;|\x1b\[[\d;]*m"
_BOOLEANS = pa.array(["true", "false", "yes", "no"])


def as_prose(cells: Cells) -> Cells:
    """Write a column as text, with semicolons between the items of a list."""
    if pa.types.is_list(cells.type) or pa.types.is_large_list(cells.type):
        cells = pc.binary_join(cells.cast(pa.list_(pa.string())), "; ")
    return as_text(cells)


def values_of(cells: Cells) -> tuple[pa.Array, np.ndarray]:
    """Find a column's tidy, distinct values, and each row's place among them; -1 if blank."""
    written, codes = distinct(as_prose(cells))
    text = tidy(written.cast(pa.string()))
    is_truth = pc.is_in(lower := pc.utf8_lower(text), _BOOLEANS)
    if pc.any(is_truth).as_py():  # spreadsheets write TRUE
        text = pc.if_else(is_truth, lower, text)
    if not text.equals(written):
        text, merged = distinct(pa.chunked_array([text]))
        codes = merged[codes]
    is_filled = ~to_numpy(is_blank(text))
    return (text, codes) if is_filled.all() else _picked(text, codes, np.flatnonzero(is_filled))


def categories_of(cells: Cells) -> tuple[pa.Array, np.ndarray]:
    """Do as `values_of`, with the values sorted."""
    text, codes = values_of(cells)
    return _picked(text, codes, to_numpy(pc.sort_indices(text)))


def _picked(text: pa.Array, codes: np.ndarray, picks: np.ndarray) -> tuple[pa.Array, np.ndarray]:
    """Keep some values, in a new order; the rows of the others become blank."""
    places = np.full(len(text) + 1, -1, np.int32)
    places[picks] = np.arange(len(picks))
    return text.take(picks), places[codes]


def categorical(dataset: Dataset, name: str) -> pd.Categorical:
    """Read a column by name, as a category for each node."""
    values, codes = categories_of(dataset.table.columns[dataset.table.find(name)])
    return pd.Categorical.from_codes(dataset.in_order(codes, -1), values.to_pylist())


def count_categories(
    values: pa.Array, codes: np.ndarray, levels: Sequence[str] | None = None
) -> tuple[Sequence[str], csr_array]:
    """Mark each row's category among `levels`; by default, those that occur more than once."""
    if levels is None:
        codes = _in_usual_spelling(values, codes)
        return _restrict(values, indicators(codes, len(values)), None)
    places = np.append(match_levels(values, levels), -1)
    return levels, indicators(places[codes], len(levels))


def match_levels(values: pa.Array, levels: Sequence[str]) -> np.ndarray:
    """Find each value among `levels`, however it is spelt; -1 if it is none of them."""
    return positions_in(_folded(values), _folded(pa.array(levels, pa.string())))


def _folded(values: pa.Array) -> pa.Array:
    """Make "Steel." equal "steel". Short codes keep their case, which tells "Aa" from "aa"."""
    plain = pc.utf8_rtrim(pc.utf8_lower(pc.utf8_normalize(values, "NFKC")), ".")
    return pc.if_else(pc.greater(pc.utf8_length(plain), 2), plain, values)


def _in_usual_spelling(values: pa.Array, codes: np.ndarray) -> np.ndarray:
    """Give each row the most common spelling of its value."""
    order = _commonest_first(values, np.bincount(codes[codes >= 0], minlength=len(values)))
    keys = _folded(values)
    usual = order[positions_in(keys, keys.take(order))]  # which finds the first of equal keys
    return np.append(usual, -1)[codes]


def _commonest_first(values: pa.Array, counts: np.ndarray) -> np.ndarray:
    """Order values by their counts, and ties so that the order of the rows cannot matter."""
    keys = [("count", "descending"), ("value", "ascending")]
    return to_numpy(pc.sort_indices(pa.table({"count": counts, "value": values}), keys))


def count_words(
    texts: pa.Array, codes: np.ndarray, levels: Sequence[str] | None = None, *, segment: bool = True
) -> tuple[Sequence[str], csr_array]:
    """Count each row's words among `levels`; by default, those that more than one row has.

    Only distinct texts are cut at spaces, and only distinct pieces meet a regular expression.
    Scripts without spaces are cut by ICU's dictionaries; unless `segment`, at each ideograph.
    """
    pieces, pieces_by_text = _tally(pc.utf8_split_whitespace(texts))
    pieces = pc.utf8_lower(pieces)
    if not segment:
        pieces = pc.replace_substring_regex(pieces, f"({_IDEOGRAPH})", r" \1 ")
    elif pc.any(is_unspaced := pc.match_substring_regex(pieces, UNSPACED)).as_py():
        runs = pc.replace_substring_regex(pieces.filter(is_unspaced), _MARKUP, " ").to_pylist()
        spaced = pa.array([" ".join(WordBreaker(run, "und")) for run in runs], pieces.type)
        pieces = pc.replace_with_mask(pieces, is_unspaced, spaced)
    pieces = pc.replace_substring_regex(pieces, _MARKUP, " ")
    words, words_by_piece = _tally(pc.split_pattern_regex(pieces, r"[^\pL\pM\pN_]+"))
    is_word = pc.and_not(
        pc.match_substring_regex(words, r"..|\d|\p{Han}" if segment else rf"..|\d|{_IDEOGRAPH}"),
        pc.is_in(words, STOP_WORDS),
    )
    kept = np.flatnonzero(to_numpy(is_word))
    counts = indicators(codes, len(texts)) @ (pieces_by_text @ words_by_piece[:, kept])
    return _restrict(words.take(kept), counts, levels)


def _tally(lists: Any) -> tuple[pa.Array, csr_array]:
    """Count the distinct items of each list."""
    items, columns = distinct(pa.chunked_array([lists.flatten()]))
    parts = np.ones(len(columns), np.float32), columns, to_numpy(lists.offsets)
    return items, csr_array(parts, shape=(len(lists), len(items)))


def _restrict(
    names: pa.Array, counts: csr_array, levels: Sequence[str] | None
) -> tuple[Sequence[str], csr_array]:
    """Keep the columns of `levels`, in that order."""
    if levels is None:
        n_rows = np.bincount(counts.indices, minlength=len(names))
        recurring = names.filter(n_rows > 1)
        order = _commonest_first(recurring, n_rows[n_rows > 1])
        levels = recurring.take(order[:MAX_LEVELS]).to_pylist()
    places = positions_in(names, pa.array(levels, pa.string()))
    return levels, (counts @ indicators(places, len(levels))).sorted_indices()
