"""Which rows of a table are data: titles, headers, comments and totals are not."""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparseclust.io.account import counted, listed, quoted
from sparseclust.io.options import ReadOptions, option
from sparseclust.io.table import Table, bare_name, is_text, tidy, to_numpy
from sparseclust.io.tables.names import (
    ID_NAMES,
    are_twins,
    describes_edges,
    find_ends,
    find_person_and_item,
    names_one_kind,
)
from sparseclust.io.tables.values import NUMBER, is_blank

_TOP_ROWS = 12
_SAMPLE_ROWS = 1000
_SAMPLE_COLUMNS = 12


def settle_header(
    table: Table, role: str, known_ids: pa.Array | None, options: ReadOptions, notes: list[str]
) -> Table:
    """Name the columns of a table of "edges" or of nodes, and keep only its rows of data.

    `known_ids`, from the other table, show whether the first row holds ids.
    """
    if not table.names:
        start, is_header = _find_start(table, role, options)
        above = (" ".join(table.row(row)).strip() for row in range(start))
        if titles := [title for title in above if title and title[0] not in "#%"]:
            notes.append(f"{table.origin}: skipped {listed(titles, 3)} above the table.")
        table = table.skip(start)
        if role == "edges" and options.header is not None:
            is_header = options.header
        elif not is_header:
            is_header = _has_header(table, role, known_ids)
            if is_header and role == "edges":
                notes.append(f"{table.place(0)}: {listed(table.row(0), 3)} was taken as a header.")
        names = table.row(0) if is_header else [""] * len(table.columns)
        names = tidy(pa.array([names[0].lstrip("# "), *names[1:]])).to_pylist()
        table = replace(table.skip(is_header), names=names)
        table = _without_totals(_without_empty_end(_without_remarks(table, role, notes)), notes)
        if options.header is None and _starts_with_no_data(table, role, known_ids):
            below = table.row(0)
            if any(names) and "" in names[1:] and all(below[1:]):  # the upper row names groups
                table = replace(table, names=below)
            else:
                notes.append(f"{table.place(0)}: skipped {listed(below, 3)}, which is no data.")
            table = table.skip(1)
        if role == "edges" and _ends_with_no_data(table, known_ids):
            last = len(table) - 1
            notes.append(
                f"{table.place(last)}: skipped {listed(table.row(last), 3)} below the table."
            )
            table = table.head(last)
    filled = [i for i, name in enumerate(table.names) if name or _is_filled(table.columns[i])]
    return table.with_columns(filled)


def _starts_with_no_data(table: Table, role: str, known_ids: pa.Array | None) -> bool:
    """Recognise a second row of names, units or types, and a line that counts nodes and edges."""
    if len(table) < 6 or len(table.columns) < 2:
        return False
    first, rest = table.row(0), table.skip(1)
    keys = first[: 2 if role == "edges" else 1]
    if role == "edges" and not any(table.names) and first[0].isdigit():
        counts = [cell for cell in first[1:3] if cell == str(len(rest))]
        return (
            bool(counts) and int(first[0]) <= 2 * len(rest) and not _occur(counts, rest.columns[:2])
        )
    n_words = sum(_unlike_their_columns(first, rest).values())
    if role == "edges":
        is_odd = n_words > 0 or find_ends(first) is not None or keys[0] == keys[1]
    else:
        is_odd = n_words > max(1, min(len(first), _SAMPLE_COLUMNS) / 2)
    others = [*rest.columns[:2], *([] if known_ids is None else [known_ids])]
    return (
        any(table.names)
        and any(first)
        and is_odd
        and not _occur([key for key in first if key], others)
    )


def _ends_with_no_data(table: Table, known_ids: pa.Array | None) -> bool:
    """Recognise a footer such as "Exported on": words that never recur, below one-word ids."""
    if len(table) < 10 or " " not in (last := table.row(len(table) - 1))[0]:
        return False
    rest = table.head(len(table) - 1)
    if pc.any(pc.match_substring(tidy(rest.columns[0]), " ")).as_py():
        return False
    others = [*rest.columns[:2], *([] if known_ids is None else [known_ids])]
    return not _occur([cell for cell in last[:2] if cell], others)


def _is_filled(cells: pa.ChunkedArray) -> bool:
    if not is_text(cells) or any(cell and cell.strip() for cell in cells[:3].to_pylist()):
        return True
    return bool(pc.any(pc.not_equal(tidy(cells), "")).as_py())


def _find_start(table: Table, role: str, options: ReadOptions) -> tuple[int, bool]:
    """Find the first row of the table proper; also tell whether it is surely a header."""
    rows = [table.row(row) for row in range(min(_TOP_ROWS, len(table)))]
    asked = [options.source, options.target] if role == "edges" else [options.id_column]
    wanted = [bare_name(name) for name in asked if name and not name.lstrip("-").isdigit()]
    n_filled = [sum(map(bool, cells)) for cells in rows]
    for number, cells in enumerate(rows):
        is_header = _names_keys(cells, role, wanted) or _names_twins(table, number, role)
        if is_header and (number == 0 or _is_preamble(rows[:number], cells)):
            return number, True
    for number, cells in enumerate(rows):
        is_title = n_filled[number] <= 1 < max(n_filled) and (cells[0] or not any(cells))
        is_parted = n_filled[number] < max(n_filled) and 0 in n_filled[number : number + 3]
        if not (is_title or is_parted):
            return number, False
    return 0, False


def _names_keys(cells: list[str], role: str, wanted: Collection[str]) -> bool:
    bare = [bare_name(cell) for cell in cells]
    if wanted:
        return all(name in bare for name in wanted)
    if role == "edges":
        is_pair = find_ends(cells) is not None and not {"u", "v"} <= set(bare)  # these may be ids
        return is_pair or find_person_and_item(cells) is not None or bare[0] in ID_NAMES[:2]
    return any(name in ID_NAMES for name in bare) and sum(map(bool, bare)) >= min(len(bare), 2)


def _names_twins(table: Table, row: int, role: str) -> bool:
    """Tell whether a row starts like "Vertex 1", "Vertex 2", above ids of another form."""
    cells = table.row(row)
    if role != "edges" or len(cells) < 2 or min(map(len, cells[:2])) < 3:
        return False
    if not are_twins(*cells[:2]) or _occur(cells[:2], table.skip(row + 1).columns[:2]):
        return False
    below = table.columns[0][row + 1 : _SAMPLE_ROWS]
    return not (re.search(r"\d\d", cells[0]) or pc.any(pc.starts_with(below, cells[0][:2])).as_py())


def _is_preamble(rows: list[list[str]], header: list[str]) -> bool:
    """Tell whether rows are titles, or else the table, which happens to hold a word like "ID"."""
    width = sum(map(bool, header))
    are_titles = all(sum(map(bool, cells)) < width or cells[0].startswith("#") for cells in rows)
    return are_titles or {"source", "target"} <= set(map(bare_name, header))


def _has_header(table: Table, role: str, known_ids: pa.Array | None) -> bool:
    """Weigh the first row against the other table, and then against the rows below it."""
    first, rest = table.row(0), table.skip(1)
    keys = first[: 2 if role == "edges" else 1]
    if role == "edges" and len(first) < 2:
        return False
    if not first[0] and any(first):  # pandas leaves its index unnamed
        return True
    unlike = _unlike_their_columns(first, rest)
    is_counting = first == [str(number) for number in range(len(first))]  # pandas' own names
    if is_counting and ({0, 1} <= set(unlike) if role == "edges" else unlike or len(first) > 3):
        return True
    if any(unlike.values()):
        return True
    if known_ids is not None and _occur(keys, [known_ids]):
        return False
    if role != "edges":
        return 0 in unlike or not any(re.fullmatch(NUMBER, cell) for cell in first)
    if _occur(keys, rest.columns[:2]) or all(re.fullmatch(NUMBER, key) for key in keys):
        return False
    if all(re.search(r"\d\d", key) for key in keys):
        return False
    if known_ids is not None or find_ends(first) or len(unlike) >= 1 + (len(first) == 2):
        return True
    if not unlike and len(rest) and any(re.search(r"\d", cell) for cell in first):
        return False
    if names_one_kind(*keys) or not len(rest):
        return names_one_kind(*keys) or any(map(describes_edges, first))
    raise ValueError(
        f"{table.place(0)}: {listed(keys)} could be a header or an edge, as neither occurs again. "
        f"Say which with {option('header', True)} or {option('header', False)}."
    )


def _occur(values: list[str], columns: list[pa.Array]) -> bool:
    """Tell whether any of a few values is in any of the columns."""
    wanted = [pad + value for value in tidy(pa.array(values)).to_pylist() for pad in ("", " ")]
    parts = [column[:size] for size in (_SAMPLE_ROWS, None) for column in columns]
    return any(pc.any(pc.is_in(part, pa.array(wanted, part.type))).as_py() for part in parts)


def _unlike_their_columns(first: list[str], rest: Table) -> dict[int, bool]:
    """Find the cells of a shape that none below them has; True for a word above numbers."""
    unlike = {}
    for column, cell in enumerate(first[:_SAMPLE_COLUMNS]):
        below = tidy(rest.columns[column][:_SAMPLE_ROWS])
        below = below.filter(pc.invert(is_blank(below)))
        if not len(below) or is_blank(pa.array([cell]), among_numbers=True)[0].as_py():
            continue
        if pc.all(pc.match_substring_regex(below, f"^{NUMBER}$")).as_py():
            if not re.fullmatch(NUMBER, cell):
                unlike[column] = True
            elif cell.isdigit() and pc.all(pc.match_substring(below, ".")).as_py():
                unlike[column] = False
        elif _shapes(pa.array([cell]))[0].as_py() not in _shapes(below).to_pylist():
            unlike[column] = False
    return unlike


def _shapes(text: pa.Array) -> pa.Array:
    for pattern, mark in ((r"\p{Lu}+", "A"), (r"[\p{Ll}\p{Lo}]+", "a"), (r"\d+", "9")):
        text = pc.replace_substring_regex(text, pattern, mark)
    return text


def _without_remarks(table: Table, role: str, notes: list[str]) -> Table:
    """Drop the comments that happen to fit the table, and headers repeated by joining files."""
    first = table.columns[0]
    is_comment = pc.equal(first, "#") if table.separator == " " else pc.starts_with(first, "# ")
    if role != "edges" and table.separator != " " and pc.any(is_comment).as_py():
        for cells in table.columns[1:_SAMPLE_COLUMNS]:  # beside a number, "# 1" is a node
            is_comment = pc.and_not(is_comment, pc.match_substring_regex(cells, f"^ ?{NUMBER}$"))
    is_header = pc.equal(first, table.names[0] or "\0")
    if len(table.names) > 1 and pc.any(is_header).as_py():
        is_header = pc.and_(is_header, pc.equal(table.columns[1], table.names[1]))
    is_remark = pc.or_(is_comment, is_header)
    if re.fullmatch(r"[-=:+]{3,}", "".join(table.row(0) if len(table) else [])):
        is_remark = pc.or_(is_remark, np.arange(len(table)) == 0)  # a rule below the header
    if not pc.any(is_remark).as_py():
        return table
    rows = np.flatnonzero(to_numpy(is_remark))
    notes.append(
        f"{table.origin}: skipped {counted(len(rows), 'comment or repeated header')}, such as "
        f"{quoted(' '.join(table.row(rows[0])))}."
    )
    return table.take(np.flatnonzero(~to_numpy(is_remark)))


def _without_empty_end(table: Table) -> Table:
    """Drop the rows of bare separators that spreadsheets leave below a table."""
    if not len(table) or any(table.row(len(table) - 1)):
        return table
    is_filled = reduce(pc.or_, (pc.not_equal(tidy(cells), "") for cells in table.columns))
    return table.head(int(np.flatnonzero(to_numpy(is_filled)).max(initial=-1)) + 1)


def _without_totals(table: Table, notes: list[str]) -> Table:
    """Drop a last row that says "Total" beside blanks and numbers, or beside a sum."""
    last = len(table) - 1
    cells = table.row(last) if len(table) else []
    words = " ".join(cell for cell in cells if cell and not re.search(r"\d", cell))
    if not re.fullmatch(r"(?i)(grand )?(totals?|sum):?", words):
        return table
    if not ("" in cells or any(map(_ends_in_its_sum, table.columns))):
        return table
    notes.append(f"{table.place(last)}: skipped the row of totals.")
    return table.head(last)


def _ends_in_its_sum(cells: pa.ChunkedArray) -> bool:
    cells = pc.replace_substring(tidy(cells), ",", ".")
    is_number = pc.match_substring_regex(cells, r"^-?\d+(\.\d+)?$")
    values = to_numpy(pc.if_else(is_number, cells, "0").cast(pa.float64()))
    return bool(values[-1] and np.isclose(values[:-1].sum(), values[-1], rtol=1e-3))
