"""Delimited text: where the table in a file starts, and what separates its cells.

Arrow parses. The layout is found here, because DuckDB's sniffer reads no list parted by spaces,
names no line in its errors, takes 1.5 times as long and adds 69 MB to the install.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from sparseclust.io.account import counted, listed
from sparseclust.io.options import option
from sparseclust.io.table import Table

_SEPARATORS = "\t;,| "  # on a tie the earlier wins: cells often hold commas and spaces
_HEAD_ROWS = 200
_BLOCK_BYTES, _MAX_ROW_BYTES = 1 << 22, 1 << 30
_END = "end of table"
_UNCLOSED = "a quote is never closed. Close it, or double it if it is part of the text"
_REMARK = re.compile(r"\s*(?:[#%]|//|```|$)")  # if it does not fit the table
_COMMENT = re.compile(r"\s*(?:[#%]+(?:\s|$)|%%)")  # even if it does; "#python" may be an id
_FRAME = re.compile(r"[-=+|: ]{3,}$|\(\d+ rows?( affected)?\)")  # as database shells print


@dataclass(frozen=True)
class _Layout:
    separator: str
    width: int
    first_line: int  # from 0
    short_header: list[str] | None  # as R writes it, with no name above the row names


def parse_table(text: bytes, origin: str, notes: list[str]) -> Table:
    """Split UTF-8 into columns of text. The header, if any, is still the first row."""
    text = _without_dialect(text)
    head = _head(text)
    if "\0" in head[:8]:
        raise ValueError(
            f"{origin} is not text, or is UTF-16 without its mark (see {option('encoding')})."
        )
    separator = max(_SEPARATORS, key=lambda choice: _regularity(head, choice))
    text = _without_padding(text, head, separator)
    head = _head(text)
    layout = _find_layout(head, separator, origin, notes)
    body = text[sum(map(len, head.encode().splitlines(keepends=True)[: layout.first_line])) :]
    n_lines = body.count(b"\n") + (not body.endswith(b"\n"))
    columns = _parse(body, n_lines, layout, origin)
    locate = _locator(body, layout, is_row_a_line=len(columns[0]) == n_lines)
    if b"'" in body:
        columns = list(map(_without_guards, columns))
    if layout.short_header:
        ends_blank = not any(columns[-1][:_HEAD_ROWS].to_pylist())
        names = [*layout.short_header, ""] if ends_blank else ["", *layout.short_header]
        columns = [pa.chunked_array([[a], *b.chunks]) for a, b in zip(names, columns, strict=True)]
    return Table(origin, [], columns, separator, locate, head[:200] * (layout.first_line > 0))


def _locator(body: bytes, layout: _Layout, *, is_row_a_line: bool) -> Callable[[int], str]:
    """Make the function that names a row's line. Only an irregular file is kept for that."""
    has_mixed_ends = b"\r" in body and body.count(b"\r") != body.count(b"\n")
    kept = None if is_row_a_line and not has_mixed_ends else body

    def locate(row: int) -> str:
        line = max(row - bool(layout.short_header), 0)
        if kept is not None:
            rows = _rows(kept.decode(), layout.separator)
            lines = (line for line, cells in rows if len(cells) == layout.width)
            line = next(islice(lines, line, None), 0)
        return f"line {layout.first_line + line + 1}"

    return locate


def _without_dialect(text: bytes) -> bytes:
    """Rewrite the forms that are no plain table, keeping each row on its line."""
    if text.startswith((b"sep=", b'"sep=')):  # Excel names the separator
        return b"# " + text
    if re.match(rb"\d+::", text):  # MovieLens
        return text.replace(b"::", b"\t")
    if re.match(rb"(?:\([^()\n]+, [^()\n]+\),?\r?\n){3}", text):  # Python prints tuples
        return re.sub(rb"(?m)^\('?|'?\),?(?=\r?$)|(?<=, )'|'(?=, )", b"", text)
    if re.match(rb"(?:#.*\n)*[^{\n]+[ ,;|\t]\{('.*)?\}\r?\n", text):  # networkx adds attributes
        weight = rb"(?m)(?<=[ ,;|\t])\{.*'weight': (?:np\.\w+\()?([-+.\deE]+).*\}(?=\r?$)"
        text, n_weights = re.subn(weight, rb"\1", text)
        return re.sub(rb"(?m)([ ,;|\t])\{.*\}(?=\r?$)", rb"\1nan" if n_weights else b"", text)
    return text


def _without_guards(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Take off the apostrophe that keeps a spreadsheet from running a cell."""
    if not pc.any(pc.starts_with(cells, "'")).as_py():
        return cells
    return pc.replace_substring_regex(cells, r"^'('*[-=+@\t\r])", r"\1")


def _head(text: bytes) -> str:
    """Give the comments at the top, and the first lines below them."""
    match = re.match(
        rb"(?:[#%%] [^\r\n]*+[\r\n]+)*+(?:[^\r\n]*+(?:\r\n?|\n|\Z)){1,%d}" % _HEAD_ROWS, text
    )
    return (match[0] if match else text).decode()


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Parse slowly, with the line on which each row starts: for the head, and for errors."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
    line = 0
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num
    except csv.Error:  # a cell of more than 128 kB, as after an unclosed quote
        return


def _content(text: str, separator: str) -> list[tuple[int, list[str]]]:
    """Parse the rows that are neither blank nor comments."""
    rows = [row for row in _rows(text, separator) if "".join(row[1]).strip()]
    comments = {line for line, cells in rows if _COMMENT.match(cells[0] + "x" * (len(cells) > 1))}
    comments |= {line for line, cells in rows if len(cells) == 1 and _FRAME.match(cells[0])}
    if separator == " ":
        comments |= {line for line, cells in rows if not cells[0].strip("#%")}
    return [row for row in rows if row[0] not in comments]


def _regularity(head: str, separator: str) -> float:
    """Measure the share of rows that a separator cuts into the same number of cells."""
    rows = _content(_without_padding(head.encode(), head, separator).decode(), separator)
    widths = Counter(len(cells) for _, cells in rows)
    share = max((n for width, n in widths.items() if width > 1), default=0) / max(len(rows), 1)
    if separator != " ":
        return share
    # Names with spaces cut regularly too, so spaces must do clearly better, or part numbers.
    are_numbers = all(re.fullmatch(r"\d+(,\d+)?", x) for _, cells in rows[1:] for x in cells)
    return share * (1.1 if are_numbers and max(widths, default=0) > 2 and "\t" not in head else 0.6)


def _without_padding(text: bytes, head: str, separator: str) -> bytes:
    """Remove the blanks that align columns, and those that would hide an opening quote."""
    if separator == " " and re.search(r"(?m)\t|  |^ | \r?$", head):
        return re.sub(rb"(?m)^ | (?=\r|$)", b"", re.sub(rb"[ \t]{2,}|\t", b" ", text))
    if f"{separator} " in head and b'"' in text:
        return re.sub(f'{re.escape(separator)} +"'.encode(), f'{separator}"'.encode(), text)
    return text


def _find_layout(head: str, separator: str, origin: str, notes: list[str]) -> _Layout:
    rows = _content(head, separator)
    if not rows:
        raise ValueError(f"{origin} is empty{', save for comments' * bool(head.strip())}.")
    widths = Counter(len(cells) for _, cells in rows)
    width = max(widths, key=lambda n: (n > 1 or len(widths) == 1, widths[n], n))
    if widths[1] > max(2 * widths[width], 5):
        width = 1
    start = next(number for number, (_, cells) in enumerate(rows) if len(cells) == width)
    above = [row for row in rows[:start] if not _REMARK.match(row[1][0] or "x")]
    short_header = None
    if above and len(last := above[-1][1]) > 1 and above[-1][0] + 1 == rows[start][0]:
        below = {cell for _, cells in rows[start:] for cell in cells}
        is_data = last[0].isdigit() or not below.isdisjoint(last[:2])
        row_names = [cells[0] for _, cells in rows[start:]]
        is_square = width > 4 and row_names == last[: len(row_names)]  # a matrix, with its names
        if len(last) == width - 1 and (is_square or not is_data):
            short_header = above.pop()[1]
        elif is_data or (separator != " " and len(last) > width):  # the rest is what is ragged
            return _Layout(separator, len(last), above[-1][0], None)
    if titles := [separator.join(cells) for _, cells in above]:
        notes.append(f"{origin}: skipped {listed(titles, 3)} above the table.")
    return _Layout(separator, width, rows[start][0], short_header)


def _parse(body: bytes, n_lines: int, layout: _Layout, origin: str) -> list[pa.ChunkedArray]:
    """Parse quickly, and refuse a ragged row or an unclosed quote with its line."""
    top = re.match(rb'(?:"[^"\r\n]*"[,;|\t ]?)*', body)  # quoted names alone cost no slower parse
    has_quotes = body.find(b'"', top.end() if top else 0) >= 0
    # An unclosed quote swallows all that follows without an error, and so would swallow this row.
    end = "\n" + layout.separator.join([f'"{_END}"'] * layout.width) if has_quotes else ""
    for block_size in (_BLOCK_BYTES, _MAX_ROW_BYTES):  # a row must fit in a block
        try:
            table = _read_rows(body, end.encode(), layout, block_size)
            break
        except pa.ArrowInvalid as error:
            if "straddl" not in str(error) or block_size == _MAX_ROW_BYTES:
                raise ValueError(_diagnose(body, layout, origin)) from error
    if has_quotes and not (len(table) and table[-1][-1].as_py() == _END):
        raise ValueError(_diagnose(body, layout, origin))
    if has_quotes and n_lines >= len(table):
        _refuse_swallowed_rows(body, table, layout, origin)  # as there are more lines than rows
    return table[: len(table) - has_quotes].columns


def _read_rows(body: bytes, end: bytes, layout: _Layout, block_size: int) -> pa.Table:
    """Let Arrow split the body, and the row that follows it if it has quotes."""
    names = [str(column) for column in range(layout.width)]
    return arrow_csv.read_csv(
        pa.py_buffer(body + end),
        arrow_csv.ReadOptions(column_names=names, block_size=block_size),
        arrow_csv.ParseOptions(
            delimiter=layout.separator,
            newlines_in_values=bool(end),
            invalid_row_handler=lambda row: _fate_of(row.text, layout.separator),
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )


def _refuse_swallowed_rows(body: bytes, table: pa.Table, layout: _Layout, origin: str) -> None:
    """Catch two stray quotes, between which whole rows would pass for the text of one cell."""
    mark = f"\\x{ord(layout.separator):02x}"
    whole_row = f"\n([^{mark}\n]*{mark}){{{min(layout.width - 1, 20)}}}"
    broken = (x for x in table.columns if pc.any(pc.match_substring(x, "\n")).as_py())
    if not any(pc.any(pc.match_substring_regex(cells, whole_row)).as_py() for cells in broken):
        return
    stray = f'(?m)(?:^|{mark})"[^"{mark}\r\n][^"\n]*\n[^"]*"[^"{mark}\r\n ]'
    if match := re.search(stray.encode(), body):
        line = layout.first_line + body.count(b"\n", 0, match.start()) + 1
        raise ValueError(f"{origin}, line {line}: {_UNCLOSED}.")


def _fate_of(misfit: str, separator: str) -> str:
    """Decide on a row with too few or too many cells."""
    is_remark = _REMARK.match(misfit) and (_COMMENT.match(misfit) or separator not in misfit)
    is_blank = not misfit.replace(separator, "").strip() or _FRAME.match(misfit)
    return "skip" if is_remark or is_blank or (separator == " " and misfit[0] in "#%") else "error"


def _diagnose(body: bytes, layout: _Layout, origin: str) -> str:
    line, fault = 0, _UNCLOSED
    for line, cells in _rows(body.decode(), layout.separator):  # noqa: B007
        text = layout.separator.join(cells)
        if len(cells) != layout.width and text and _fate_of(text, layout.separator) == "error":
            if "\n" not in text:
                fault = (
                    f"{counted(len(cells), 'cell')}, where the table has {layout.width}. The file "
                    f"may be cut short, or a value that holds {layout.separator!r} may lack quotes"
                )
            break
    return f"{origin}, line {layout.first_line + line + 1}: {fault}."
