"""Ids as exports leave them: turned into floats, marked as missing, or several to a cell."""

from os.path import commonprefix

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparseclust.io.account import quoted
from sparseclust.io.table import Cells, Table, as_text, positions_in, share_in, tidy, to_numpy

_WHOLE = r"^(-?\d{1,15}(\.0)?|\d\.\d{18}e\+(0\d|1[0-4]))?$"
_ROUNDED = r"^\d([.,]\d{1,5})?E\+\d\d$"
_BRACKETED = r"^(\[.*\]|\{.*\})?$"
_NULLS = ["", "\\N", "<NA>", "#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!"]
# These may be ids too: NA is Namibia, and "none" is a word.
_NULL_WORDS = ["null", "nan", "na", "n/a", "none", "(null)", "(blank)", "undefined", "-", "?", "-1"]


def ids_of(table: Table, column: int) -> Cells:
    """Take a column of ids, unless floats have already cost them their last digits."""
    cells = table.columns[column]
    if pa.types.is_floating(cells.type):
        limit = 2.0 ** (53 if pa.types.is_float64(cells.type) else 24)
        if pc.any(pc.greater_equal(pc.abs(cells), limit)).as_py():
            raise ValueError(
                f"{table.origin}: the ids in {quoted(table.label(column))} are floats, too long to "
                "be exact. Load them as text, or pass the path of their file."
            )
    return cells


def as_whole(ids: pa.Array, origin: str, notes: list[str]) -> pa.Array:
    """Restore the whole numbers that pandas writes as 12.0, and NumPy as 1.200000000000000000e+01.

    What a spreadsheet has rounded to 1.23457E+15 cannot be restored, and is refused.
    """
    suspects = ids.filter(pc.match_substring(ids, "."))
    if len(rounded := ids.filter(pc.match_substring(ids, "E+"))) and _all_match(rounded, _ROUNDED):
        raise ValueError(
            f"{origin}: a spreadsheet has rounded ids such as {quoted(rounded[0])}, so they no "
            "longer tell nodes apart. Export the table again, with that column formatted as text."
        )
    if not (len(suspects) and _all_match(suspects[:9], _WHOLE) and _all_match(ids, _WHOLE)):
        return ids
    notes.append(f"{origin}: ids such as {quoted(suspects[0])} are read as whole numbers.")
    has_point = pc.match_substring(ids, ".")
    return pc.if_else(has_point, as_text(pc.if_else(has_point, ids, None).cast(pa.float64())), ids)


def find_nulls(ids: pa.Array, codes: np.ndarray, node_ids: pa.Array | None) -> np.ndarray:
    """Mark the distinct ids of one end that stand for no node.

    A word such as NULL does if the node table lists the others and not it, or, where no table
    tells, if it is the most frequent id by far, or the only one without a digit.
    """
    is_null = to_numpy(pc.is_in(ids, pa.array(_NULLS))).copy()
    short = np.flatnonzero(to_numpy(pc.less(pc.binary_length(ids), 10)) & ~is_null)
    words = short[to_numpy(pc.is_in(pc.utf8_lower(ids.take(short)), pa.array(_NULL_WORDS)))]
    if not len(words):
        return is_null
    if node_ids is not None and share_in(ids, node_ids) > 0.5:
        is_null[words] = positions_in(ids.take(words), node_ids) < 0
        return is_null
    counts, has_digit = np.bincount(codes), to_numpy(pc.match_substring_regex(ids, r"\d"))
    is_hub = (counts[words] == counts.max()) & (counts[words] > 3 * np.median(counts))
    n_plain = (~has_digit & ~is_null).sum() - (~has_digit[words]).sum()
    is_alien = (n_plain == 0) & (len(ids) > 10) & (len(words) == 1) & ~has_digit[words]
    is_null[words] = is_hub | (is_alien & to_numpy(pc.not_equal(ids.take(words), "NA")))
    return is_null


def split_lists(cells: pa.Array, other_ids: pa.Array) -> pa.ListArray | None:
    """Split distinct cells such as ``a;b`` or ``['a', 'b']`` into ids; None if each is one id.

    Without brackets, a mark parts ids if `other_ids`, those of the other end, lack it, and the
    pieces are ids elsewhere or recur among the cells.
    """
    if not len(cells):
        return None
    is_bracketed = _all_match(cells[:9], _BRACKETED) and _all_match(cells, _BRACKETED)
    if is_bracketed and not pc.any(pc.starts_with(other_ids, "[")).as_py():
        inner = pc.replace_substring_regex(cells, r"""^.\s*['"]?|['"]?\s*.$""", "")
        return pc.split_pattern_regex(inner, r"""['"]\s*,?\s*['"]|\s*,\s*""")
    spread = cells[:: len(cells) // 2000 + 1]
    for mark in ";|, ":
        if _share_with(spread, mark) < 0.05 or _share_with(other_ids[:2000], mark) > 0.01:
            continue
        lists, has_mark = pc.split_pattern(cells, mark), pc.match_substring(cells, mark)
        pieces = tidy(lists.filter(has_mark).flatten())
        pieces = pieces.filter(pc.not_equal(pieces, ""))
        singles = [other_ids] if mark == " " else [other_ids, cells.filter(pc.invert(has_mark))]
        # "Smith, Ann" and "Smith, Bob" share a piece too, but such names all have two.
        is_ragged = pc.max(pc.list_value_length(lists)).as_py() > 3
        do_recur = len(pieces.unique()) < 0.7 * len(pieces) and _share_with(spread, mark) > 0.5
        is_list = do_recur and (mark in ";|" or (mark == "," and is_ragged))
        if is_list or share_in(pieces, pa.concat_arrays(singles)) > (0.8 if mark == " " else 0.4):
            return pa.ListArray.from_arrays(lists.offsets, tidy(lists.flatten()))
    return None


def _share_with(text: pa.Array, mark: str) -> float:
    return pc.mean(pc.match_substring(text, mark)).as_py() or 0.0


def loosely(ids: pa.Array) -> pa.Array:
    """Drop what exports change about an id: letter case, and leading zeros."""
    return pc.utf8_ltrim(pc.utf8_lower(ids), "0")


def sorted_order(ids: pa.Array) -> np.ndarray:
    """Find the order of ids as text; if all are digits, 2 comes before 10.

    Examples
    --------
    >>> sorted_order(pa.array(["10", "2"])).tolist(), sorted_order(pa.array(["n10", "n2"])).tolist()
    ([1, 0], [0, 1])
    """
    if not len(ids):
        return np.arange(0)
    # Numbers compare faster than texts, and the first eight bytes that can differ decide most.
    content = ids.cast(pa.large_binary())
    extremes = [end.as_py() for end in pc.min_max(content).values()]
    first = len(commonprefix(extremes))  # noqa: RUF071, as these are no paths
    padding = (pa.scalar(part, content.type) for part in (bytes(8), b""))
    heads = pc.binary_slice(pc.binary_join_element_wise(content, *padding), first, first + 8)
    keys = {"head": np.frombuffer(heads.buffers()[2], ">u8", len(ids)).astype("u8"), "text": ids}
    if pc.all(pc.ascii_is_decimal(ids)).as_py():
        keys = {"length": pc.binary_length(ids)} | keys
    return to_numpy(pc.sort_indices(pa.table(keys), [(name, "ascending") for name in keys]))


def _all_match(text: pa.Array, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(text, pattern)).as_py())
