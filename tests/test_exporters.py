"""One graph, as other programs save it. Each file is read rightly, or refused with the cause."""

import json
import unicodedata
import uuid
from itertools import combinations

import igraph
import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy.spatial.distance import pdist, squareform

from sparseclust import DiffusionClustering
from sparseclust.io.dataset import read_dataset
from sparseclust.io.options import ReadOptions, shell_options

NAMES = ["ada", "bo", "cy", "dee", "eli", "fay", "gus", "hal", "ida", "jo", "kit", "lou"]
NUMBERS = [*combinations(range(6), 2), *combinations(range(6, 12), 2), (5, 6)]
PAIRS = [(NAMES[i], NAMES[j]) for i, j in NUMBERS]
GRAPH = nx.Graph(PAIRS)
MATRIX = nx.to_numpy_array(GRAPH, NAMES, dtype=int)
LATER = {name: [b for a, b in PAIRS if a == name] for name in NAMES}


@pytest.fixture
def read(tmp_path):
    def read(name, text, nodes=None, **options):
        (tmp_path / name).write_text(text, "utf-8")
        return read_dataset(tmp_path / name, nodes, None, ReadOptions(**options))

    return read


def of_objects(edges, nodes=None, **options):
    return read_dataset(edges, nodes, None, ReadOptions(**options))


def weights(dataset):
    ids, entries = dataset.ids.to_pylist(), dataset.graph.todok()
    return {(ids[i], ids[j]): weight for (i, j), weight in entries.items() if i < j}


def rows(form, top="", bottom=""):
    """Write each edge: {a} and {b} are its names, {i} and {j} its numbers from 1, {n} its row."""
    edges = enumerate(zip(PAIRS, NUMBERS, strict=True))
    lines = (form.format(a=a, b=b, i=i + 1, j=j + 1, n=n) for n, ((a, b), (i, j)) in edges)
    return top + "".join(f"{line}\n" for line in lines) + bottom


def each_node(form, separator=";"):
    lines = (
        form.format(
            a=a, i=i, later=separator.join(LATER[a]), list=LATER[a], row=" ".join(map(str, row))
        )
        for i, (a, row) in enumerate(zip(NAMES, MATRIX, strict=True), 1)
    )
    return "".join(f"{line}\n" for line in lines)


VERTICES = "*Vertices 12\n" + each_node('{i} "{a}" 0.1 0.2 0.5')
FILES = {
    "cytoscape.sif": rows("{a}\tpp\t{b}"),
    "many-targets.sif": each_node("{a} pp {later}", " ").replace(" pp \n", "\n"),
    "sif-as-text.txt": rows("{a}\tinteracts with\t{b}"),
    "cytoscape-table.csv": rows(
        "{n},{a} (pp) {b},{a},{b},pp,false", "SUID,name,source,target,interaction,selected\n"
    ),
    "nodexl.csv": rows(
        "{a},{b},,{n}", ",,Visual Properties,Do Not Edit\nVertex 1,Vertex 2,Color,ID\n"
    ),
    "neo4j.csv": rows("{a},KNOWS,{b}", ":START_ID,:TYPE,:END_ID\n"),
    "string.tsv": rows(
        "{a}\t{b}\t9606.{a}\t9606.{b}\t0.9",
        "#node1\tnode2\tnode1_string_id\tnode2_string_id\tscore\n",
    ),
    "biogrid.tsv": rows(
        "{n}\t{a}\t{b}\tTwo-hybrid", "#BioGRID Interaction ID\tInteractor A\tInteractor B\tSystem\n"
    ),
    "triples.tsv": rows("{a}\tknows\t{b}", "subject\tpredicate\tobject\n"),
    "arrows.txt": rows("{a} -> {b}"),
    "types-below-names.csv": rows("{a},{b}", "source,target\nstring,string\n"),
    "units-below-names.csv": rows(
        "{a},{b},1", "from,to,weight\nfirst person,second person,calls\n"
    ),
    "psql.txt": rows(" {a} | {b}", " source | target\n--------+--------\n", "(31 rows)\n\n"),
    "mysql.txt": rows(
        "| {a} | {b} |", "+---+---+\n| source | target |\n+---+---+\n", "+---+---+\n"
    ),
    "sqlcmd.csv": rows("{a},{b}", "source,target\n------,------\n", "\n(31 rows affected)\n"),
    "markdown.md": rows("| {a} | {b} |", "| source | target |\n|---|---|\n"),
    "mysql-nulls.tsv": rows("{a}\t{b}", bottom="ada\t\\N\nlou\t\\N\n"),
    "sql-nulls.csv": rows("{a},{b}", "source,target\n", each_node("{a},NULL")),
    "r-table.txt": " ".join(f'"{x}"' for x in NAMES) + "\n" + each_node('"{a}" {row}'),
    "r-edges.txt": rows('"{n}" "{a}" "{b}"', '"V1" "V2"\n'),
    "r-renamed-columns.csv": pd.DataFrame(MATRIX, NAMES).add_prefix("X").to_csv(),
    "gephi-matrix.csv": pd.DataFrame(MATRIX, NAMES, NAMES).to_csv(sep=";"),
    "crosstab.csv": pd.crosstab(*np.transpose(PAIRS), margins=True).to_csv(),
    "stacked.csv": pd.DataFrame(MATRIX, NAMES, NAMES).stack().rename("value").to_csv(),
    "tuples.txt": rows("('{a}', '{b}')"),
    "footer.csv": rows("{a},{b}", "source,target\n", "Exported on,2024-01-13\n"),
    "class-of-the-target.tsv": rows("{a}\tclass{j}\t{b}"),
    "shuffled-columns.csv": pd.DataFrame(MATRIX, NAMES, NAMES).iloc[:, ::-1].to_csv(),
    "networkx.tsv": rows("{a}\t{b}\t{{'kind': 'a, b', 'weight': 1}}"),
    "networkx.adjlist": "# written by networkx\n" + "\n".join(nx.generate_adjlist(GRAPH)),
    "references.csv": "id,title,references\n" + each_node("{a},On {i},{later}"),
    "references-with-commas.csv": "ID,cites\n" + each_node('{a},"{later}"', ", "),
    "python-lists.csv": "id,friends\n" + each_node('{a},"{list}"'),
    "postgres-arrays.csv": "id,friends\n" + each_node('{a},"{{{later}}}"', ","),
    "pajek.net": rows("{i} {j} 1", f"% a remark\n*Network people\n{VERTICES}*Arcs\n*Edges\n"),
    "pajek-lists.net": rows("{i} {j}", f"{VERTICES}*Edgeslist\n1 2 3\n").replace("\n1 2\n1 3", ""),
    "pajek-matrix.net": f"{VERTICES}*Matrix\n" + each_node("{row}"),
    "pajek-of-networkx.net": "\n".join(nx.generate_pajek(GRAPH)),
    "node-link.json": json.dumps(nx.node_link_data(GRAPH, edges="links"), indent=1),
    "adjacency.json": json.dumps(nx.adjacency_data(GRAPH)),
    "cytoscape.cyjs": json.dumps(nx.cytoscape_data(GRAPH)),
    "d3.json": json.dumps(
        {
            "nodes": [{"name": name} for name in NAMES],
            "links": [{"source": i, "target": j, "value": 1} for i, j in NUMBERS],
        }
    ),
    "graphology.json": json.dumps(
        {
            "nodes": [{"key": name, "attributes": {"age": 3}} for name in NAMES],
            "edges": [{"key": a + b, "source": a, "target": b} for a, b in PAIRS],
        }
    ),
    "records.json": json.dumps([{"from": a, "to": b} for a, b in PAIRS], indent=1),
    "records.jsonl": rows('{{"src": "{a}", "dst": "{b}"}}'),
    **{
        f"gephi-{version}.gexf": f'<gexf xmlns="http://{site}/1.3" version="1.3"><graph><nodes>'
        + each_node('<node id="{a}"/>')
        + rows('<edge id="{n}" source="{a}" target="{b}"/>', "</nodes><edges>", "</edges>")
        + "</graph></gexf>"
        for version, site in (("0.9", "www.gexf.net"), ("0.10", "gexf.net"))
    },
}
NUMBERED_FILES = {
    "counts-first.txt": rows("{i} {j}", "12 31\n"),
    "konect.txt": rows("{i} {j} 1 1262304000", "% sym positive\n% 31 12 12\n"),
    "dimacs.txt": rows("e {i} {j}"),
    "row-numbers-first.csv": rows("10{n},{i},{j}"),
    "pajek-of-igraph.net": rows("{i} {j}", "*Vertices 12\n*Edges\n"),
    "flags.csv": rows("10{n},{i},{j},0,0,0", "key,node1,node2,old,new,lost\n"),
    "r-nulls.csv": rows("{i},{j}", "from,to\n", each_node("{i},NA")),
    "dates-named-as-ends.csv": rows("2024-01-13,2024-02-13,{i},{j}", "from,to,node1,node2\n"),
}


@pytest.mark.parametrize("name", FILES)
def test_files_with_names(read, name):
    dataset = read(name, FILES[name])
    assert dataset.ids.to_pylist() == NAMES
    assert weights(dataset) == dict.fromkeys(PAIRS, 1)
    assert dataset.kinds is None


@pytest.mark.parametrize("name", NUMBERED_FILES)
def test_files_with_numbers(read, name):
    dataset = read(name, NUMBERED_FILES[name])
    assert len(dataset.ids) == 12
    assert weights(dataset) == {(str(i + 1), str(j + 1)): 1 for i, j in NUMBERS}


NEIGHBORS = "".join(f"{i},{(i + 1) % 20},{(i + 2) % 20},{(i + 5) % 20}\n" for i in range(20))
REFUSED = [
    ("neighbors.csv", NEIGHBORS, "leaves the ids in column 3 unused"),
    ("named.csv", "cell,nn1,nn2,nn3\n" + NEIGHBORS, "leaves the ids in 'nn2' unused"),
    (
        "paths.csv",
        "".join(f"{NAMES[i % 12]},{NAMES[i * 5 % 11]},{NAMES[i % 7]}\n" for i in range(40)),
        "ids in column 3",
    ),
    (
        "labels.csv",
        each_node("P{i},left") + "P0,right\n",
        "only the values 'left', 'r",
    ),
    (
        "contacts.txt",
        "".join(f"{n // 3 * 20 + 500} {i} {j}\n" for n, (i, j) in enumerate(NUMBERS)),
        "hold the same numbers",
    ),
    ("words.csv", rows("{a},{b},1", "ada,lou,heavy\n"), "'ada' names a column, and is also a node"),
    ("padded.csv", rows("{i:03},{j}", "from,to\n"), "differ between the two ends in leading zeros"),
    (
        "all.csv",
        "a,b,km\n" + "".join(f"{a},{b},5\n" for a, b in combinations(NAMES, 2)),
        "every pair",
    ),
    ("multiline.txt", "\n".join(nx.generate_multiline_adjlist(GRAPH)), "holds attributes"),
    ("edges.net", rows("{i} {j}"), r"no \*Vertices line"),
    ("short.net", rows("{i} {j}", "*Vertices 11\n*Edges\n"), "names vertex 12, but there are 11"),
    ("stray.json", '{"nodes": ["a"], "links": [{"source": "a", "target": "b"}]}', "names 'b'"),
    ("trivial.tgf", "1 a\n2 b\n#\n1 2\n", "save it as GraphML"),
]


@pytest.mark.parametrize(("name", "text", "cause"), REFUSED, ids=[case[0] for case in REFUSED])
def test_a_reading_that_does_not_explain_the_file_is_refused(read, name, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(name, text)


def test_a_third_kind_of_id_is_a_doubt_unless_an_end_explains_it(rng):
    who, what, where = (np.char.add(x, rng.integers(30, size=300).astype(str)) for x in "abc")
    frame = pd.DataFrame({"who": who, "what": what, "where": where})
    with pytest.raises(ValueError, match=r"ids in 'where' unused.*source= and target="):
        of_objects(frame)
    with shell_options(), pytest.raises(ValueError, match="--source and --target"):
        of_objects(frame)
    assert of_objects(frame, source="who", target="where").ids[-1].as_py() == "c9"
    named = frame.assign(where="Mr " + frame["who"])[["who", "where", "what"]]
    assert list(of_objects(named).kinds.categories) == ["who", "what"]


def test_a_frame_whose_first_edge_became_its_header():
    with pytest.raises(ValueError, match="the header may be the first edge"):
        of_objects(pd.DataFrame(PAIRS[1:], columns=PAIRS[0]))


def test_names_with_marks_are_not_lists_and_null_words_may_be_ids(read):
    people = [f"{last}, {first}" for last in ("Ng", "Roy", "Wu") for first in NAMES[:4]]
    edges = pd.DataFrame([(f"P{i}", people[j]) for i, j in NUMBERS], columns=["source", "target"])
    assert {*of_objects(edges).ids.to_pylist()} == {*edges["source"], *edges["target"]}
    text = rows("{a},{b}", "from,to\n").replace("gus", "null").replace("lou", "NA")
    assert len(weights(read("a.csv", text))) == 31
    assert len(weights(read("a.csv", text, pd.DataFrame({"id": [*NAMES, "NA"]})))) == 25


def test_igraph_files_keep_names_and_small_weights(tmp_path):
    graph = igraph.Graph(NUMBERS, vertex_attrs={"name": NAMES}, edge_attrs={"weight": [1e-5] * 31})
    for suffix in ("graphml", "gml", "ncol"):
        graph.write(str(tmp_path / f"a.{suffix}"))
        assert weights(of_objects(tmp_path / f"a.{suffix}")) == dict.fromkeys(PAIRS, 1e-5)


def test_defaults_missing_weights_and_repeats_in_graph_files(read):
    graph = nx.Graph([("a", "b", {"weight": 4.0}), ("b", "c", {"weight": 6.0}), ("c", "a")])
    assert weights(of_objects(graph))["a", "c"] == 5
    assert weights(read("a.csv", "\n".join(nx.generate_edgelist(graph, ","))))["a", "c"] == 5
    assert weights(read("a.gexf", "\n".join(nx.generate_gexf(graph))))["a", "c"] == 1
    graph.graph |= {"edge_default": {"weight": 9.0}, "node_default": {"hue": "red"}}
    graph.nodes["a"]["hue"] = "tan"
    dataset = read("a.graphml", "\n".join(nx.generate_graphml(graph)))
    assert weights(dataset)["a", "c"] == 9
    assert dataset.table.columns[0].to_pylist() == ["tan", "red", "red"]
    edge = "edge [ source 0 target 1 ]"
    text = f'Creator "a graph [1]"\ngraph [ node [ id 0 ] node [ id 1 ] {edge} {edge} ]'
    assert weights(read("a.gml", text)) == {("0", "1"): 2}


def test_weights_can_be_ignored_in_any_input():
    assert {*weights(of_objects(MATRIX * 3, weight=False)).values()} == {1}


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine"])
def test_distances_are_not_taken_for_weights(rng, metric):
    distances = squareform(pdist(rng.normal(size=(12, 3)), metric))
    for table in (distances, np.tril(distances)):
        with pytest.raises(ValueError, match=r"looks like distances.*weight=True"):
            of_objects(pd.DataFrame(table, NAMES, NAMES))
    assert of_objects(distances, weight=True).graph.nnz == 132
    for similarities in (np.exp(-distances), distances.max() * 1.1 - distances, MATRIX * 10 + 0.1):
        assert of_objects(similarities).graph.nnz == 132


def test_parquet_folders_uuids_and_categoricals(tmp_path):
    ids = [uuid.UUID(int=number + 1) for number in range(12)]
    edges = pd.DataFrame([(ids[i], ids[j]) for i, j in NUMBERS], columns=["source", "target"])
    nodes = pd.DataFrame({"id": ids, "zone": pd.Categorical([1, 2, 3] * 4)})
    (tmp_path / "edges").mkdir()
    (tmp_path / "edges" / "_SUCCESS").touch()
    for number, part in enumerate((edges[:9], edges[9:])):
        cells = {
            x: pa.array([i.bytes for i in part[x]], pa.binary(16)).cast(pa.uuid()) for x in part
        }
        parquet.write_table(pa.table(cells), tmp_path / "edges" / f"part-{number}.parquet")
    nodes.astype({"id": str}).to_parquet(tmp_path / "nodes.parquet")
    for inputs in ((edges, nodes), (tmp_path / "edges", tmp_path / "nodes.parquet")):
        dataset = of_objects(*inputs)
        assert weights(dataset) == {(str(ids[i]), str(ids[j])): 1 for i, j in NUMBERS}
        assert len(dataset.ids) == 12
        assert pa.types.is_dictionary(dataset.table.columns[0].type)


def test_a_column_of_lists_holds_edges():
    frame = pd.DataFrame({"id": NAMES, "references": LATER.values()})
    assert weights(of_objects(frame)) == dict.fromkeys(PAIRS, 1)


def test_accents_match_between_a_file_and_a_frame(read):
    names = [unicodedata.normalize("NFD", name) for name in ("Zoë", "José")]
    for kind in (object, "category"):
        nodes = pd.DataFrame({"id": names, "age": [1, 2]}).astype({"id": kind})
        assert len(read("a.csv", "from,to\n" + ",".join(names), nodes).ids) == 2


def test_a_cell_longer_than_a_block_is_read(read):
    dataset = read("a.csv", f'from,to,note\na,b,"{"x " * 9_000_000}"\nb,c,short\n')
    assert len(weights(dataset)) == 2


def test_estimators_take_the_blanks_of_pandas(rng):
    X = rng.normal(size=(12, 3)) + 4 * (np.arange(12) > 5)[:, None]
    X[0, 0] = np.nan
    model = DiffusionClustering(2, random_state=0)
    labels = [model.fit_predict(x, adjacency=MATRIX) for x in (X, pd.DataFrame(X).convert_dtypes())]
    np.testing.assert_array_equal(*labels)
