"""Tables as people, Windows and spreadsheets save them."""

import bz2
import gzip
import lzma
import unicodedata
import zipfile
from compression import zstd

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sparseclust.io.dataset import check_overlap, read_dataset
from sparseclust.io.formats import files
from sparseclust.io.options import ReadOptions
from sparseclust.io.table import Table
from sparseclust.io.tables.values import ValueReader

EDGES = "source,target,weight\n007,7,1.5\n7,NA,1200.25\nNA,Café Zoë,3\nCafé Zoë,007,0.5\n"
WEIGHTS = {("007", "7"): 1.5, ("7", "NA"): 1200.25, ("Café Zoë", "NA"): 3, ("007", "Café Zoë"): 0.5}
HEADER, *ROWS = EDGES.splitlines()


@pytest.fixture
def read(tmp_path):
    def read(edges, nodes=None, name="edges.csv", **options):
        paths = [tmp_path / name, nodes and tmp_path / "nodes.csv"]
        for path, content in zip(paths, (edges, nodes), strict=True):
            if path:
                path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_dataset(*paths, None, ReadOptions(**options))

    return read


def pairs(dataset):
    ids, entries = dataset.ids.to_pylist(), dataset.graph.todok()
    return {(ids[i], ids[j]): weight for (i, j), weight in entries.items() if ids[i] < ids[j]}


def lines(*rows):
    return "\n".join(rows) + "\n"


def each_row(change):
    return lines(*(change(row.split(",")) for row in (HEADER, *ROWS)))


SAVED_AS = {
    "clean": EDGES,
    "crlf": EDGES.replace("\n", "\r\n"),
    "cr": EDGES.replace("\n", "\r"),
    "no final newline": EDGES.strip(),
    "byte-order mark": EDGES.encode("utf-8-sig"),
    "utf-16": EDGES.replace(",", "\t").encode("utf-16"),
    "windows-1252": EDGES.encode("cp1252"),
    "decomposed accents": EDGES.replace("é", unicodedata.normalize("NFD", "é"), 1),
    "tabs": EDGES.replace(",", "\t"),
    "bars": EDGES.replace(",", "|"),
    "decimal commas": EDGES.replace(",", ";").replace(".", ","),
    "thousands points": EDGES.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "thousands commas": EDGES.replace("1200.25", '"1,200.25"'),
    "currency": EDGES.replace("1200.25", "$1200.25"),
    "quoted": each_row(lambda cells: ",".join(f'"{cell}"' for cell in cells)),
    "spaces before quotes": each_row(lambda cells: ", ".join(f'"{cell}"' for cell in cells)),
    "spaces": EDGES.replace(",", " , "),
    "trailing separators": EDGES.replace("\n", ",\n"),
    "trailing separators below the header": lines(HEADER, *(f"{row}," for row in ROWS)),
    "reversed columns": each_row(lambda cells: ",".join(cells[::-1])),
    "upper-case header": lines(HEADER.upper(), *ROWS),
    "no header": lines(*ROWS),
    "commented header": lines(f"#{HEADER}", *ROWS),
    "title": lines("Trade, by year", "", HEADER, *ROWS),
    "padded title": lines("Trade,,", ",,", HEADER, *ROWS),
    "title and no header": lines("Trade", *ROWS),
    "separator hint": lines("sep=,", HEADER, *ROWS),
    "comments": lines("# a, b, c", HEADER, ROWS[0], "# one", "# a, b, c", "#7,007,9", *ROWS[1:]),
    "empty rows": lines(HEADER, ROWS[0], "", "  ", ",,", *ROWS[1:], ",,", ""),
    "totals": lines(HEADER, *ROWS, "Total,,1205.25"),
    "joined files": lines(HEADER, *ROWS[:2], HEADER, *ROWS[2:]),
    "pandas index": lines(f",{HEADER}", *(f"{i},{row}" for i, row in enumerate(ROWS))),
    "R row names": lines(HEADER, *(f"{i},{row}" for i, row in enumerate(ROWS))),
    "reversed rows": lines(HEADER, *ROWS[::-1]),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(read, form):
    dataset = read(SAVED_AS[form])
    assert dataset.ids.to_pylist() == ["007", "7", "Café Zoë", "NA"]
    assert pairs(dataset) == WEIGHTS


@pytest.mark.parametrize(
    ("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("XZ", lzma), ("zst", zstd)]
)
def test_compressed(read, suffix, module):
    content = module.compress(EDGES.encode())
    assert pairs(read(content, name=f"it's [1].CSV.{suffix}")) == WEIGHTS
    with pytest.raises(ValueError, match=r"Cannot read .*cut\.csv"):
        read(content[:-9], name=f"cut.csv.{suffix}")


def test_zip_parquet_and_excel(tmp_path):
    frame = pd.DataFrame([row.split(",") for row in ROWS], columns=HEADER.split(","))
    frame["weight"] = frame["weight"].astype(float)
    frame.to_parquet(tmp_path / "a.parquet")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("edges.csv", EDGES)
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"Cover": []}).to_excel(book, sheet_name="About", index=False)
        frame.to_excel(book, sheet_name="Trade", index=False, startrow=2, startcol=1)
    for name in ("a.parquet", "a.zip", "a.xlsx", "a.xlsx#trade"):
        assert pairs(read_dataset(tmp_path / name, None, None, ReadOptions())) == WEIGHTS
    with pytest.raises(ValueError, match="no sheet 'x', only 'About', 'Trade'"):
        read_dataset(tmp_path / "a.xlsx#x", None, None, ReadOptions())


def test_a_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(files, "_HELD_BYTES", 10)
    assert pairs(read(gzip.compress(EDGES.encode()), name="a.csv.gz")) == WEIGHTS
    monkeypatch.setattr(files, "MAX_BYTES", 20)
    for content, name in ((EDGES, "a.csv"), (gzip.compress(EDGES.encode()), "a.csv.gz")):
        with pytest.raises(ValueError, match="holds more than"):
            read(content, name=name)


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", "£5 £7"),
        ("cp1252", "Hélène Irène"),
        ("cp1250", "Łódź Kraków Gdańsk Wrocław"),
        ("cp1251", "Москва Казань Омск"),
        ("cp874", "กรุงเทพ ภูเก็ต ขอนแก่น"),
        ("cp932", "東京の会社㈱ 大阪"),
        ("gbk", "北京 上海 广州 帐篷"),
    ],
)
def test_the_encoding_is_found_and_named(read, encoding, words):
    content = lines("from,to", *(f"hub,{word}" for word in words.split())).encode(encoding)
    found, told = read(content), read(content, encoding=encoding)
    assert {*found.ids.to_pylist()} == {*told.ids.to_pylist()} == {"hub", *words.split()}
    assert "was read as" in str(found.account)
    assert "was read as" not in str(told.account)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("% header\n  1   2\n 10\t2 \n#3 4\n", {("1", "2"), ("10", "2")}),
        ("My graph data\n# a b\n1 2\n2 3\n", {("1", "2"), ("2", "3")}),
        ("1 2 1136073600\n2 3 1136073601\n", {("1", "2"), ("2", "3")}),
        ("#red,#blue\n#blue,#tan\n", {("#blue", "#red"), ("#blue", "#tan")}),
        (
            "oak tree,elm tree\nelm tree,ash tree\n",
            {("elm tree", "oak tree"), ("ash tree", "elm tree")},
        ),
        ("1 2 {}\n2 3 {'kind': 'a, b', 'weight': 1.0}\n", {("1", "2"), ("2", "3")}),
        (f"{1:.18e} {12:.18e}\n", {("1", "12")}),
        ("Exported,today\n\nsource,target\na,b\n", {("a", "b")}),
        ("0,1\noak,elm\n", {("elm", "oak")}),
        ("1 2 1,0\n2 3 1,0\n", {("1", "2"), ("2", "3")}),
        ("day,by,of\nMon,a,b\nTue,b,c\n", {("a", "b"), ("b", "c")}),
        ("n1,n2\nn3,n4\n", {("n1", "n2"), ("n3", "n4")}),
        (
            "user1,user2\nuser3,user4\nuser4,user5\n",
            {("user1", "user2"), ("user3", "user4"), ("user4", "user5")},
        ),
        ("buyer,seller\nP1,P2\n", {("P1", "P2")}),
        ("item_a,item_b\noak,elm\n", {("elm", "oak")}),
        ("id,a,b\n1,5,6\n2,6,7\n", {("5", "6"), ("6", "7")}),
        ("source,target\n1,2.0\n2,3.0\n3,\n", {("1", "2"), ("2", "3")}),
        (",a,b,c,d\na,0,1,0,0\nb,1,0,0,0\nc,0,0,0,1\nd,0,0,1,0\n", {("a", "b"), ("c", "d")}),
    ],
)
def test_no_edge_is_lost_and_no_node_invented(read, text, expected):
    dataset = read(text)
    assert pairs(dataset) == dict.fromkeys(expected, 1)
    assert set(dataset.ids.to_pylist()) == {end for pair in expected for end in pair}


def test_a_first_row_that_could_be_either_is_settled_by_the_nodes_or_an_option(read):
    edges = "oak,elm\nash,fir\nfir,yew\n"
    with pytest.raises(ValueError, match=r"line 1: 'oak', 'elm' could be a header.*header=False"):
        read(edges)
    assert len(pairs(read(edges, header=False))) == 3
    assert len(pairs(read(edges, header=True))) == 2
    assert len(pairs(read(edges, "tree,age\noak,1\nash,2\nfir,3\n"))) == 3
    assert len(pairs(read(edges, "tree,age\nyew,1\nash,2\nfir,3\n"))) == 2


def test_the_account(read):
    edges = "from,to,weight\na,b,1\na,b,2\nb,a,5\nc,c,1\nb,x,1\nb,,1\na,c,0\n"
    dataset = read(edges, "id,size\na,1\nb,2\nc,3\nd,4\n,5\n")
    check_overlap(dataset, dataset.is_described)
    assert pairs(dataset) == {("a", "b"): 5, ("b", "x"): 1}
    account = dataset.account
    assert (account.n_nodes, account.repeats, account.reciprocal_pairs, account.loops) == (
        5,
        1,
        1,
        1,
    )
    assert (account.unknown_ids, account.incomplete_edges, account.zero_weights) == (1, 1, 1)
    assert "line 6: skipped 1 row without an id" in str(account)


def test_long_numbers_beside_a_blank_stay_exact(read):
    ids = ["9007199254740992", "9007199254740993"]
    assert read(f"from,to\n{ids[0]},{ids[1]}\n{ids[0]},\n").ids.to_pylist() == ids
    floats = pd.DataFrame({"from": [2.0**53, 1], "to": [1, np.nan]})
    with pytest.raises(ValueError, match="floats, too long to be exact"):
        read_dataset(floats, None, None, ReadOptions())


def test_an_id_that_looks_like_a_header_is_data(read):
    dataset = read("from,to\nIA,ID\n", "state,capital\nIA,\nID,Boise\n")
    assert (dataset.table.names, len(dataset.table)) == (["capital"], 2)


def test_the_column_numbers_of_pandas_are_no_row(read):
    assert len(read("from,to\n0,1\n", "0,1\n0.5,1.5\n2.5,3.5\n").table) == 2


def test_the_id_column_is_the_one_that_the_edges_name(read):
    dataset = read("from,to\np,q\nq,r\n", ",name,code\n0,x,r\n1,y,q\n2,z,p\n" + ",,\n" * 9)
    assert dataset.table.names == ["name"]
    assert dataset.in_order(np.array(["x", "y", "z"]), "").tolist() == ["z", "y", "x"]


@pytest.mark.parametrize(
    ("edges", "nodes", "message"),
    [
        (
            "from,to\na,b\n\nb,c,d\nc,a\n",
            None,
            r"edges.csv, line 4: 3 cells, where the table has 2",
        ),
        ("from,to,weight\na,b,1\nb,c,1\nc", None, r"edges.csv, line 4: 1 cell, where"),
        ("from,to,weight\na,b\nb,c\n", None, r"edges.csv, line 2: 2 cells, where the table has 3"),
        ('from,to\na,b\nb,"c\nc,a\nd,a\n', None, r"edges.csv, line 3: a quote is never closed"),
        ("from,to,weight\n# note\na,b,1\nb,c,-2\n", None, r"line 4: the weight -2 is negative"),
        ("from,to,weight\na,b,low\nb,c,high\n", None, r"line 2, column 'weight': 'low' is not a n"),
        ('from,to,weight\na,b,"1,234"\n', None, r"line 2.*'1,234' is ambiguous.*decimal="),
        ("from,to\na,b\n", 'id,x\na,"1\n2"\nb,2\na,3\n', r"nodes.csv, line 5: .*'a'.* on line 2"),
        ("from,to\na,b\n", "id,x\n", "nodes.csv has no rows"),
        ("id,colour,size\na,red,1\nb,tan,2\n", None, "pass it as nodes="),
        ("a,b\nb,c,1\nc,a,2\n", None, "line 2: 3 cells, where the table has 2"),
        ("from,to\n1.23457E+15,5\n", None, "a spreadsheet has rounded ids"),
        ('from,to\na,"b\nb,c\nc,"d\n', None, "line 2: a quote is never closed"),
        ("a\nb\n", None, "needs two columns"),
        ("\n\n", None, "edges.csv is empty"),
        ("from,to\na,b\n".encode("utf-16-le"), None, "UTF-16 without its mark"),
    ],
)
def test_a_fault_is_named_with_its_place(read, edges, nodes, message):
    with pytest.raises(ValueError, match=message):
        read(edges, nodes)


def test_files_about_other_nodes_are_refused_and_near_misses_noted(read):
    dataset = read("from,to\na,b\n", "id,x\np,1\nq,2\n")
    with pytest.raises(ValueError, match=r"No id in the edges \('a', 'b'\)"):
        check_overlap(dataset, dataset.is_described)
    dataset = read("from,to\n7,10\n", "id,x\n007,1\n10,2\n")
    check_overlap(dataset, dataset.is_described)
    assert "'7' for '007'" in str(dataset.account)


def reader(*columns, separator=",", **options):
    cells = [pa.chunked_array([column]) for column in columns]
    return ValueReader(Table("t", ["x"] * len(cells), cells, separator), ReadOptions(**options), [])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "(2)", "3-", "\u22124", " 1e3 "], [1234.5, -2, -3, -4, 1000]),
        (["1.234,5", "1\xa0000,25", "7"], [1234.5, 1000.25, 7]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1.234", "5"], [1.234, 5]),
        (["€5", "$-2"], [5, -2]),
        (["5 kg", "\uff11\uff12 kg", "n/a", "#DIV/0!", ""], [5, 12, np.nan, np.nan, np.nan]),
        (["1", "2", "inf", "3", "4"], [1, 2, np.nan, 3, 4]),
        (["1", "2", "about 3", "4"], [1, 2, np.nan, 4]),
    ],
)
def test_numbers(cells, expected):
    np.testing.assert_array_equal(reader(cells).numbers(0), expected)


@pytest.mark.parametrize("cells", [["3 kg", "3 g"], ["1.2.3", "1.4.1"], ["a", "1"], ["3A", "4B"]])
def test_what_only_resembles_numbers(cells):
    assert reader(cells).numbers(0) is None


def test_a_decimal_mark_is_settled_by_other_columns_or_an_option():
    assert reader(["1,234"], ["0.5"]).numbers(0) == [1234]
    assert reader(["1.234"], ["0,5"], separator=";").numbers(0) == [1234]
    assert reader(["1,234"], decimal=",").numbers(0) == [1.234]
    with pytest.raises(ValueError, match=r"'1\.234' is ambiguous"):
        reader(["1.234"], separator=";").numbers(0)


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2024-03-04"],
        ["31/01/2024", "04/03/2024"],
        ["1/31/24", "3/4/24"],
        ["31.01.2024 00:00", "04.03.2024 00:00"],
        ["2024/01/31", "2024/3/4"],
        ["31 Jan 2024", "March 4, 2024"],
        ["2024-01-31T01:00:00+01:00", "2024-03-04T00:00:00Z"],
    ],
)
def test_dates(cells):
    assert reader(cells).numbers(0) is None
    assert reader(cells).days(0).tolist() == [19753, 19786]


def test_an_ambiguous_date_is_settled_by_an_option():
    with pytest.raises(ValueError, match=r"'03/04/2025' is ambiguous.*dates='day-first'"):
        reader(["03/04/2025"]).days(0)
    assert reader(["03/04/1970"], dates="day-first").days(0) == [92]
    assert reader(["03/04/1970"], dates="month-first").days(0) == [62]
