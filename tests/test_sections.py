"""Tissue sections in AnnData."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.neighbors import kneighbors_graph

from sparseclust import cluster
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


def test_batch_effect_is_pointed_out():
    with pytest.warns(UserWarning, match="batch effect"):
        assert cluster(section(0, n_slides=2, batch=1)).warnings
    assert not cluster(section(0, n_slides=2)).warnings


def test_file_may_be_backed_or_given_as_nodes(tmp_path):
    with pd.option_context("future.infer_string", False):  # which anndata does not write
        (cells := section(0)).write_h5ad(path := tmp_path / "cells.h5ad")
    expected = cluster(cells, n_clusters=3).labels.tolist()
    assert cluster(anndata.read_h5ad(path, backed="r"), n_clusters=3).labels.tolist() == expected
    assert cluster(nodes=path, n_clusters=3).labels.tolist() == expected
