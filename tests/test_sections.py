"""Tissue sections in AnnData."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.stats import ttest_ind
from sklearn.decomposition import PCA
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import scale

from sparseclust import cluster, load, save
from sparseclust.analysis.samples import find_batch_effect
from sparseclust.cli.commands import commands
from sparseclust.datasets.shop import make_shop
from sparseclust.metrics import accuracy


def section(seed, n_slides=1, batch=0.0, linked=False):
    """Three layers, each with ten of 60 genes raised. All sections have the same cell names."""
    rng, n_cells = np.random.default_rng(seed), 400 * n_slides
    places, slides = rng.random((n_cells, 2)), np.arange(n_cells) // 400
    layers = (3 * places[:, 0]).astype(int)
    rates = np.where(layers[:, None] == np.arange(60) // 10, 3.0, 1.0)
    rates *= rng.lognormal(0, batch, (n_slides, 60))[slides] * np.where(layers, 2, 0.5)[:, None]
    obs = pd.DataFrame({"layer": layers}, [f"cell{number}" for number in range(n_cells)])
    genes = pd.DataFrame(index=[f"gene{number}" for number in range(60)])
    counts = sparse.csr_matrix(rng.poisson(rates), dtype="f")
    cells = anndata.AnnData(counts, obs, genes, obsm={"spatial": places})
    if n_slides > 1:
        cells.obs["library_id"] = slides.astype(str)
    if linked:  # as by squidpy, which was not told of the slides
        cells.obsp["spatial_connectivities"] = kneighbors_graph(places, 6)
    return cells


@pytest.mark.parametrize("old", [{}, {"linked": True}, {"n_slides": 2}], ids=str)
@pytest.mark.parametrize("new", [{}, {"linked": True}, {"n_slides": 2}], ids=str)
def test_another_section_is_a_sample_of_its_own(old, new):
    cells = section(1, **new)
    prediction = cluster(section(0, **old), n_clusters=3).predict(cells)
    assert accuracy(cells.obs["layer"], prediction.labels) > 0.95
    assert prediction.account.isolated_nodes == 0
    assert ("library_id" in str(prediction.account)) == ("n_slides" in new)


def test_given_edges_between_slides_are_left_out():
    result = cluster(section(0, n_slides=2, linked=True), n_clusters=3)
    assert result.adjacency[:400, 400:].nnz == 0
    assert "between values of 'library_id': left out" in str(result.account)


def test_markers_of_a_shallow_layer_are_its_raised_genes():
    result = cluster(cells := section(0), n_clusters=3)
    shallow = result.clusters[result.labels[cells.obs["layer"] == 0].mode()[0]]
    assert len(shallow.traits) == 6
    assert {trait.subject for trait in shallow.traits} <= {f"higher gene{i}" for i in range(10)}


def test_absent_genes_are_named():
    result = cluster(section(0), n_clusters=3)
    assert "lack 1 of 60 features ('gene0')" in str(result.predict(section(1)[:, 1:]).account)
    with pytest.raises(ValueError, match="lack 20 of 60 features"):
        result.predict(section(1)[:, 20:])


def layer_accuracy(cells, result):
    return accuracy(cells.obs["layer"], result.labels)


def write(cells, path):
    cells.write_h5ad(path)
    return path


def with_components(cells):
    logs = np.log1p(cells.X.toarray() / cells.X.sum(axis=1).A * 100)
    cells.obsm["X_pca"] = PCA(10, random_state=0).fit_transform(logs)
    return cells


@pytest.mark.parametrize("column", ["library_id", "orig.ident", "Patient ID"])
@pytest.mark.parametrize("is_spatial", [True, False])
def test_samples_are_recognised_and_corrected(column, is_spatial):
    cells = section(0, n_slides=3, batch=1)
    cells.obs = cells.obs.rename(columns={"library_id": column})
    if not is_spatial:  # and with scanpy's graph, which knows nothing of batches
        del cells.obsm["spatial"]
        cells.obsp["connectivities"] = kneighbors_graph(cells.X, 10)
    result = cluster(cells, n_clusters=3)
    assert layer_accuracy(cells, result) > (0.95 if is_spatial else 0.85)
    assert f"Each of 3 values of {column!r} has an offset" in str(result.account)
    assert not result.warnings


@pytest.mark.parametrize(("n_slides", "n_clusters"), [(2, 4), (6, 2)])
def test_batch_effect_that_is_left_in_is_pointed_out(n_slides, n_clusters):
    with pytest.warns(UserWarning, match="mostly repeat the samples"):
        assert cluster(section(0, n_slides, batch=2), n_clusters=n_clusters, batch=False).warnings


@pytest.mark.parametrize("n_slides", [2, 3])
def test_slides_that_alternate_in_a_long_table_are_no_batch_effect(n_slides, rng):
    slides = pd.Categorical(np.arange(100_000 * n_slides - 2) % n_slides)
    assert not find_batch_effect(rng.integers(5, size=len(slides)), slides, True)
    assert find_batch_effect(slides.codes, slides, True)


@pytest.mark.parametrize("n_slides", [1, 2])
def test_a_new_sample_gets_its_own_offset_and_the_labels(n_slides, tmp_path):
    result = cluster(section(0, n_slides, batch=0.7), n_clusters=3, key_added="domain")
    save(result, tmp_path / "model")
    cells = section(1, n_slides=2, batch=0.7)
    prediction = load(tmp_path / "model").predict(cells)
    assert layer_accuracy(cells, prediction) > 0.93
    assert cells.obs["domain"].astype(int).tolist() == prediction.labels.tolist()
    assert "offset of 2 new samples" in str(prediction.account)
    cells.X = cells.X.log1p()
    with pytest.raises(ValueError, match="fitted on counts, but the new cells have logarithms"):
        result.predict(cells)


def test_slides_are_never_overlaid_in_silence():
    cells = section(0, n_slides=2)
    cells.obs = cells.obs.rename(columns={"library_id": "origin"})
    with pytest.warns(UserWarning, match="'origin' follow each other"):
        cluster(cells, n_clusters=3)
    cells.obs_names = [*cells.obs_names[:400]] * 2
    with pytest.raises(ValueError, match="share their name"):
        cluster(cells, n_clusters=3)
    assert "400 repeated cell names" in str(cluster(cells, n_clusters=3, sample="origin").account)
    assert accuracy(cells.obs["layer"], cells.obs["sparseclust"].cat.codes) > 0.95


def test_keys_layers_and_representations():
    cells = with_components(section(0))
    expected = cluster(cells, n_clusters=3).labels
    cells.layers["counts"], cells.X = cells.X, None
    cells.uns["domain_colors"] = ["red"]
    result = cluster(cells, n_clusters=3, layer="counts", key_added="domain")
    assert cells.obs["domain"].astype(int).tolist() == expected.tolist()
    assert cells.obs["domain_confidence"].tolist() == result.confidence.tolist()
    assert cells.uns["domain"]["params"].items() >= {"layer": "counts", "n_clusters": 3}.items()
    assert "domain_colors" not in cells.uns
    assert cells.obsm["X_domain"].shape == result.estimator.embedding_.shape
    assert layer_accuracy(cells, cluster(cells, n_clusters=3, use_rep="X_pca")) > 0.95
    with pytest.raises(ValueError, match=r"no obsm\['X_umap'\]; it has 'spatial'"):
        cluster(cells, use_rep="X_umap")


def test_only_the_variable_genes_count():
    cells = section(0)
    cells.var["highly_variable"] = np.arange(60) % 2 == 0
    result = cluster(cells, n_clusters=3)
    used = result.model.pipeline.encoder.gene_scaler.weights > 0
    assert used.tolist() == cells.var["highly_variable"].tolist()
    assert result.markers()["feature"].nunique() == 60


@pytest.mark.parametrize("form", ["counts", "logarithms", "components", "scaled with raw"])
def test_markers_are_those_of_the_genes(form):
    cells = with_components(section(0))
    amounts = cells.X.toarray() / cells.X.sum(axis=1).A * 1e4
    if form == "logarithms":
        cells.X = np.log1p(amounts)
    if form == "scaled with raw":
        cells.raw, cells.X = cells.copy(), scale(np.log1p(amounts.astype(float)))
    result = cluster(cells, n_clusters=3, use_rep="X_pca" if form == "components" else None)
    markers, inside = result.markers(), (result.labels == 1).to_numpy()
    assert len(markers) == 3 * 60
    first = 10 * cells.obs["layer"][inside].mode()[0]
    own = markers[markers["cluster"] == 1].set_index("feature")
    assert {*own.index[:10]} == {f"gene{first + number}" for number in range(10)}
    own, (here, there) = own.loc[cells.var_names], (amounts[inside], amounts[~inside])
    assert_allclose(own["fraction_in"], (here > 0).mean(axis=0))
    assert_allclose(own["log2_fold_change"], np.log2(here.mean(0) / there.mean(0)), atol=0.03)
    welch = ttest_ind(np.log1p(here), np.log1p(there), equal_var=False).statistic
    assert_allclose(own["score"], welch, atol=1e-3)


def test_one_domain_is_clustered_again():
    cells = section(0)
    cells.obs["region"] = np.where(cells.obs["layer"] > 0, "deep", "top")
    result = cluster(cells, n_clusters=2, restrict_to=("region", ["deep"]))
    assert len(result.labels) == (cells.obs["layer"] > 0).sum()
    assert cells.obs["sparseclust_R"].cat.categories.tolist() == ["deep,0", "deep,1", "top"]
    assert accuracy(cells.obs["layer"], cells.obs["sparseclust_R"].cat.codes) > 0.95
    view = cells[cells.obs["layer"] > 0]
    assert cluster(view, n_clusters=2, key_added="part").labels.equals(result.labels)
    assert "part" in view.obs
    assert "part" not in cells.obs


def test_file_may_be_backed_or_given_as_nodes(tmp_path):
    path = write(cells := section(0), tmp_path / "cells.h5ad")
    expected = cluster(cells, n_clusters=3).labels.tolist()
    assert cluster(nodes=path, n_clusters=3).labels.tolist() == expected
    backed = anndata.read_h5ad(path, backed="r")
    assert "takes no results" in str(cluster(backed[:300], n_clusters=3).account)
    cluster(backed, n_clusters=3).write(tmp_path / "out.h5ad")
    for annotated in (backed, anndata.read_h5ad(tmp_path / "out.h5ad")):
        assert annotated.obs["sparseclust"].astype(int).tolist() == expected


def test_h5ad_in_and_out_of_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    content = write(cells := section(0, n_slides=2, batch=0.7), Path("in.h5ad")).read_bytes()
    for arguments in (
        "cluster in.h5ad -k 3 --key-added domain -o fit.h5ad --save-model model.npz",
        "predict model.npz in.h5ad --batch library_id -o new.h5ad",
    ):
        assert CliRunner().invoke(commands, arguments, catch_exceptions=False).exit_code == 0
    for name in ("fit.h5ad", "new.h5ad"):
        written = anndata.read_h5ad(name)
        assert (written.X != cells.X).nnz == 0
        assert accuracy(written.obs["layer"], written.obs["domain"].cat.codes) > 0.95
    assert Path("in.h5ad").read_bytes() == content


def test_tables_are_written_as_h5ad_and_have_markers(tmp_path):
    result = cluster(*make_shop(150), n_clusters=5, truth="department")
    result.write(tmp_path / "shop.h5ad", columns=True)
    written = anndata.read_h5ad(tmp_path / "shop.h5ad")
    assert written.obs["sparseclust"].astype(int).to_dict() == result.labels.to_dict()
    assert {*written.var_names} == {*result.markers()["feature"]} > {"price", "material = steel"}


@pytest.mark.parametrize("has_header", [True, False])
def test_visium_positions_as_they_are_saved(rng, tmp_path, has_header):
    row, column = np.divmod(np.arange(600), 30)
    barcodes = ["".join(bases) + "-1" for bases in rng.choice(list("ACGT"), (600, 16))]
    spots = pd.DataFrame({"barcode": barcodes, "in_tissue": (row > 1) * 1, "array_row": row})
    spots["array_col"] = 2 * column + row % 2
    spots["pxl_row_in_fullres"], spots["pxl_col_in_fullres"] = 173 * row, 100 * spots["array_col"]
    spots.to_csv(tmp_path / "positions.csv", index=False, header=has_header)
    layers = column // 3 % 2
    components = pd.DataFrame(rng.normal(size=(600, 8)), barcodes).add_prefix("PC-")
    components["PC-0"] += 3 * layers
    result = cluster(nodes=tmp_path / "positions.csv", features=components[60:], n_clusters=2)
    assert not result.warnings
    assert "60 spots off the tissue" in str(result.account)
    assert not result.columns["weight"].filter(regex="array|pxl|tissue").any()
    assert accuracy(layers[60:], result.labels[barcodes[60:]]) > 0.93
