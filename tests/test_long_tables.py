"""The faster ways in which long tables are read give what the plain ones do."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sparseclust import cluster
from sparseclust.columns.column import Column, indicators
from sparseclust.columns.encoder import Encoder
from sparseclust.datasets.shop import make_shop
from sparseclust.io import numbering, table
from sparseclust.io.formats.delimited import parse_table
from sparseclust.io.tables.ids import sorted_order


def odd_texts(rng, count):
    """Texts that share prefixes, end in NUL, and have lengths around those of machine words."""
    letters = ["a", "b", "\0", "é"]
    return [
        "".join(rng.choice(letters, rng.integers(5))) * rng.choice([1, 4]) for _ in range(count)
    ]


@pytest.fixture
def always_long(monkeypatch):
    monkeypatch.setattr(table, "_MANY_TEXTS", 0)
    monkeypatch.setattr(table, "_MIN_THREADED_ROWS", 0)
    monkeypatch.setattr(numbering, "_STEP", 16)


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
@pytest.mark.usefixtures("always_long")
def test_texts_are_numbered_in_order_of_appearance(kind, rng):
    texts = odd_texts(rng, 3000)
    whole = pa.array(["skipped", *texts], kind)
    values, places = table.distinct(pa.chunked_array([whole[1:700], whole[:0], whole[700:]]))
    assert values.type == kind
    assert values.to_pylist() == list(dict.fromkeys(texts))
    assert values.take(places).to_pylist() == texts


def test_texts_with_equal_hashes_stay_apart(rng):
    # A slot keeps 32 bits, so about forty pairs of these share theirs.
    texts = pa.array(rng.choice(2**62, 600_000, replace=False)).cast(pa.string())
    values, places = table.distinct(pa.chunked_array([texts, texts]))
    assert values.equals(texts)
    assert (places == np.tile(np.arange(len(texts)), 2)).all()


@pytest.mark.usefixtures("always_long")
def test_a_text_is_found_at_its_first_place(rng):
    values, choices = odd_texts(rng, 300), odd_texts(rng, 200)
    expected = [choices.index(text) if text in choices else -1 for text in values]
    assert table.positions_in(pa.array(values), pa.array(choices)).tolist() == expected


@pytest.mark.parametrize("prefix", ["", "a long shared start é"])
def test_ids_are_sorted_by_their_bytes(prefix, rng):
    ids = list(dict.fromkeys(prefix + text for text in odd_texts(rng, 500)))
    assert [ids[place] for place in sorted_order(pa.array(ids))] == sorted(ids, key=str.encode)


def test_a_value_of_every_other_row_is_centred_and_scaled(rng):
    columns = [Column("side", "category", "", levels=["a", "b"]), Column("x", "number", "")]
    values = {"side": indicators(np.arange(150_000) % 2, 2), "x": rng.normal(size=150_000)}
    _, rows = Encoder.fit(columns, values, None, allows_nan=True)
    assert np.abs(np.asarray(rows).mean(axis=0)).max() < 0.02


def test_the_ways_for_long_tables_give_the_same_result(request):
    expected = cluster(*make_shop(300), n_clusters=5)
    request.getfixturevalue("always_long")
    result = cluster(*make_shop(300), n_clusters=5)
    pd.testing.assert_frame_equal(result.table, expected.table)
    assert str(result) == str(expected)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (b"a,b\nc,d\ne,f\n", 3),
        (b"# note\r\na,b\r\nc,d\r\ne,f", 4),
        (b"a,b\n\nc,d\ne,f\n", 4),
        (b'a,b\nc,"d\nd"\ne,f\n', 4),
        (b"a,b\n\nc,d\re,f\n", 4),
    ],
)
def test_a_row_knows_its_line(text, line):
    assert parse_table(text, "file", []).locate(2) == f"line {line}"
