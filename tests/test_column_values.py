"""The columns of a node table: their numbers, their types, vectors and words."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sparseclust import cluster, load, save
from sparseclust.columns.text import count_words
from sparseclust.io.dataset import read_dataset
from sparseclust.io.options import ReadOptions
from sparseclust.io.tables.values import ValueReader
from sparseclust.metrics import ari


def table_of(columns):
    return read_dataset(None, pd.DataFrame(columns), None, ReadOptions()).table


def test_columns_are_numbered_as_in_the_file():
    table = table_of({"id": list("abcdefghijkl"), "x": range(12), "y": 1, "z": 2})
    assert [table.names[table.find(number)] for number in ("2", "3", "-1")] == ["x", "y", "z"]


def values_of(cells, **options):
    table = table_of({"id": range(len(cells)), "x": cells})
    return ValueReader(table, ReadOptions(**options), [])


def test_types_are_decided_by_all_rows():
    assert values_of(["5"] * 3000 + ["1.234"], decimal=",").numbers(0)[-1] == 1234
    cells = ["pending"] * 2100 + ["$5"] * 9000
    assert [np.nansum(values_of(x).numbers(0)) for x in (cells, cells[::-1])] == [45_000] * 2
    assert values_of(["n/a"] * 3000 + ["$5"] * 9).numbers(0)[-1] == 5


@pytest.mark.parametrize("cells", [["3.2.11", "3.1.10"], ["1.0.3", "2.10.12", "3.2.11"]])
def test_versions_are_no_dates(cells):
    for options in ({}, {"dates": "day-first"}):
        assert values_of(cells, **options).days(0) is None
    assert values_of(["3.2.11", "31.1.11"]).days(0).tolist() == [15008, 15005]


@pytest.mark.parametrize("form", ["frame", "parquet", "csv"])
def test_a_column_of_vectors_is_a_matrix(rng, tmp_path, form):
    groups = np.arange(90) % 3
    vectors = rng.normal(size=(3, 16))[groups] * 3 + rng.normal(size=(90, 16))
    nodes = pd.DataFrame({"id": [f"n{i:02}" for i in range(90)], "embedding": list(vectors)})
    nodes.to_parquet(tmp_path / "parquet.parquet")
    nodes.to_csv(tmp_path / "csv.csv", index=False)
    result = cluster(nodes=nodes if form == "frame" else tmp_path / f"{form}.{form}", n_clusters=3)
    assert result.columns.loc["embedding", ["type", "reason"]].tolist() == ["matrix", "16 columns"]
    assert ari(groups, result.labels) == 1
    save(result, tmp_path / "model.npz")
    assert load(tmp_path / "model.npz").predict(nodes=nodes).labels.equals(result.labels)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("テントとランタンの写真", {"テント", "ランタン", "写真"}),
        ("帐篷和<b>睡袋</b>", {"帐篷", "和", "睡袋"}),
        ("ช้อนและกระทะ", {"ช้อน", "และ", "กระทะ"}),
    ],
)
def test_scripts_without_spaces_give_words(text, words):
    assert {*count_words(pa.array([text]), np.zeros(2, int))[0]} == words


def test_the_words_of_a_first_format_model_are_single_ideographs():
    _, counts = count_words(pa.array(["テント"]), np.zeros(1, int), ["テ", "ト"], segment=False)
    assert counts.toarray().tolist() == [[1, 1]]
